"""The last lines of a job's standard error, for the reason of a hold."""

import os
import threading

from kuntur.transfer.files import disk

TAIL_BYTES = 600
TAIL_LINES = 3
DRAIN_SECONDS = 1  # A process that escaped the job may keep the pipe open.


class Sink:
    """A replacement for /dev/null that remembers its last bytes, and uses no disk."""

    def __init__(self) -> None:
        self._tail = b""
        source, self.descriptor = os.pipe()
        self._reader = threading.Thread(target=self._drain, args=(source,), daemon=True)
        self._reader.start()

    def last_lines(self) -> str:
        self._reader.join(DRAIN_SECONDS)
        return _on_one_line(self._tail)

    def _drain(self, source: int) -> None:
        with open(source, "rb", buffering=0) as pipe:
            while chunk := pipe.read(1 << 16):
                self._tail = (self._tail + chunk[-TAIL_BYTES:])[-TAIL_BYTES:]


def last_lines(path: str) -> str:
    try:
        with disk.open_without_waiting(path) as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
            return _on_one_line(file.read(TAIL_BYTES))
    except OSError:
        return ""


def _on_one_line(tail: bytes) -> str:
    lines = map(str.strip, tail.decode(errors="replace").splitlines())
    return " | ".join([line for line in lines if line][-TAIL_LINES:])
