"""STARTD_CRON: the site's programs, whose output goes into the slots' ads."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable

from kuntur.admission.soundness import check_attribute
from kuntur.classad import Ad, parse_ad
from kuntur.config.layout import Hook
from kuntur.errors import KunturError
from kuntur.host import site_programs
from kuntur.model.attributes import MACHINE
from kuntur.submit.words import read_arguments, read_environment, split_words
from kuntur.text import decode

MAX_OUTPUT_BYTES = 1 << 16  # Of one ad.
MAX_ADS = 256  # Of one hook.
LEAST_PAUSE_SECONDS = 1
UNPREFIXED = ("slotmergeconstraint", "slotname", "name", "slottypeid", "slotid")


class StartdCron:
    """Runs each hook on its schedule, and collects the ads that it prints."""

    def __init__(
        self, set_hook_ads: Callable[[list[Ad]], None], report_problem: Callable[[str, str], None]
    ) -> None:
        self._set_hook_ads = set_hook_ads
        self._report_problem = report_problem
        self._running: dict[str, tuple[Hook, asyncio.Task[None]]] = {}
        self._ads: dict[str, dict[str, Ad]] = {}  # By hook, then by the tag after the dash.

    def configure(self, hooks: list[Hook]) -> None:
        """Start and stop hooks to match. One that has not changed goes on, and keeps its ads."""
        for name, (hook, task) in list(self._running.items()):
            if hook not in hooks or hook.reruns:
                task.cancel()
                del self._running[name]
        self._ads = {hook.name: self._ads.get(hook.name, {}) for hook in hooks}
        for hook in hooks:
            if hook.name not in self._running:
                self._running[hook.name] = hook, asyncio.create_task(self._run_forever(hook))
        self._publish()

    async def close(self) -> None:
        tasks = [task for _, task in self._running.values()]
        self.configure([])
        await asyncio.gather(*tasks, return_exceptions=True)

    def _publish(self) -> None:
        self._set_hook_ads([ad for ads in self._ads.values() for ad in ads.values()])

    async def _run_forever(self, hook: Hook) -> None:
        """Run one hook on its schedule, and report its failures."""
        while True:
            began, problem = time.monotonic(), ""
            try:
                async with asyncio.timeout(hook.period if hook.kills and hook.period else None):
                    await self._run(hook)
            except TimeoutError:
                problem = f"was killed after {hook.period:g} s"
            except OSError as error:
                problem = f"cannot start: {error.filename or hook.program}: {error.strerror}"
            except KunturError as error:
                problem = f"failed: {error.cause}"
            self._report_problem(f"hook {hook.name}", problem and f"the hook {hook.name} {problem}")
            self._publish()
            if hook.mode == "oneshot":
                return
            spent = time.monotonic() - began if hook.mode == "periodic" else 0
            await asyncio.sleep(max(hook.period - spent, LEAST_PAUSE_SECONDS))

    async def _run(self, hook: Hook) -> None:
        """Run a hook once, and store its ads. A line that starts with a dash ends an ad."""
        text, is_new = read_arguments(hook.arguments)
        command = [hook.program, *(split_words(text) if is_new else text.split())]
        environment = {**os.environ, **read_environment(hook.environment)}
        lines, said = bytearray(), False
        async with site_programs.running(
            command, environment, hook.directory, MAX_OUTPUT_BYTES
        ) as process:
            assert process.stdout
            with contextlib.suppress(ValueError):  # A line is too long.
                async for line in process.stdout:
                    if line.startswith(b"-"):
                        words = [word for word in line[1:].split() if b":" not in word]
                        self._store_ad(hook, os.fsdecode(words[0] if words else b""), bytes(lines))
                        lines, said = bytearray(), True
                    elif len(lines := lines + line) > MAX_OUTPUT_BYTES:
                        break
            if not process.stdout.at_eof():
                raise KunturError(f"it printed an ad of more than {MAX_OUTPUT_BYTES} bytes")
            status = await process.wait()
        if lines.strip() or not (said or status):
            self._store_ad(hook, "", bytes(lines))
        if status:
            raise KunturError(f"it ended with status {status}")

    def _store_ad(self, hook: Hook, tag: str, output: bytes) -> None:
        """Parse and check an ad. It replaces the hook's last one with the same tag."""
        said, ads = parse_ad(decode(output, "its output")), self._ads[hook.name]
        if tag not in ads and len(ads) >= MAX_ADS:
            raise KunturError(f"it printed more than {MAX_ADS} different ads")
        ad = Ad(
            (name if name.lower() in UNPREFIXED else hook.prefix + name, item)
            for name, item in said.items()
        )
        for name, text in ad.texts().items():
            check_attribute(name, [text], MACHINE)
        ads[tag] = ad
        if hook.slots:
            ads[tag]["KunturSlots"] = list(hook.slots)
        self._publish()
