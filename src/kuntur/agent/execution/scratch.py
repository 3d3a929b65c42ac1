"""Makes and reuses scratch directories.

Making and removing one, with its two ads and its TMPDIR, can take longer than a short job does. So
while such jobs follow each other, a directory passes to the next by a rename.
"""

import contextlib
import os
from collections.abc import Collection

from kuntur.agent.execution import temporary
from kuntur.host import directories, small_files

MODE = 0o700
SPARE_SUFFIX = ".spare"


class ScratchDirectories:
    """A runner's supply of scratch directories."""

    def __init__(self) -> None:
        self._spare: list[str] = []

    def make(self, path: str, files: dict[str, bytes]) -> None:
        try:
            os.rename(self._spare.pop(), path)
        except (IndexError, OSError):
            directories.make_scratch(path, MODE)
            os.mkdir(f"{path}/{temporary.NAME}", MODE)
        for name, data in files.items():
            small_files.overwrite(f"{path}/{name}", data)

    def recycle(self, path: str, files: Collection[str], *, is_awaited: bool) -> None:
        """Empty a directory and keep it for the next job, or remove it if it cannot be made as good
        as new. No process may be left in it."""
        with contextlib.suppress(OSError):
            inner = f"{path}/{temporary.NAME}"
            is_clean = directories.is_as_new(inner, MODE) and not os.listdir(inner)
            if is_clean and directories.is_as_new(path, MODE):
                for name in os.listdir(path):
                    if name not in files and name != temporary.NAME:
                        os.unlink(f"{path}/{name}")
                if not is_awaited:  # Or it is about to get its next name.
                    os.rename(path, path + SPARE_SUFFIX)
                self._spare.append(path if is_awaited else path + SPARE_SUFFIX)
                return
        directories.remove(path)

    def drop_spares(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                directories.remove(self._spare.pop())
