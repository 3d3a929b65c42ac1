"""Gives a process a pseudo-terminal or three pipes as its standard streams."""

import contextlib
import fcntl
import os
import termios
import tty
from collections.abc import Iterator


class Ends:
    """Our ends of a process's streams. Its own ends stay open here too, so no read meets their
    end."""

    def __init__(self, input: int, outputs: list[int], theirs: tuple[int, int, int]) -> None:
        self.input, self.outputs, self.theirs = input, outputs, theirs
        self._open = {input, *outputs, *theirs}
        for descriptor in (input, *outputs):
            os.set_blocking(descriptor, False)

    def attached(self, argv: list[str]) -> list[str]:
        return argv

    def resize(self, size: bytes) -> None:
        pass

    def read(self, descriptor: int, most: int) -> bytes:
        with contextlib.suppress(OSError):
            return os.read(descriptor, most)
        return b""

    def write(self, data: bytearray) -> int:
        with contextlib.suppress(OSError):
            return os.write(self.input, data) if data and self.input in self._open else 0
        return 0

    def end_input(self) -> None:
        if self.input in self._open:
            self._open.remove(self.input)
            os.close(self.input)

    def close(self) -> None:
        while self._open:
            os.close(self._open.pop())


class Pipes(Ends):
    """Three pipes, for a command without a terminal."""

    def __init__(self) -> None:
        (stdin, input), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
        super().__init__(input, [output, errors], (stdin, stdout, stderr))


class Terminal(Ends):
    """A pseudo-terminal."""

    def __init__(self, size: bytes) -> None:
        ours, theirs = os.openpty()
        super().__init__(ours, [ours], (theirs, theirs, theirs))
        self.resize(size)

    def attached(self, argv: list[str]) -> list[str]:
        """Wrap a command so that this becomes its controlling terminal. For that, the leader of a
        new session must open it by name."""
        return ["/bin/sh", "-c", 'exec "$@" <>"$0"', os.ttyname(self.theirs[0]), *argv]

    def resize(self, size: bytes) -> None:
        fcntl.ioctl(self.input, termios.TIOCSWINSZ, size.ljust(8, b"\0")[:8])

    def end_input(self) -> None:
        self.write(bytearray(b"\x04"))


def size_of(descriptor: int) -> bytes:
    with contextlib.suppress(OSError):
        return fcntl.ioctl(descriptor, termios.TIOCGWINSZ, bytes(8))
    return b""


@contextlib.contextmanager
def raw(descriptor: int) -> Iterator[None]:
    before = termios.tcgetattr(descriptor)
    try:
        tty.setraw(descriptor, termios.TCSADRAIN)
        yield
    finally:
        termios.tcsetattr(descriptor, termios.TCSADRAIN, before)
