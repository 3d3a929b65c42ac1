"""Scratch folders. Freeing a folder's block can take longer than a short job does, so while
such jobs follow each other, an emptied folder passes to the next under its new name."""

import contextlib
import os
import stat

from kuntur.host import folders

MODE = 0o700
SPARE_SUFFIX = ".spare"


class Scratches:
    def __init__(self) -> None:
        self._spare: list[str] = []

    def make(self, path: str) -> None:
        try:
            os.rename(self._spare.pop(), path)
        except (IndexError, OSError):
            os.makedirs(path, mode=MODE)

    def give_back(self, path: str) -> None:
        """No process may be left in it. It is removed unless it can be made as good as new."""
        with contextlib.suppress(OSError):
            status = os.lstat(path)
            is_small = status.st_size <= status.st_blksize and status.st_nlink <= 2
            if status.st_mode == stat.S_IFDIR | MODE and is_small and not os.listxattr(path):
                for name in os.listdir(path):
                    os.unlink(f"{path}/{name}")
                os.rename(path, path + SPARE_SUFFIX)
                self._spare.append(path + SPARE_SUFFIX)
                return
        folders.remove(path)

    def drop_spares(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                folders.remove(self._spare.pop())
