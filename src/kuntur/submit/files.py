"""All that submitting asks of the file system. Nothing here creates or changes a file."""

import os
import re
import stat

from kuntur.errors import KunturError
from kuntur.text import decode, read_text

MAX_OUTPUT_BYTES = 128 << 20
FIRST_LINE_BYTES = 256  # As much of a script's first line as Linux reads.


class Files:
    def __init__(self, cwd: str) -> None:
        self.cwd = checked_name(cwd)
        self._writable_folders: dict[str, bool] = {}

    def absolute(self, path: str) -> str:
        return joined(self.cwd, path)

    def read(self, path: str, what: str) -> str:
        """The text of a file, or of standard input if `path` is a dash."""
        return read_text("/dev/stdin" if path == "-" else self.absolute(path), what)

    def run(self, words: list[str]) -> str:
        import subprocess

        try:
            process = subprocess.Popen(words, cwd=self.cwd, stdout=subprocess.PIPE)
        except OSError as error:
            fix = "write ./NAME for a program in this folder, and give it the run bit"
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
        """The matches in order, each folder with a slash at its end."""
        import glob

        paths = map(checked_name, glob.iglob(pattern.replace("[^", "[!"), root_dir=self.cwd))
        return sorted(
            os.path.join(path, "") if self.is_folder(self.absolute(path)) else path
            for path in paths
        )

    def exists(self, path: str) -> bool:
        return os.path.exists(path)

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def is_file(self, path: str) -> bool:
        return os.path.isfile(path)

    def can_read(self, path: str) -> bool:
        return os.access(path, os.R_OK)

    def can_write(self, path: str) -> bool:
        return os.access(path, os.W_OK)

    def can_run(self, path: str) -> bool:
        return os.access(path, os.X_OK)

    def can_write_in(self, folder: str) -> bool:
        if folder not in self._writable_folders:
            self._writable_folders[folder] = os.access(os.path.join(folder, "."), os.W_OK)
        return self._writable_folders[folder]

    def first_line(self, path: str) -> bytes:
        if not (self.is_file(path) and self.can_read(path)):
            return b""
        with open(path, "rb") as file:
            return file.readline(FIRST_LINE_BYTES)

    def size(self, path: str) -> int:
        """The bytes in a file or below a folder; 0 for whatever cannot be reached."""
        if not self.is_folder(path):
            return _file_size(path)
        walk = os.walk(path)
        return sum(_file_size(f"{folder}/{name}") for folder, _, names in walk for name in names)


def joined(folder: str, name: str) -> str:
    """Doubled slashes go, as in HTCondor. Dots stay, since `link/..` is not `.`."""
    path = os.path.join(folder, name)
    return re.sub("//+", "/", path) if "//" in path else path


def shell_word(path: str) -> str:
    import shlex

    return shlex.quote(path)


def is_unicode(text: str) -> bool:
    """False for a name or a variable that the system gave in bytes that are not UTF-8."""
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
