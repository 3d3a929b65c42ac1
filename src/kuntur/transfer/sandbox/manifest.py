"""A record of a run: checksums of its files before and after, and its environment."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterable, Mapping

from kuntur.transfer.files.walk import Found, walk
from kuntur.transfer.sandbox.changes import RUNNERS_PREFIX

DIRECTORY_NAME = f"{RUNNERS_PREFIX}.manifest"


class Manifest:
    """Writes the files for the submit command `manifest`, in the scratch directory."""

    def __init__(self, scratch: str) -> None:
        self.directory = os.path.join(scratch, DIRECTORY_NAME)

    def record_files(self, name: str, cwd: str, tops: Iterable[str]) -> None:
        """Write the checksums of all files below `tops`, as `sha256sum --check` reads them."""
        files: list[Found] = []
        for top in tops:
            with contextlib.suppress(OSError):  # A missing output is reported where it is sent.
                files += walk(os.path.join(cwd, top), top, within=cwd)
        lines = []
        for path, listed, status in sorted(files):
            if stat.S_ISREG(status.st_mode) and not listed.startswith(RUNNERS_PREFIX):
                with contextlib.suppress(PermissionError), open(path, "rb") as file:
                    digest = hashlib.file_digest(file, "sha256").hexdigest()
                    escaped = listed.replace("\\", "\\\\").replace("\n", "\\n")
                    lines.append(("" if escaped == listed else "\\") + f"{digest}  {escaped}")
        self._write(name, lines)

    def record_environment(self, environment: Mapping[str, str]) -> None:
        self._write(
            "environment", [f"{name}={value}" for name, value in sorted(environment.items())]
        )

    def _write(self, name: str, lines: list[str]) -> None:
        os.makedirs(self.directory, exist_ok=True)
        with open(os.path.join(self.directory, name), "wb") as file:
            file.writelines(os.fsencode(f"{line}\n") for line in lines)
