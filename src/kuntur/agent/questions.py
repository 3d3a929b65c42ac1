"""Answers the manager's questions: apply settings, show them, and run `kuntur doctor`."""

import asyncio
import contextlib
import logging
import os
import sys
from collections.abc import Callable

import msgspec

from kuntur import config
from kuntur.agent.machine.description import MachineDescription
from kuntur.config import Config, validation
from kuntur.config.fleet import files, showing
from kuntur.config.fleet.files import Texts
from kuntur.errors import KunturError
from kuntur.host import head_settings, membership, site_programs
from kuntur.host.home import Home
from kuntur.model.fleet import Finding, Outcome, Settings, refused
from kuntur.model.runs import Ask, Reply
from kuntur.net import accepted_settings
from kuntur.net.validation import check_host

DOCTOR_SECONDS = 120
# A daemon reads these only when it starts.
AT_START = ("FULL_HOSTNAME", "NETWORK_INTERFACE", "METRICS_ADDRESS", "DATABASE_URL")

log = logging.getLogger(__name__)


class Configuration:
    """Builds the machine's description from its own files and the head's settings."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._texts: Texts = {}
        self.problem: KunturError | None = None  # Why the saved settings were not used.

    @property
    def digest(self) -> str:
        return files.digest(self._texts)

    def at_start(self) -> MachineDescription:
        """Describe the machine with the saved settings. If those fail it still starts, so that
        the head can send better ones. The manager gives it no job until then."""
        own = config.load()
        with contextlib.suppress(KunturError):
            check_host(membership.load(self._home), own)
            accepted_settings.save(self._home, own)
        try:
            self._texts = head_settings.load(self._home)
            return self._describe(own, self._texts)
        except KunturError as error:
            self._texts, self.problem = files.INVALID, error
            return self._describe(own, {})

    def reload(self, texts: Texts | None = None) -> MachineDescription:
        """Read the machine's files again. New `texts` from the head are saved if they are valid."""
        wanted = head_settings.load(self._home) if texts is None else texts
        own = config.load()
        check_host(membership.load(self._home), own)
        machine = self._describe(own, wanted)
        if texts is not None and texts != self._texts:
            head_settings.save(self._home, texts)
        self._texts = wanted
        accepted_settings.save(self._home, own)
        return machine

    def _describe(self, own: Config, texts: Texts) -> MachineDescription:
        return MachineDescription(head_settings.merged(self._home, own, texts), self._home)


class Questions:
    """Answers each `Ask` with a `Reply`."""

    def __init__(
        self,
        home: Home,
        settings: Callable[[], Config],
        reconfigure: Callable[[Texts], KunturError | None],
    ) -> None:
        self._home, self._settings, self._reconfigure = home, settings, reconfigure
        self._at_start = {name: settings().text(name) for name in AT_START}

    async def answer(self, ask: Ask, send: Callable[[Reply], None]) -> None:
        try:
            outcome = await self._outcome(ask)
        except KunturError as error:
            outcome = refused(error)
        except Exception as error:
            log.exception("the question %r could not be answered", ask.question)
            cause, fix = f"a bug in Kuntur: {error!a:.200}", "please report it, with agent.log"
            outcome = Outcome(result="refused", cause=cause, fix=fix)
        send(Reply(ask.id, outcome))

    async def _outcome(self, ask: Ask) -> Outcome:
        if ask.question == "doctor":
            return {"result": "ok", "findings": await self._doctor()}
        if ask.question == "settings":
            shown = msgspec.convert(showing.snapshot(self._settings()), Settings)
            return {"result": "ok", "settings": shown}
        if ask.question != "reconfig":
            return {"result": "too_old"}
        if error := self._reconfigure(ask.settings):
            raise error
        now = self._settings()
        outcome = Outcome(result="ok", warnings=validation.warnings(now))
        if changed := [name for name, text in self._at_start.items() if now.text(name) != text]:
            outcome["result"], outcome["fix"] = "needs_restart", "run `kuntur up -restart` there"
            outcome["cause"] = (
                f"a change of {', '.join(changed)} counts only when the daemons start"
            )
        return outcome

    async def _doctor(self) -> list[Finding]:
        """Run the doctor in a process of its own, since a check may hang."""
        command = [sys.executable, "-P", "-m", "kuntur", "doctor", "-local", "-json"]
        variables = {**os.environ, "KUNTUR_HOME": self._home.root}
        try:
            async with (
                asyncio.timeout(DOCTOR_SECONDS),
                site_programs.running(command, variables, self._home.root, 1 << 20) as process,
            ):
                return msgspec.json.decode((await process.communicate())[0], type=list[Finding])
        except (OSError, msgspec.DecodeError):
            raise KunturError("its doctor gave no report", "run `kuntur doctor` there") from None
