"""A process that runs QEMU for vm_checkpoint: on SIGTERM it saves the guest's memory in a file,
and a guest that finds the file goes on from it. The arguments are that file and QEMU's command."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from typing import Any

POLL_SECONDS = 0.05
BYTES_PER_SECOND = 1 << 40  # QEMU would otherwise limit the rate, as for a network.


class Monitor:
    """A client of QEMU's machine protocol (QMP). A call raises ConnectionError if QEMU is gone."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._lines = connection.makefile("rb")

    def call(self, command: str, arguments: dict[str, object] | None = None) -> Any:
        request = {"execute": command, "arguments": arguments or {}}
        self._connection.sendall(json.dumps(request).encode())
        for answer in map(json.loads, self._lines):
            if "error" in answer:
                raise ConnectionError(answer["error"]["desc"])
            if "return" in answer:
                return answer["return"]
        raise ConnectionError("QEMU has ended")

    def resume(self, file: str) -> None:
        while self.call("query-status")["status"] == "inmigrate":
            time.sleep(POLL_SECONDS)
        os.unlink(file)  # The disks will soon no longer match it.
        self.call("cont")

    def save(self, file: str) -> None:
        self.call("stop")
        self.call("migrate-set-parameters", {"max-bandwidth": BYTES_PER_SECOND})
        self.call("migrate", {"uri": f"exec:cat >.kuntur_{file}"})
        while (status := self.call("query-migrate")["status"]) not in ("completed", "failed"):
            time.sleep(POLL_SECONDS)
        if status == "completed":
            os.rename(f".kuntur_{file}", file)


def main(file: str, *argv: str) -> int:
    awaited = {signal.SIGTERM, signal.SIGCHLD}
    ours, theirs = socket.socketpair()
    more = ["-chardev", f"socket,id=qmp,fd={theirs.fileno()}", "-mon", "qmp,mode=control"]
    if resumes := os.path.exists(file):
        more += ["-incoming", f"exec:cat {file}"]
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    with theirs:
        qemu = subprocess.Popen(
            [*argv, *more],
            pass_fds=[theirs.fileno()],
            preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, awaited),
        )
    monitor = Monitor(ours)
    try:
        monitor.call("qmp_capabilities")
        if resumes:
            monitor.resume(file)
        while qemu.poll() is None:
            if signal.sigwait(awaited) == signal.SIGTERM:
                monitor.save(file)
                monitor.call("quit")
                break
        return qemu.wait()
    except ConnectionError as error:
        with contextlib.suppress(subprocess.TimeoutExpired):
            return qemu.wait(1)
        print(f"cannot save or resume the guest: {error}", file=sys.stderr)
    qemu.terminate()
    return qemu.wait()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
