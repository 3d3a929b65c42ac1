"""One chirp connection: its requests, and their answers."""

import errno
import functools
import hmac
import os
import socket
from collections.abc import Callable
from typing import Any

from kuntur.agent.runner.chirp.ad import JobAd
from kuntur.agent.runner.chirp.files import Files, OpenFile, field, pieces
from kuntur.agent.runner.chirp.switches import Switches
from kuntur.host import system
from kuntur.model import chirp
from kuntur.model.parallel import MAX_NODES

Call = Callable[[int, socket.socket], None]

LOGIN_SECONDS = 10
# How a word is read: a path, text, a number, or a number that is not negative.
KINDS: dict[str, Callable[[bytes], Any]] = {
    "p": os.fsdecode,
    "t": lambda word: word.decode(errors="replace"),
    "n": int,
    "c": lambda word: int(word if word.isdigit() else ""),
}
# What the courier does alone, by the shape of the answer: a 0 and any status, or sized data.
PLAIN = {
    **dict.fromkeys(("lstat", "rmall", "rmdir", "stat", "statfs", "unlink"), "p"),
    **dict.fromkeys(("access", "chmod", "mkdir", "truncate"), "pc"),
    **dict.fromkeys(("chown", "lchown", "utime"), "pnn"),
    **dict.fromkeys(("link", "rename"), "pp"),
}
SIZED = {"getdir": "p", "getlongdir": "p", "readlink": "pc"}
BY_NUMBER = {
    "fchmod": ("chmod", "cc"),
    "fchown": ("chown", "cnn"),
    "fstat": ("stat", "c"),
    "fstatfs": ("statfs", "c"),
    "fsync": ("fsync", "c"),
    "ftruncate": ("truncate", "cc"),
}


class Session:
    """Checks the cookie of one connection, and then answers its requests."""

    def __init__(
        self,
        peer: socket.socket,
        cookie: str,
        ad: JobAd,
        files: Files,
        call: Call,
        switches: Switches,
    ) -> None:
        self._peer, self._cookie, self._ad, self._files = peer, cookie, ad, files
        self._switches = switches
        self._input = peer.makefile("rb")
        bind, user = functools.partial, system.user_name()
        self._verbs: dict[str, tuple[str, Callable[..., None]]] = {
            **{verb: (kinds, bind(self._plain, verb)) for verb, kinds in PLAIN.items()},
            **{verb: (kinds, bind(self._listing, verb)) for verb, kinds in SIZED.items()},
            **{name: (row[1], bind(self._on_open, row[0])) for name, row in BY_NUMBER.items()},
            "get_job_attr": ("t", lambda name: self._sized(ad.get(name).encode())),
            "get_job_attr_delayed": ("t", lambda name: self._sized(ad.get(name).encode())),
            "set_job_attr": ("tt", self._done(bind(ad.put, delayed=False))),
            "set_job_attr_delayed": ("tt", self._done(bind(ad.put, delayed=True))),
            "ulog": ("t", self._done(ad.note)),
            "node": ("c", bind(self._node, call)),
            "version": ("", lambda: self._answer(chirp.VERSION)),
            "whoami": ("c", lambda most: self._sized(user.encode()[:most])),
            "whoareyou": ("tc", lambda host, most: self._sized(b"UNKNOWN"[:most])),
            "symlink": ("pp", self._symlink),
            "open": ("ptc", lambda *words: self._answer(*files.open(*words))),
            "close": ("c", self._done(files.close)),
            "lseek": ("cnc", lambda *words: self._answer(files.seek(*words))),
            "getfile": ("p", self._getfile),
            "putfile": ("pcc", self._putfile),
            "read": ("cc", self._read),
            "pread": ("ccc", self._read),
            "sread": ("ccccc", self._read),
            "write": ("cc", self._write),
            "pwrite": ("ccc", self._write),
            "swrite": ("ccccc", self._write),
        }

    def serve(self) -> None:
        with self._input:
            self._peer.settimeout(LOGIN_SECONDS)
            expected = f"cookie {self._cookie}".encode()
            if not hmac.compare_digest(b" ".join(self._request()), expected):
                self._answer(chirp.NOT_AUTHENTICATED)
                return
            self._peer.settimeout(None)
            self._answer(0)
            while True:
                self._handle_request(self._request())

    def _request(self) -> list[bytes]:
        line = b""
        while not line or chirp.goes_on(line):
            line += (more := self._input.readline(chirp.MAX_LINE_BYTES - len(line)))
            if not more.endswith(b"\n"):
                if len(line) == chirp.MAX_LINE_BYTES:
                    self._answer(chirp.ERRORS[errno.E2BIG])
                raise EOFError
        return chirp.split(line)

    def _handle_request(self, words: list[bytes]) -> None:
        try:
            kinds, handle = self._verbs[words[0].decode()]
            values = [KINDS[kind](word) for kind, word in zip(kinds, words[1:], strict=True)]
        except (LookupError, ValueError):
            self._answer(chirp.ERRORS[errno.EINVAL])
            return
        try:
            self._switches.check(words[0].decode(), values)
            handle(*values)
        except OSError as error:
            self._answer(chirp.ERRORS.get(error.errno or 0, chirp.UNKNOWN))

    def _node(self, call: Call, number: int) -> None:
        """Serve `node`, Kuntur's own request. What follows it is an attach session with that
        node."""
        if number >= MAX_NODES:
            raise OSError(errno.EINVAL, "")
        self._answer(0)
        self._peer.recv(1, socket.MSG_PEEK)  # Or a frame could reach it along with the answer.
        call(number, self._peer)
        raise EOFError

    def _answer(self, number: int, data: bytes = b"") -> None:
        self._peer.sendall(b"%d\n%b" % (number, data))

    def _sized(self, data: bytes) -> None:
        self._answer(len(data), data)

    def _done(self, action: Callable[..., None]) -> Callable[..., None]:
        def handle(*values: object) -> None:
            action(*values)
            self._answer(0)

        return handle

    def _plain(self, verb: str, *values: str | int) -> None:
        self._answer(0, self._files.call(verb, *values))

    def _listing(self, verb: str, *values: str | int) -> None:
        self._sized(self._files.call(verb, *values))

    def _on_open(self, verb: str, number: int, *values: int) -> None:
        self._plain(verb, self._files.get(number).path, *values)

    def _symlink(self, target: str, path: str) -> None:
        self._answer(0, self._files.call("symlink", path, data=os.fsencode(target)))

    def _getfile(self, path: str) -> None:
        size = field(self._files.call("peek", path), "size")
        self._send(OpenFile(path, "r"), size, 0)

    def _read(self, number: int, length: int, *where: int) -> None:
        file = self._files.get(number)
        offset, stride, skip = (*(where or [file.position]), 0, 0)[:3]
        left = max(0, field(self._files.call("stat", file.path), "size") - offset)
        if stride and skip:
            whole = max(0, (left - stride) // skip + 1)
            left = whole * stride + max(0, left - whole * skip)
        elif stride:
            raise OSError(errno.EINVAL, "")
        self._send(file, min(length, left), offset, stride, skip)
        if not where:
            file.position += min(length, left)

    def _send(self, file: OpenFile, length: int, *where: int) -> None:
        self._answer(length)
        for start, size in pieces(length, *where):
            try:
                data = self._files.read(file, start, size)
            except OSError:
                data = b""
            if len(data) < size:
                raise EOFError  # The length is out, so only hanging up can tell of this.
            self._peer.sendall(data)

    def _putfile(self, path: str, mode: int, length: int) -> None:
        number, _ = self._files.open(path, "wct", mode)
        self._answer(0)
        try:
            self._receive(number, length, 0)
        finally:
            self._files.close(number)
        self._answer(length)

    def _write(self, number: int, length: int, *where: int) -> None:
        self._receive(number, length, *where)
        self._answer(length)

    def _receive(self, number: int, length: int, *where: int) -> None:
        """Write the data that follows. All is read even after a failure, or it would pass for
        requests."""
        failure = None
        for start, size in pieces(length, *(where or [0])):
            if len(data := self._input.read(size)) < size:
                raise EOFError
            try:
                if not failure:
                    file = self._files.get(number)
                    self._files.write(file, start if where else file.position, data)
                    file.position += 0 if where else size
            except OSError as error:
                failure = error
        if failure:
            raise failure
