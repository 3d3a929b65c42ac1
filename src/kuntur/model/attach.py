"""Messages between a runner and a command that attaches to its job, such as condor_tail."""

from enum import IntEnum

from msgspec import Struct


class Kind(IntEnum):
    """The kind of a frame. The command's first is REQUEST. The runner's last is EXIT or FAILURE."""

    REQUEST = 0
    INPUT = 1  # Empty at its end.
    RESIZE = 2  # Linux's struct winsize.
    OUTPUT = 3
    ERRORS = 4
    EXIT = 5  # The status, as digits.
    FAILURE = 6  # Why, in words.


class Shell(Struct, tag="Shell"):
    """A request for a shell or a command inside the job, from condor_ssh_to_job."""

    command: str  # Empty for a prompt.
    shells: list[str]  # The first that is there is used.
    terminal: str = ""  # TERM, if there is to be one.
    size: bytes = b""


class Tail(Struct, tag="Tail"):
    """A request for the end of the job's streams or files, from condor_tail."""

    output: bool
    errors: bool
    files: list[str]
    size: int
    follow: bool


AttachRequest = Shell | Tail
