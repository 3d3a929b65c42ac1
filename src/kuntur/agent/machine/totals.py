"""What all of a machine's jobs get together: at most its memory, and the CPU after its owner."""

import asyncio
import contextlib
import logging

from kuntur.agent.protocol import RunnerSettings
from kuntur.config import Config
from kuntur.config.settings import machine as settings
from kuntur.errors import KunturError
from kuntur.host import root_helper

SHARED_NICE, MOST_NICE = 10, 19
REPEAT_SECONDS = 10

log = logging.getLogger(__name__)


def group_nice(config: Config, *, is_shared: bool) -> int:
    """The nice value of the jobs as a group. A personal pool's jobs are its owner's own."""
    given = config[settings.JOB_GROUP_NICE]
    base = (SHARED_NICE if is_shared else 0) if given is None else given
    return min(base + config[settings.JOB_RENICE_INCREMENT], MOST_NICE)


class TotalsSender:
    """Tells the root helper of a shared host the totals for its top cgroup."""

    def __init__(self, runner_settings: RunnerSettings) -> None:
        self._changed = asyncio.Event()
        self.configure(runner_settings)

    def configure(self, new: RunnerSettings) -> None:
        self._words = f"{new.total_memory_mib} {new.group_nice}" if new.cgroup_base else "0 0"
        self._changed.set()

    async def run_forever(self) -> None:
        """Send them at each change, and again now and then: the helper may have restarted, and a
        lower limit may have had to wait for jobs to end."""
        last = ""
        while True:
            self._changed.clear()
            try:
                await root_helper.ask("limit", "", self._words)
            except KunturError as error:
                if error.cause != last:
                    log.warning("the limits for all jobs together are not set: %s", error)
                last = error.cause
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(REPEAT_SECONDS):
                    await self._changed.wait()
