"""Lists of files and URLs, which the submit side and the machine must read alike."""

import os
import re
import zlib

NULL = "/dev/null"  # In a job's ad, on every system.
REPLACED_DIRECTORY = "kuntur-replaced"  # Holds the old versions of files that outputs replaced.
SHARES_NAMES = "KunturSharesNames"  # Jobs of its submission name the same output or stream.
MAX_NAME_BYTES = 255
MAX_PATH_SHOWN = 400

_REMAP = re.compile(r"((?:\\.|[^=;])*)=((?:\\.|[^;])*)")
_EXTENSION = re.compile(r"(\.[A-Za-z]\w{0,9}(?=\.(gz|bz2|xz|zst)$))?\.[A-Za-z]\w{0,9}$", re.ASCII)
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://|(data):[^,]*,", re.IGNORECASE)
# A data URL has one comma of its own, after its media type.
_NAME = re.compile(r"\s*data:(?://)?(?:[\w.+-]+/[\w.+-]+)?(?:;[^,]*)?,[^,]*|[^,]+", re.IGNORECASE)


def scheme_of(name: str) -> str:
    """The scheme of a URL, in lower case. Empty for a path."""
    found = _URL.match(name)
    return (found[1] or found[2]).lower() if found else ""


def split_files(text: str) -> list[str]:
    """Split a list of files at its commas. Names may contain blanks."""
    return [name for part in _NAME.findall(text) if (name := part.strip())]


def read_remaps(text: str) -> dict[str, str]:
    """The target of each name in `a = b; c = d`."""
    pairs = (
        [re.sub(r"\\([=;\\])", r"\1", side.strip()) for side in pair]
        for pair in _REMAP.findall(text)
    )
    return {name.removeprefix("./").rstrip("/"): target for name, target in pairs if target}


def lock_file(directory: str, name: str) -> str:
    """The file that a job locks while it writes the output `name` in place. It lies beside the
    output, unless the job has yet to make that directory."""
    above, own = os.path.split(os.path.join(directory, name))
    above = above if os.path.isdir(above) else directory
    return os.path.join(above, f".kuntur-lock-{zlib.crc32(os.fsencode(own)):08x}")


def beside(path: str, job: str) -> str:
    """The name for a job's file when `path` is taken. It keeps its extension, so that programs
    still open it and `*.json` still finds it: `model.12.3.pkl`."""
    start = max(path.rfind("/"), path.rfind("\\")) + 1
    found = _EXTENSION.search(path, start + 1)
    stem, extension = (path[start : found.start()], found[0]) if found else (path[start:], "")
    while len(f"{stem}.{job}{extension}".encode(errors="replace")) > MAX_NAME_BYTES:
        stem = stem[:-1]
    return f"{path[:start]}{stem}.{job}{extension}"


def printable(path: str) -> str:
    """Make a path safe for a message. A name that a job chose need not be UTF-8, or one line."""
    text = "".join(letter if letter.isprintable() else "?" for letter in path)
    return text if len(text) <= MAX_PATH_SHOWN else f"...{text[-MAX_PATH_SHOWN:]}"
