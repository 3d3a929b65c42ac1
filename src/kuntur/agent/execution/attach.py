"""The owner's visits to a running job, for a shell in it or the end of a file."""

import contextlib
import os
import threading
from collections.abc import Callable
from typing import NamedTuple

from msgspec import DecodeError, msgpack

from kuntur.host import system
from kuntur.host.cgroups import Group
from kuntur.host.home import Home
from kuntur.host.process_tree import ProcessTree
from kuntur.host.spawn import Launch, signal_number
from kuntur.model.attach import Kind, Shell, Tail, Wish
from kuntur.net.line import CHUNK_BYTES, Line
from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.files import disk
from kuntur.transfer.protocol.messages import TransferError

LOOK_SECONDS = 0.1
MEET_SECONDS = 20
UNVISITED_SECONDS = 180  # After which an interactive job ends.
# An interactive job's program, which only keeps the place until it is told to leave.
PLACEHOLDER = ["/bin/sh", "-c", "trap 'exit 0' USR1; while :; do sleep 86400 & wait; done"]
OWN_SHELL = {"Cmd": '"/bin/sh"', "TransferExecutable": "false", "DockerOverrideEntrypoint": "true"}


class Inside(NamedTuple):
    family: ProcessTree
    group: Group | None
    launch: Callable[[list[str], str], Launch]  # For a command and its TERM, in the job's place.
    folder: str
    output: str
    errors: str


class AttachSessions:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._inside: Inside | None = None
        self._over = ""  # Why nobody may visit any more.
        self._shells: set[Line] = set()
        self._timer: threading.Timer | None = None

    def open(self, inside: Inside, *, is_interactive: bool) -> None:
        self._inside = inside
        if is_interactive:
            self._timer = threading.Timer(UNVISITED_SECONDS, self._end_if_empty)
            self._timer.daemon = True
            self._timer.start()

    def close(self, why: str = "the job has ended") -> None:
        self._over = why
        if self._timer:
            self._timer.cancel()

    def _end_if_empty(self) -> None:
        if self._timer and self._inside and not self._shells:
            self._inside.family.signal_leader(signal_number("USR1"))

    def receive(self, key: str) -> None:
        """In a thread of its own, for as long as the visit lasts."""
        client = Client(self._home, Cancellation(), MEET_SECONDS)
        with contextlib.suppress(TransferError, DecodeError), client.meet(key) as connection:
            line = Line(connection)
            try:
                self._serve(line)
            except OSError as error:
                why = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
                line.send(Kind.FAILURE, str(why).encode(errors="replace"))
            line.finish()

    def _serve(self, line: Line) -> None:
        first = None
        while line.is_open and not self._over and not (first and self._inside):
            line.wait([], [], LOOK_SECONDS, listen=not first)
            first = first or next(line.frames(), None)
        if self._over or not (first and self._inside):
            raise OSError(0, self._over or "the job has ended")
        wish: Wish = msgpack.decode(first[1], type=Wish)
        if isinstance(wish, Shell):
            self._shell(line, wish, self._inside)
        else:
            self._tail(line, wish, self._inside)

    def _shell(self, line: Line, wish: Shell, inside: Inside) -> None:
        if system.lacks("shells"):
            raise OSError(0, f"its machine has {system.NAME}, for which shells are not implemented")
        from kuntur.agent.execution.shell import serve_shell

        self._shells.add(line)
        try:
            serve_shell(line, wish, inside.launch, inside.family, inside.group)
        finally:
            self._shells.remove(line)
            self._end_if_empty()

    def _tail(self, line: Line, wish: Tail, inside: Inside) -> None:
        streams = {"output": (wish.output, inside.output), "error": (wish.errors, inside.errors)}
        named = [(Kind.OUTPUT, os.path.join(inside.folder, name)) for name in wish.files]
        for kind, (name, (wanted, path)) in zip(
            (Kind.OUTPUT, Kind.ERRORS), streams.items(), strict=True
        ):
            if wanted and path == os.devnull:
                raise OSError(0, f"its standard {name} is not kept; set `{name} =` at submit")
            named += [(kind, path)] * wanted
        with contextlib.ExitStack() as stack:
            files = [(kind, stack.enter_context(disk.open_without_waiting(p))) for kind, p in named]
            left = {file: min(wish.size, file.seek(0, os.SEEK_END)) for _, file in files}
            for file, size in left.items():
                file.seek(-size, os.SEEK_END)
            while line.is_open:
                is_last, sent = self._over or not wish.follow, False
                for kind, file in files if line.has_room else ():
                    if os.fstat(file.fileno()).st_size < file.tell():  # The job began it anew.
                        file.seek(0)
                    if data := file.read(
                        CHUNK_BYTES if wish.follow else min(left[file], CHUNK_BYTES)
                    ):
                        line.send(kind, data)
                        left[file], sent = left[file] - len(data), True
                if is_last and not sent and line.has_room:
                    break
                line.wait([], [], 0 if sent else LOOK_SECONDS)
        line.send(Kind.EXIT, b"0")
