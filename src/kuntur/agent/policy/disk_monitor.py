"""Stops a machine from taking jobs while its disk is full. No job is held for that."""

import asyncio
import logging
from collections.abc import Callable

from kuntur.classad import quote
from kuntur.host import disk_space
from kuntur.model.api import Attributes
from kuntur.model.codes import DISK_FULL_ERRORS, FULL_DISK, NOT_BEGUN
from kuntur.model.runs import Ended, Readvertise, Report, RunLost

FULL_POLL_SECONDS = 1
POLL_SECONDS = 30

log = logging.getLogger(__name__)


class DiskMonitor:
    """Checks the disks of the scratch directories and of the run registry."""

    def __init__(
        self, directories: Callable[[], tuple[str, str]], send_to_manager: Callable[[object], None]
    ) -> None:
        """`directories` returns the paths of those two."""
        self._directories = directories
        self._send_to_manager = send_to_manager
        self._full = ""
        self._filled = asyncio.Event()
        self._offered = self._free()
        self._poll()

    @property
    def ad(self) -> Attributes:
        return {FULL_DISK: quote(self._full)} if self._full else {}

    def on_report(self, message: object) -> None:
        """Check the disk after a failed start. If it is full, the job is requeued and not held.

        Call this before the manager gets the report, or the slot would get another run.
        """
        if isinstance(message, RunLost):
            if not self._full:
                self._poll()
        elif isinstance(message, Report) and isinstance(ended := message.news, Ended):
            fault = ended.fault
            lacked_space = fault and fault.subcode in DISK_FULL_ERRORS and fault.code in NOT_BEGUN
            if fault and lacked_space and not ended.exit and (self._full or self._poll()):
                ended.fault, ended.lost = (
                    None,
                    f"{fault.reason}. It waits for a machine with free disk space.",
                )

    async def run_forever(self, remeasure: Callable[[], None]) -> None:
        """Poll the disks, and call `remeasure` when the free space has doubled. The machine offers
        the space that it had at its start, which may have been little."""
        while True:
            self._filled.clear()
            try:
                async with asyncio.timeout(FULL_POLL_SECONDS if self._full else POLL_SECONDS):
                    await self._filled.wait()
            except TimeoutError:
                if (free := self._free()) > 2 * self._offered + disk_space.LEAST_BYTES:
                    self._offered = free
                    remeasure()
                if self._full:
                    self._poll()

    def _free(self) -> int:
        return disk_space.free_bytes(self._directories()[0])

    def _poll(self) -> bool:
        """Return whether a disk is full, and tell the manager of any change."""
        full = next(filter(disk_space.is_full, self._directories()), "")
        if full != self._full:
            if full:
                log.error("the disk of %s is full, so no job starts until space is free", full)
                self._filled.set()
            else:
                log.info("the disk of %s has free space again", self._full)
            self._full = full
            self._send_to_manager(Readvertise({FULL_DISK: quote(full)}))
        return bool(full)
