"""Which runs were given to which account. It outlives the agent, so that no runner is believed
about that, and no run is given out twice. It is not synced: a reboot ends every run."""

import contextlib
import os

from kuntur.host.home import Home


class Ledger:
    def __init__(self, home: Home) -> None:
        self._folder = home.path("run", "runs")
        os.makedirs(self._folder, mode=0o700, exist_ok=True)

    def load(self) -> list[tuple[int, str, str]]:
        """Each run, with its account and its owner."""
        notes = {
            int(name): os.readlink(f"{self._folder}/{name}") for name in os.listdir(self._folder)
        }
        return [(run, *note.partition("/")[::2]) for run, note in notes.items()]

    def add(self, run: int, account: str, owner: str) -> None:
        with contextlib.suppress(OSError):  # On a full disk, the run says so itself.
            os.symlink(f"{account}/{owner}", f"{self._folder}/{run}")  # Whole, in one call.

    def remove(self, run: int) -> None:
        with contextlib.suppress(OSError):
            os.unlink(f"{self._folder}/{run}")
