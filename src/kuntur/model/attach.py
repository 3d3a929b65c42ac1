"""What a user's command and a runner say when the user looks inside a running job."""

from enum import IntEnum

from msgspec import Struct


class Kind(IntEnum):
    """Of a frame. The command's first is a wish, and the runner's last an exit or a failure."""

    WISH = 0
    INPUT = 1  # Empty at its end.
    RESIZE = 2  # Linux's struct winsize.
    OUTPUT = 3
    ERRORS = 4
    EXIT = 5  # The status, as digits.
    FAILURE = 6  # Why, in words.


class Shell(Struct, tag="Shell"):
    command: str  # Empty for a prompt.
    shells: list[str]  # The first that is there is used.
    terminal: str = ""  # TERM, if there is to be one.
    size: bytes = b""


class Tail(Struct, tag="Tail"):
    output: bool
    errors: bool
    files: list[str]
    size: int
    follow: bool


Wish = Shell | Tail
