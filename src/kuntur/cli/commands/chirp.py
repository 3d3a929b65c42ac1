"""condor_chirp: lets a running job use its ad, its event log and files on the submit host."""

import os
import socket
import sys
import time
from collections.abc import Callable
from typing import BinaryIO

from kuntur.cli.arguments.options import Arguments, Command, Option
from kuntur.errors import KunturError, did_you_mean
from kuntur.model import chirp
from kuntur.text import descriptor_named

ACCESS_MODES = {"r": os.R_OK, "w": os.W_OK, "x": os.X_OK, "f": os.F_OK}
REASONS = {code: os.strerror(number) for number, code in chirp.ERRORS.items()}
FIXES = {
    ("file", "Permission denied"): "a job acts as its owner, and changes files only in its "
    "initial directory and in CHIRP_WRITABLE_FOLDERS",
    ("attribute", "Permission denied"): "choose a name that is not protected, of letters, digits "
    "and _, and a value that the pool's requirements allow",
    ("attribute", "Invalid argument"): "write an expression; text needs double quotes: '\"text\"'",
    ("attribute", "Argument list too long"): "the job has set too many attributes, or too often",
}


class Proxy:
    """A connection to the Chirp proxy in the job's runner, with the parsed command line."""

    def __init__(self, arguments: Arguments, what: str) -> None:
        self.arguments, self._what = arguments, what
        scratch = os.environ.get("_CONDOR_SCRATCH_DIR", "")
        path = os.environ.get(chirp.CONFIG_VARIABLE) or os.path.join(scratch, chirp.CONFIG_FILE)
        try:
            with open(path, "rb") as file:
                host, port, cookie = file.read().split()
            self._peer = socket.create_connection((host.decode(), int(port)))
        except (OSError, ValueError):
            fix = "run it inside a job whose submit file has want_io_proxy = true"
            raise KunturError("condor_chirp finds no running job to connect to", fix) from None
        self._input = self._peer.makefile("rb")
        self.request("cookie", cookie.decode())

    def request(self, *words: str | int, data: bytes = b"") -> int:
        """Send a request and return the number in its answer. A negative number raises an error."""
        line = chirp.join([os.fsencode(str(word)) for word in words])
        if len(line) > chirp.MAX_LINE_BYTES:
            cause = f"the request is longer than {chirp.MAX_LINE_BYTES} bytes"
            raise KunturError(cause, "put long text in a file, and send that with put")
        self._peer.sendall(line + data)
        if (number := int(self.line())) < 0:
            reason = REASONS.get(number, f"chirp error {number}")
            subject = "attribute" if "job_attr" in str(words[0]) else "file"
            raise KunturError(f"{self._what}: {reason}", FIXES.get((subject, reason), ""))
        return number

    def detach(self, *words: str | int) -> socket.socket:
        """Send a request after which the connection carries another protocol; return the socket."""
        self.request(*words)
        self._input.close()
        return self._peer

    def line(self) -> bytes:
        return self._nonempty(self._input.readline())

    def copy(self, length: int, file: BinaryIO) -> None:
        while length:
            length -= file.write(self._nonempty(self._input.read(min(length, chirp.CHUNK_BYTES))))

    def text(self, *words: str | int) -> bytes:
        return self._input.read(self.request(*words))

    def open(self, path: str, letters: str, mode: int = 0o666) -> int:
        number = self.request("open", path, letters, mode)
        self.line()
        return number

    def _nonempty(self, data: bytes) -> bytes:
        if not data:
            raise KunturError(
                f"{self._what} was interrupted", "the file changed, or the job is ending"
            )
        return data


def _number(text: str, base: int = 10) -> int:
    try:
        return int(text, base)
    except ValueError:
        raise KunturError(f"{text!r} is not {'an octal' if base == 8 else 'a'} number") from None


def _local(path: str, mode: str) -> BinaryIO:
    given = (0 if mode == "rb" else 1) if path == "-" else descriptor_named(path)
    return open(path if given is None else given, mode, closefd=given is None)  # type: ignore[return-value]


def _position(arguments: Arguments) -> list[int]:
    """Return the offset, followed by the length and skip of a stride if there is one."""
    stride = [_number(word) for word in arguments.all("stride")[-2:]]
    return [arguments.integer("offset") or 0, *stride]


def _fetch(proxy: Proxy, remote: str, local: str) -> None:
    length = proxy.request("getfile", remote)
    with _local(local, "wb") as file:
        proxy.copy(length, file)


def _put(proxy: Proxy, local: str, remote: str) -> None:
    letters, perm = proxy.arguments.last("mode") or "wct", proxy.arguments.last("perm")
    if not {*letters} <= {*"watcx"}:
        raise KunturError(f"-mode {letters} is not a mode", "use the letters w, a, t, c and x")
    with _local(local, "rb") as file:
        own = 0o666 if isinstance(file.name, int) else os.fstat(file.fileno()).st_mode
        number = proxy.open(remote, f"w{letters}", _number(perm, 8) if perm else own)
        while data := file.read(chirp.CHUNK_BYTES):
            proxy.request("write", number, len(data), data=data)
    proxy.request("close", number)


def _read(proxy: Proxy, remote: str, length: str) -> None:
    place = _position(proxy.arguments)
    verb = "sread" if len(place) > 1 else "pread"
    proxy.copy(
        proxy.request(verb, proxy.open(remote, "r"), _number(length), *place), sys.stdout.buffer
    )


def _write(proxy: Proxy, remote: str, local: str, length: str = "") -> None:
    offset, stride, skip = (*_position(proxy.arguments), chirp.CHUNK_BYTES, chirp.CHUNK_BYTES)[:3]
    left = _number(length) if length else sys.maxsize
    with _local(local, "rb") as file:
        number = proxy.open(remote, "w")
        while data := file.read(max(0, min(stride, left))):
            left -= proxy.request("pwrite", number, len(data), offset, data=data)
            offset += skip


def _fields(line: bytes, names: list[str], indent: str = "") -> None:
    for name, value in zip(names, map(int, line.split()), strict=True):
        _show(f"{indent}{name}: {time.ctime(value) if name.endswith('time') else value}".encode())


def _show(text: bytes) -> None:
    sys.stdout.buffer.write(text + b"\n")


def _getdir(proxy: Proxy, path: str) -> None:
    long = proxy.arguments.has("l")
    lines = iter(proxy.text("getlongdir" if long else "getdir", path).split(b"\n")[:-1])
    for name in lines:
        _show(name)
        if long:
            _fields(next(lines), list(chirp.STAT_FIELDS), "\t")


def _access(proxy: Proxy, path: str, letters: str) -> None:
    if not {*letters} <= {*ACCESS_MODES}:
        raise KunturError(f"{letters} is not a mode", "use the letters r, w, x and f")
    proxy.request("access", path, sum(ACCESS_MODES[letter] for letter in {*letters}))


Action = Callable[..., object]


def _sends(verb: str, flag: str = "", flagged: str = "") -> Action:
    return lambda proxy, *words: proxy.request(
        flagged if proxy.arguments.has(flag) else verb, *words
    )


def _prints(verb: str, *more: int) -> Action:
    return lambda proxy, *words: _show(proxy.text(verb, *words, *more))


def _describes(verb: str, names: list[str]) -> Action:
    def describe(proxy: Proxy, path: str) -> None:
        proxy.request(verb, path)
        _fields(proxy.line(), names)

    return describe


VERBS: dict[str, tuple[str, Action]] = {
    "get_job_attr": ("NAME", _prints("get_job_attr")),
    "get_job_attr_delayed": ("NAME", _prints("get_job_attr_delayed")),
    "set_job_attr": ("NAME VALUE", _sends("set_job_attr")),
    "set_job_attr_delayed": ("NAME VALUE", _sends("set_job_attr_delayed")),
    "ulog": ("TEXT", _sends("ulog")),
    "fetch": ("REMOTE LOCAL", _fetch),
    "put": ("LOCAL REMOTE", _put),
    "read": ("REMOTE LENGTH", _read),
    "write": ("REMOTE LOCAL [LENGTH]", _write),
    "remove": ("REMOTE", _sends("unlink")),
    "rename": ("OLD NEW", _sends("rename")),
    "mkdir": ("REMOTE", lambda proxy, path: proxy.request("mkdir", path, 0o777)),
    "rmdir": ("REMOTE", _sends("rmdir", "r", "rmall")),
    "getdir": ("REMOTE", _getdir),
    "link": ("OLD NEW", _sends("link", "s", "symlink")),
    "readlink": ("REMOTE", _prints("readlink", chirp.MAX_LINE_BYTES)),
    "stat": ("REMOTE", _describes("stat", list(chirp.STAT_FIELDS))),
    "lstat": ("REMOTE", _describes("lstat", list(chirp.STAT_FIELDS))),
    "statfs": ("REMOTE", _describes("statfs", list(chirp.STATFS_FIELDS))),
    "access": ("REMOTE rwxf", _access),
    "chmod": (
        "REMOTE OCTAL",
        lambda proxy, path, mode: proxy.request("chmod", path, _number(mode, 8)),
    ),
    "chown": ("REMOTE UID GID", _sends("chown")),
    "lchown": ("REMOTE UID GID", _sends("lchown")),
    "truncate": ("REMOTE LENGTH", _sends("truncate")),
    "utime": ("REMOTE ACCESSED MODIFIED", _sends("utime")),
    "whoami": ("", _prints("whoami", chirp.MAX_LINE_BYTES)),
    "whoareyou": ("HOST", _prints("whoareyou", chirp.MAX_LINE_BYTES)),
}
COMMAND = Command(
    "condor_chirp VERB [OPTION...] WORD...",
    "From inside a job with want_io_proxy, use its ad, its log and the submit host's files.\n"
    "LOCAL may be - for standard input or output.\n\nVerbs:\n"
    + "\n".join(f"  {verb} {takes}".rstrip() for verb, (takes, _) in VERBS.items()),
    (
        Option(
            "mode",
            "LETTERS",
            "For put: w (write), a (append), t (truncate), c (create), x (must be new).",
        ),
        Option("perm", "OCTAL", "For put: give a new file these permissions."),
        Option("offset", "N", "For read and write: start at byte N."),
        Option(
            "stride", "LENGTH SKIP", "For read and write: use LENGTH bytes of every SKIP bytes."
        ),
        Option("r", "", "For rmdir: remove the directory's contents too."),
        Option("l", "", "For getdir: print each file's status too."),
        Option("s", "", "For link: make a symbolic link."),
    ),
)


def main(argv: list[str]) -> int:
    # Text and expressions may start with a dash.
    literal = bool(argv) and (argv[0] == "ulog" or "job_attr" in argv[0])
    arguments = COMMAND.parse(argv[:1] if literal else argv or ["-help"])
    verb, *words = argv if literal else arguments.words or [""]
    if verb not in VERBS:
        guess = did_you_mean(verb, list(VERBS))
        fix = f"did you mean {guess}?" if guess else "-help lists the verbs"
        raise KunturError(f"there is no verb {verb!r}", fix)
    takes, action = VERBS[verb]
    if not len(takes.split()) - takes.count("[") <= len(words) <= len(takes.split()):
        raise KunturError(
            f"{verb} takes {takes or 'nothing'}", "put quotes around words with spaces"
        )
    action(Proxy(arguments, " ".join([verb, *words])), *words)
    return 0
