"""A machine whose disk is full takes no jobs until there is room, and holds none for it."""

import asyncio
import logging
from collections.abc import Callable

from kuntur.classad import quote
from kuntur.host import disk_space
from kuntur.model.api import Attributes
from kuntur.model.codes import FULL_DISK, NO_ROOM, NOT_BEGUN
from kuntur.model.runs import Ended, Readvertise, Report, RunLost

FULL_LOOK_SECONDS = 1
LOOK_SECONDS = 30

log = logging.getLogger(__name__)


class Room:
    def __init__(
        self, folders: Callable[[], tuple[str, str]], tell: Callable[[object], None]
    ) -> None:
        """`folders` gives that of the scratch directories, and that of the ledger."""
        self._folders = folders
        self._tell = tell
        self._full = ""
        self._filled = asyncio.Event()
        self._offered = self._free()
        self._look()

    @property
    def ad(self) -> Attributes:
        return {FULL_DISK: quote(self._full)} if self._full else {}

    def hear(self, message: object) -> None:
        """Call this before the manager hears of a run's end, or the slot would get another."""
        if isinstance(message, RunLost):
            if not self._full:
                self._look()
        elif isinstance(message, Report) and isinstance(ended := message.news, Ended):
            fault = ended.fault
            lacked_room = fault and fault.subcode in NO_ROOM and fault.code in NOT_BEGUN
            if fault and lacked_room and not ended.exit and (self._full or self._look()):
                ended.fault, ended.lost = None, f"{fault.reason}. It waits for a machine with room."

    async def keep(self, measure_again: Callable[[], None]) -> None:
        """The machine offers the room that it had at its start, which may have been little."""
        while True:
            self._filled.clear()
            try:
                async with asyncio.timeout(FULL_LOOK_SECONDS if self._full else LOOK_SECONDS):
                    await self._filled.wait()
            except TimeoutError:
                if (free := self._free()) > 2 * self._offered + disk_space.LEAST_BYTES:
                    self._offered = free
                    measure_again()
                if self._full:
                    self._look()

    def _free(self) -> int:
        return disk_space.free_bytes(self._folders()[0])

    def _look(self) -> bool:
        full = next(filter(disk_space.is_full, self._folders()), "")
        if full != self._full:
            if full:
                log.error("the disk of %s is full, so no job starts until there is room", full)
                self._filled.set()
            else:
                log.info("the disk of %s has room again", self._full)
            self._full = full
            self._tell(Readvertise({FULL_DISK: quote(full)}))
        return bool(full)
