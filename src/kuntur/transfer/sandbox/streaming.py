"""Implements stream_input, stream_output and stream_error, through the courier.

The job writes to a file in scratch as always, so a slow or absent courier never holds it up.
"""

import contextlib
import errno
import os
import threading

from kuntur.host.home import Home
from kuntur.model.codes import Hold
from kuntur.transfer.client.courier_client import Cancellation, Client
from kuntur.transfer.files.disk import CHUNK_BYTES
from kuntur.transfer.protocol.messages import FileCall, TransferError

LOOK_SECONDS = 0.2


class _Channel:
    """One file on the submit side, at `target`."""

    def __init__(self, home: Home, target: str) -> None:
        self.position = 0
        self.stop = Cancellation()
        self._target = target
        self._client = Client(home, self.stop)

    def _call(self, verb: str, *numbers: int, data: bytes = b"") -> bytes:
        answer = self._client.call(FileCall("/", verb, [self._target], [*numbers], data))
        if answer.error:
            raise OSError(answer.error, os.strerror(answer.error))
        return answer.data


class LiveOutput(_Channel):
    """Copies a growing file in the scratch directory to the submit host, in a thread."""

    def __init__(self, home: Home, target: str, source: str) -> None:
        super().__init__(home, target)
        self._source = source
        self._job_ended = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._is_complete = False

    def start(self) -> None:
        try:
            self._call("stream_cut", 0)
        except OSError as error:
            if error.errno != errno.ESPIPE:  # A pipe or a device gets it all at the end.
                raise
        else:
            self._thread.start()

    def finish(self) -> bool:
        """Send the rest, and return whether all of it has arrived. If not, the file must be
        delivered like any other output."""
        self._job_ended.set()
        if self._thread.is_alive():
            self._thread.join()
        return self._is_complete

    def _follow(self) -> None:
        with contextlib.suppress(TransferError):
            while not self._job_ended.wait(LOOK_SECONDS) and not self.stop.asked.is_set():
                with contextlib.suppress(OSError):  # A full disk may have space later.
                    self._send_new()
            with contextlib.suppress(OSError):
                self._send_new()
                self._call("stream_cut", self.position)
                self._is_complete = True

    def _send_new(self) -> None:
        with open(self._source, "rb", buffering=0) as file:
            if os.fstat(file.fileno()).st_size < self.position:  # The job opened it again.
                self._call("stream_cut", 0)
                self.position = 0
            file.seek(self.position)
            while data := file.read(CHUNK_BYTES):
                self.position = file.seek(int(self._call("stream_write", self.position, data=data)))


class LiveInput(_Channel):
    """Feeds a file on the submit host to the job through a pipe. `fault` is set if the job saw the
    end of its input too early."""

    fault: TransferError | None = None

    def start(self) -> int:
        """Start the thread, and return the descriptor that the job reads."""
        first = self._call("read", CHUNK_BYTES, 0)
        reader, writer = os.pipe()
        threading.Thread(target=self._feed, args=(first, writer), daemon=True).start()
        return reader

    def _feed(self, data: bytes, writer: int) -> None:
        with contextlib.suppress(BrokenPipeError), open(writer, "wb") as pipe:
            while data:
                pipe.write(data)
                pipe.flush()
                self.position += len(data)
                data = self._next()

    def _next(self) -> bytes:
        try:
            return self._call("read", CHUNK_BYTES, self.position)
        except (OSError, TransferError) as error:
            what = f"The standard input {self._target} broke off after {self.position} bytes"
            self.fault = TransferError.of(Hold.TRANSFER_INPUT_ERROR, what, error)
            return b""
