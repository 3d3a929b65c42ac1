"""Records on disk which runs were given to which account.

The record outlives the agent, so that no runner has to be trusted about that, and no run is given
out twice. It is not synced, since a reboot ends every run.
"""

import contextlib
import os

from kuntur.errors import KunturError
from kuntur.host import atomic_note, damage, system
from kuntur.host.home import Home
from kuntur.model.codes import DISK_FULL_ERRORS

LOST = ".lost"
MAX_DIGITS = 19


class RunRegistry:
    """A directory with one small entry for each run."""

    def __init__(self, home: Home) -> None:
        self._directory = home.path("run", "runs")
        self._is_shared = home.is_shared
        if not os.path.isdir(self._directory):
            damage.set_aside(self._directory, "it is not a directory")
        os.makedirs(self._directory, mode=0o700, exist_ok=True)
        self._last = "", ""

    def load(self) -> list[tuple[int, str, str]]:
        """Each run, with its account and its owner."""
        names = [name for name in os.listdir(self._directory) if not name.endswith(damage.SUFFIX)]
        return list(filter(None, map(self._entry, names)))

    def _entry(self, name: str) -> tuple[int, str, str] | None:
        """Read one entry. If it is damaged, the run is stopped and the manager has it run again."""
        path, run, note = f"{self._directory}/{name}", name.removesuffix(LOST), ""
        with contextlib.suppress(OSError):
            note = atomic_note.read(path)
        account, slash, owner = note.partition("/")
        is_run = run.isascii() and run.isdecimal() and len(run) < MAX_DIGITS
        if is_run and account and slash:
            return int(run), account, owner
        with contextlib.suppress(OSError):
            damage.set_aside(path, "it names no run and account")
            if is_run and not self._is_shared:  # There is only one account, so nothing is lost.
                atomic_note.write(f"{system.user_name()}/", path)
                return int(run), system.user_name(), ""
        return None

    def add(self, run: int, account: str, owner: str) -> None:
        note, path = f"{account}/{owner}", f"{self._directory}/{run}"
        last, self._last = self._last, (note, path)
        if last[0] == note:
            with contextlib.suppress(OSError, NotImplementedError):
                return os.link(last[1], path, follow_symlinks=False)  # Far quicker than a new file.
        try:
            atomic_note.write(note, path)
        except OSError as error:
            if error.errno in DISK_FULL_ERRORS:  # The next agent would have the run started again.
                raise KunturError(
                    f"Cannot note the run in {self._directory}: {error.strerror}."
                ) from None

    def note_lost(self, run: int) -> None:
        """Mark a run as lost. Call this before another runner starts, so that a run that a runner
        lacks is known to be either lost or never sent."""
        with contextlib.suppress(OSError):
            os.rename(f"{self._directory}/{run}", f"{self._directory}/{run}{LOST}")

    def is_lost(self, run: int) -> bool:
        return os.path.lexists(f"{self._directory}/{run}{LOST}")

    def remove(self, run: int) -> None:
        for suffix in ("", LOST):
            with contextlib.suppress(OSError):
                os.unlink(f"{self._directory}/{run}{suffix}")
                return
