"""The shell of condor_ssh_to_job, with the job's account, directory, environment and limits."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable

from kuntur.host import spawn, terminals
from kuntur.host.cgroups import Group
from kuntur.host.process_tree import ProcessTree
from kuntur.host.program import Process
from kuntur.model.attach import Kind, Shell
from kuntur.net.frame_channel import CHUNK_BYTES, FrameChannel

POLL_SECONDS = 0.1
HANG_UP_SECONDS = 2
# Chosen from inside, since a container has shells of its own. $0 is the command, if any.
CHOOSE = 'for s; do command -v "$s" >/dev/null && exec "$s" ${0:+-c "$0"}; done; exit 127'


def serve_shell(
    line: FrameChannel,
    request: Shell,
    launch: Callable[[list[str], str], spawn.Launch],
    tree: ProcessTree,
    group: Group | None,
) -> None:
    """Run a shell inside the job, relay its streams over `line`, and send its exit status."""
    command = launch(
        ["/bin/sh", "-c", CHOOSE, request.command, *request.shells, "sh"], request.terminal
    )
    with contextlib.ExitStack() as stack:
        ends = terminals.Terminal(request.size) if request.terminal else terminals.Pipes()
        stack.callback(ends.close)
        command.argv = ends.attached(command.argv)
        shell = spawn.spawn(command, ends.theirs, group)
        stack.callback(_hang_up, shell, ends)
        tree.attached_shells.append(shell)
        _relay(line, shell, ends, tree)
    if tree.leader.returncode is not None and shell.returncode:
        raise OSError(0, "the job has ended, and with it the shell")
    status = shell.wait()
    line.send(Kind.EXIT, b"%d" % (status if status >= 0 else 128 - status))


def _relay(line: FrameChannel, shell: Process, ends: terminals.Ends, tree: ProcessTree) -> None:
    """Copy input and output until the shell has ended and all is read, or the user has gone."""
    kinds = dict(zip(ends.outputs, (Kind.OUTPUT, Kind.ERRORS), strict=False))
    typed, input_ended = bytearray(), False
    while line.is_open:
        for kind, data in line.frames():
            if kind == Kind.RESIZE:
                ends.resize(data)
            else:
                typed += data
                input_ended = not data
        if input_ended and not typed:
            ends.end_input()
            input_ended = False
        has_ended = shell.poll() is not None or tree.leader.returncode is not None
        reads, can_send = list(kinds) * line.can_send, line.can_send
        line.wait(
            reads, [ends.input] * bool(typed), POLL_SECONDS * (not has_ended), listen=not typed
        )
        del typed[: ends.write(typed)]
        written = [(kinds[one], data) for one in reads if (data := ends.read(one, CHUNK_BYTES))]
        for kind, data in written:
            line.send(kind, data)
        if has_ended and can_send and not written:
            return
        if has_ended and not can_send:
            line.wait([], [], POLL_SECONDS, listen=False)


def _hang_up(shell: Process, ends: terminals.Ends) -> None:
    ends.close()
    for number in (signal.SIGHUP, signal.SIGKILL):
        if shell.poll() is None:
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(shell.pid, number)
                shell.wait(HANG_UP_SECONDS)
    shell.wait()
