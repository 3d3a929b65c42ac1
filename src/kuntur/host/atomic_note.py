"""Stores a short text under a path, atomically. On Linux it is the target of a symbolic link."""

import os
import sys

if sys.platform == "win32":  # There, few may make links.

    def write(text: str, path: str) -> None:
        with open(draft := f"{os.path.dirname(path)}.new", "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(draft, path)

    def read(path: str) -> str:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()

else:
    write, read = os.symlink, os.readlink
