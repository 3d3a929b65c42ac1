"""All access to the file system during a submission. Nothing here creates or changes a file.

Paths are in the form that job ads use, which on Windows is not the native form.
"""

import os
import posixpath
import re
import stat

from kuntur.errors import KunturError
from kuntur.host.system import STDIN, native, portable
from kuntur.text import decode, read_text

MAX_OUTPUT_BYTES = 128 << 20
FIRST_LINE_BYTES = 256  # As much of a script's first line as Linux reads.


class Files:
    """Reads and inspects files, and runs programs, for a submission from the directory `cwd`."""

    def __init__(self, cwd: str) -> None:
        self.cwd = portable(checked_name(cwd))
        self._writable_directories: dict[str, bool] = {}

    def absolute(self, path: str) -> str:
        return joined(self.cwd, path)

    def read(self, path: str, what: str) -> str:
        """The text of a file, or of standard input if `path` is a dash."""
        return read_text(STDIN if path == "-" else native(self.absolute(path)), what)

    def run(self, words: list[str]) -> str:
        """Run a program without a shell, and return its output."""
        import subprocess

        try:
            process = subprocess.Popen(words, cwd=native(self.cwd), stdout=subprocess.PIPE)
        except OSError as error:
            fix = "write ./NAME for a program in this directory, and make it executable"
            raise KunturError(f"cannot run {words[0]}: {error.strerror}", fix) from None
        output = bytearray()
        with process:
            assert process.stdout
            while chunk := process.stdout.read(1 << 20):
                output += chunk
                if len(output) > MAX_OUTPUT_BYTES:
                    process.kill()
                    cause = f"{words[0]} prints more than {MAX_OUTPUT_BYTES >> 20} MiB"
                    raise KunturError(cause, "if that is meant, save it in a file, and name that")
        if process.returncode:
            cause = f"{words[0]} failed with status {process.returncode}"
            raise KunturError(cause, "run it by hand to see why")
        return decode(output, f"the output of {words[0]}")

    def glob(self, pattern: str) -> list[str]:
        """The matches in order, each directory with a slash at its end."""
        import glob

        found = glob.iglob(native(portable(pattern)).replace("[^", "[!"), root_dir=native(self.cwd))
        paths = map(portable, map(checked_name, found))
        return sorted(
            posixpath.join(path, "") if self.is_directory(self.absolute(path)) else path
            for path in paths
        )

    def exists(self, path: str) -> bool:
        return os.path.exists(native(path))

    def is_directory(self, path: str) -> bool:
        return os.path.isdir(native(path))

    def is_file(self, path: str) -> bool:
        return os.path.isfile(native(path))

    def are_same(self, path: str, other: str) -> bool:
        return os.path.samefile(native(path), native(other))

    def can_read(self, path: str) -> bool:
        return os.access(native(path), os.R_OK)

    def can_write(self, path: str) -> bool:
        return os.access(native(path), os.W_OK)

    def can_run(self, path: str) -> bool:
        return os.access(native(path), os.X_OK)

    def can_write_in(self, directory: str) -> bool:
        if directory not in self._writable_directories:
            self._writable_directories[directory] = self.can_write(posixpath.join(directory, "."))
        return self._writable_directories[directory]

    def first_line(self, path: str) -> bytes:
        if not (self.is_file(path) and self.can_read(path)):
            return b""
        with open(native(path), "rb") as file:
            return file.readline(FIRST_LINE_BYTES)

    def size(self, path: str) -> int:
        """The bytes in a file or below a directory; 0 for whatever cannot be reached."""
        if not self.is_directory(path):
            return _file_size(native(path))
        walk = os.walk(native(path))
        return sum(
            _file_size(f"{directory}/{name}") for directory, _, names in walk for name in names
        )


def joined(directory: str, name: str) -> str:
    """Join two paths and remove doubled slashes, as HTCondor does.

    Dots are kept, since `link/..` is not the same as `.`.
    """
    path = posixpath.join(directory, portable(name))
    return re.sub("//+", "/", path) if "//" in path else path


def shell_word(path: str) -> str:
    import shlex

    return shlex.quote(path)


def is_unicode(text: str) -> bool:
    """Whether a file name or variable from the system was valid UTF-8."""
    return text.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in text)


def checked_name(name: str) -> str:
    if not is_unicode(name) or "\n" in name:
        raise KunturError(f"{name!r} is not one line of UTF-8 text", "rename it")
    return name


def _file_size(path: str) -> int:
    try:
        status = os.stat(path)
    except OSError:
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0
