"""The manager's side of the head's settings, and of questions to agents."""

import asyncio
import itertools
import logging
import math
import re
import time
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from kuntur.config import Config
from kuntur.config.fleet import files
from kuntur.config.fleet.files import Texts
from kuntur.errors import KunturError
from kuntur.model.fleet import Outcome
from kuntur.model.runs import Advertise, Ask, Reply, Space
from kuntur.net.link import Link
from kuntur.scheduler.machines.machine import Closed
from kuntur.scheduler.state.state import State

HEAD_SETTINGS, CURRENT = "head_settings", "current"  # A kind in the key-value table, and its name.
REREAD_SECONDS = 0.5  # Thousands of machines may connect at once.
ON_CONNECTING = 0  # The id of the `Ask` that a machine must answer before it gets a job.
NO_SETTINGS = (files.digest({}), files.digest(files.INVALID))
REFUSES = "lacks the head's settings, because they have an error"

log = logging.getLogger(__name__)


class HeadSettings(Struct):
    """The head's files as they were last read. A stored format, from which a standby serves."""

    host: str = ""  # The `Peer.point` of the manager whose files they are.
    texts: Texts = {}


class Agent:
    """What the manager knows of a connected agent, beside its ad."""

    def __init__(self, link: Link[Any], advert: Advertise) -> None:
        self.link = link
        self.digest = advert.head_settings  # None if it is too old to be asked.
        found = re.search(r"Kuntur-([\w.+]{1,40})", advert.ad.get("CondorVersion", ""), re.ASCII)
        self.version = found[1] if found else "unknown"
        self.disks: dict[str, Space] = {}
        self.waiting: dict[int, asyncio.Future[Outcome]] = {}


class Fleet:
    """Gives machines the head's settings, and matches agents' replies to questions."""

    def __init__(self, state: Callable[[], State], config: Callable[[], Config], host: str) -> None:
        """`state` and `config` are called at each use, since a reload replaces what they return."""
        self._state, self._config, self._host = state, config, host
        self.agents: dict[str, Agent] = {}
        self._ids = itertools.count(ON_CONNECTING + 1)
        self._read_at = -math.inf
        self._problem = ""  # Why the files could not be read the last time.
        self._patterns: dict[str, list[str]] = {}  # By a file's text.

    @property
    def stored(self) -> HeadSettings:
        return self._state().kv_table.find(HEAD_SETTINGS, CURRENT, HeadSettings) or HeadSettings()

    def read_files(self, *, is_asked: bool) -> list[str]:
        """Store this host's files as the pool's, and return warnings.

        Another manager's are replaced only if an administrator `is_asked` for it and this host has
        files too. So a standby that takes over, with none or with old copies, changes nothing.
        """
        stored = self.stored
        is_others = stored.host != self._host
        texts = files.read(self._config()) if is_asked or not is_others else {}
        self._problem = ""
        if is_others and not texts:
            directory = self._config().path(files.DIRECTORY)
            whose = stored.host or "the first manager"
            kept = f"the machines keep the settings from {whose}: {directory} has no files"
            return [kept] if stored.texts else []
        if list(texts.items()) != list(stored.texts.items()) or is_others:
            self._state().kv_table.put(HEAD_SETTINGS, CURRENT, HeadSettings(self._host, texts))
            self._patterns.clear()
        return []

    def texts_for(self, machine: str) -> Texts:
        texts = self.stored.texts
        for text in set(texts.values()) - self._patterns.keys():
            self._patterns[text] = files.patterns(text)
        return {
            n: text for n, text in texts.items() if files.matches(self._patterns[text], machine)
        }

    def is_behind(self, name: str) -> bool:
        """Whether a connected machine could have the head's settings, and has others."""
        return self.agents[name].digest not in (None, files.digest(self.texts_for(name)))

    def on_connect(self, link: Link[Any], advert: Advertise) -> None:
        """Send a machine its settings if it has others. It gets no job until it has answered."""
        state, name = self._state(), advert.name
        self.on_disconnect(name)
        self.agents[name] = Agent(link, advert)
        self._reread()
        state.reopen_machine(state.machine(name), Closed.SETTINGS)
        if self.is_behind(name):
            state.close_machine(state.machine(name), Closed.SETTINGS, "reads the head's settings")
            link.send(Ask(ON_CONNECTING, "reconfig", self.texts_for(name)))
        else:
            self._close_if_unset(name)

    def on_advertise(self, name: str, advert: Advertise) -> None:
        self.agents[name].digest = advert.head_settings
        if Closed.REFUSAL in self._state().machine(name).closed_reasons:
            self._close_if_unset(name)

    def _close_if_unset(self, name: str) -> None:
        """Give no job to a machine that an error has left with none of the head's settings. They
        may have been meant to keep jobs away. One with earlier settings goes on with those."""
        state = self._state()
        if self.agents[name].digest in NO_SETTINGS and (self._problem or self.is_behind(name)):
            state.close_machine(state.machine(name), Closed.REFUSAL, REFUSES)
        else:
            state.reopen_machine(state.machine(name), Closed.REFUSAL)

    def _reread(self) -> None:
        if time.monotonic() < self._read_at + REREAD_SECONDS:
            return
        try:
            self.read_files(is_asked=False)
        except KunturError as error:
            if str(error) != self._problem:
                log.warning("the machines get the settings that were read before: %s", error)
            self._problem = str(error)
        self._read_at = time.monotonic()

    def on_disconnect(self, name: str, link: Link[Any] | None = None) -> None:
        if (agent := self.agents.get(name)) and link in (None, agent.link):
            del self.agents[name]
            for waiter in list(agent.waiting.values()):
                if not waiter.done():
                    waiter.set_result({"result": "no_answer", "cause": "its connection ended"})

    def on_reply(self, name: str, reply: Reply) -> None:
        if reply.id == ON_CONNECTING:
            self._state().reopen_machine(self._state().machine(name), Closed.SETTINGS)
            self._close_if_unset(name)
            if reply.outcome["result"] == "refused":
                cause = reply.outcome.get("cause", "")
                log.warning("%s refuses the head's settings: %.500s", name, cause)
        elif (waiter := self.agents[name].waiting.get(reply.id)) and not waiter.done():
            waiter.set_result(reply.outcome)

    def ask(self, name: str, question: str) -> asyncio.Future[Outcome]:
        """Send a question to a connected agent. Cancel the result to stop waiting."""
        agent, id = self.agents[name], next(self._ids)
        waiter = agent.waiting[id] = asyncio.get_running_loop().create_future()
        waiter.add_done_callback(lambda _: agent.waiting.pop(id))
        agent.link.send(Ask(id, question, self.texts_for(name) if question == "reconfig" else {}))
        return waiter
