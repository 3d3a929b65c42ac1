"""condor_ssh_to_job and condor_tail, and the second half of condor_submit -interactive."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator
from typing import cast

from msgspec import msgpack

from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Command, Option
from kuntur.cli.render.output import not_implemented
from kuntur.cli.render.tables import printable
from kuntur.client.couriers import courier_of
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.host.backoff import backoff
from kuntur.model import api
from kuntur.model.attach import AttachRequest, Kind, Shell, Tail
from kuntur.model.codes import Status
from kuntur.net.frame_channel import CHUNK_BYTES, FrameChannel

TAIL_BYTES = 1024
FIRST_POLL_SECONDS = 0.05
LONGEST_POLL_SECONDS = 2
RESIZE_POLL_SECONDS = 0.2
AUTO_RETRY = Option("auto-retry", "", "Wait for the job to start.")

SSH = Command(
    "condor_ssh_to_job [options] JOB [COMMAND...]",
    "Open a shell, or run a command, in one of your running jobs: with its account, directory,\n"
    "environment and limits. It needs no sshd. The exit status is the shell's.",
    [
        AUTO_RETRY,
        Option("remove-on-interrupt", "", "Remove the job if you press Ctrl-C while you wait."),
        Option(
            "shells", "SHELL,...", "Try these shells. The default is $SHELL, then bash, then sh."
        ),
        Option("t", "", "Use a terminal even when a COMMAND is given."),
        *POOL_OPTIONS,
        *not_implemented("ssh keygen-options X"),
    ],
)
TAIL = Command(
    "condor_tail [options] JOB [FILE...]",
    "Print the end of a running job's standard output, or of files in its directory.",
    [
        Option("follow", "", "Keep printing new output until the job ends.", aliases=("f",)),
        Option("maxbytes", "N", f"Start with the last N bytes. The default is {TAIL_BYTES}."),
        Option("stderr", "", "Print its standard error too."),
        Option("no-stdout", "", "Leave out its standard output."),
        AUTO_RETRY,
        *POOL_OPTIONS,
    ],
)


def ssh(argv: list[str]) -> int:
    arguments = SSH.parse(argv, options_first=True)
    if not arguments.words:
        raise KunturError("no job is named", f"usage: {SSH.usage}")
    pool, job, command = connect(arguments), arguments.words[0], " ".join(arguments.words[1:])
    with _removing(pool, job, when=arguments.has("remove-on-interrupt")):
        found = _find_running(pool, job, wait=arguments.has("auto-retry"))
    shells = (arguments.last("shells") or "").split(",")
    return _shell(pool, found, command, shells, terminal=arguments.has("t") or not command)


def tail(argv: list[str]) -> int:
    arguments = TAIL.parse(argv)
    size = arguments.integer("maxbytes")
    if not arguments.words or not 0 <= (size or 0) < 1 << 62:
        cause = "-maxbytes is out of range" if arguments.words else "no job is named"
        raise KunturError(cause, f"usage: {TAIL.usage}")
    job, *words = arguments.words
    files = [name for word in words for name in word.split(",") if name]
    output, errors = not (files or arguments.has("no-stdout")), arguments.has("stderr")
    request = Tail(
        output, errors, files, TAIL_BYTES if size is None else size, arguments.has("follow")
    )
    pool = connect(arguments)
    return _attach(pool, _find_running(pool, job, wait=arguments.has("auto-retry")), request)


def interact(pool: Pool, job: str) -> int:
    """Open a shell in an interactive job once it starts, and return the shell's exit status.

    The job ends with the shell. This returns once the job's outputs are back.
    """
    print("Waiting for the job to start. Ctrl-C removes it.", file=sys.stderr)
    with _removing(pool, job, when=True):
        found = _find_running(pool, job, wait=True)
    status = _shell(pool, found, "", [], terminal=True)
    query = api.Query(source="queue", select={"ids": [job]}, columns=["JobStatus", "HoldReason"])
    for _ in _polls():
        if not (rows := list(pool.rows(query))) or rows[0][0] != Status.RUNNING:
            break
    if rows and rows[0][0] == Status.HELD:
        raise KunturError(f"job {job} is held: {rows[0][1]}", f"see `kuntur why {job}`")
    if rows and rows[0][0] == Status.IDLE:  # It was evicted, and would only wait for nobody.
        pool.act(api.Act(action="remove", select={"ids": [job]}))
    return status


@contextlib.contextmanager
def _removing(pool: Pool, job: str, *, when: bool) -> Iterator[None]:
    """Remove the job if Ctrl-C interrupts the block and `when` is true."""
    try:
        yield
    except KeyboardInterrupt:
        if when:
            pool.act(api.Act(action="remove", select={"ids": [job]}))
        raise


def _polls() -> Iterator[None]:
    """Yield without end, with a growing pause in between."""
    for pause in backoff(FIRST_POLL_SECONDS, 1.2, LONGEST_POLL_SECONDS):
        yield
        time.sleep(pause)


def _find_running(pool: Pool, job: str, *, wait: bool) -> api.Visit:
    """Ask the pool how to attach to a job. With `wait`, wait until the job is running."""
    for _ in _polls():
        found = cast(api.Visit, pool.call("visit", api.Named(name=job)))
        if found["key"] or not wait:
            break
    if not found["key"]:
        fix = f"add -auto-retry to wait for it, or ask `kuntur why {job}`"
        raise KunturError(f"job {found['job']} is not running: it is idle", fix)
    return found


def _shell(pool: Pool, found: api.Visit, command: str, shells: list[str], *, terminal: bool) -> int:
    request = Shell(command, list(filter(None, [*shells, os.environ.get("SHELL"), "bash"])))
    if not (terminal and os.isatty(0)):
        return _attach(pool, found, request)
    request.terminal, request.size = os.environ.get("TERM") or "dumb", _terminal_size()
    if not command:
        print(f"This is job {found['job']}, on {printable(found['slot'])}.", file=sys.stderr)
    return _attach(pool, found, request)


def _attach(pool: Pool, found: api.Visit, request: AttachRequest) -> int:
    """Connect to the job through the user's courier, and return the session's exit status."""
    sys.stdout.flush()
    courier = courier_of(pool, api.Where(host=found["host"]))
    with courier.meet(found["key"]) as connection, contextlib.ExitStack() as stack:
        line = FrameChannel(connection)
        line.send(Kind.REQUEST, msgpack.encode(request))
        if isinstance(request, Shell) and request.terminal:
            from kuntur.host.terminals import raw

            stack.enter_context(raw(0))
            signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that it is set back.
        kind, last = relay(line, request)
    if kind == Kind.EXIT:
        return int(last)
    raise KunturError(f"job {found['job']}: {printable(last.decode(errors='replace'))}")


def relay(line: FrameChannel, request: AttachRequest, *, reads: bool = True) -> tuple[int, bytes]:
    """Copy input and output between this process and the job, and return the last frame."""
    reading, size = (
        reads and isinstance(request, Shell),
        request.size if isinstance(request, Shell) else b"",
    )
    while True:
        for kind, data in line.frames():
            if kind not in (Kind.OUTPUT, Kind.ERRORS):
                return kind, data
            stream = (sys.stdout if kind == Kind.OUTPUT else sys.stderr).buffer
            stream.write(data)
            stream.flush()
        if not line.is_open:
            return Kind.FAILURE, b"the connection to its machine broke; connect again"
        if line.wait([0] * (reading and line.can_send), [], RESIZE_POLL_SECONDS if size else None):
            line.send(Kind.INPUT, data := _read_input())
            reading = bool(data)
        if size and size != (size := _terminal_size()):
            line.send(Kind.RESIZE, size)


def _terminal_size() -> bytes:
    from kuntur.host.terminals import size_of  # Not every system that has condor_tail has this.

    return size_of(0)


def _read_input() -> bytes:
    try:
        return os.read(0, CHUNK_BYTES)
    except OSError:
        return b""
