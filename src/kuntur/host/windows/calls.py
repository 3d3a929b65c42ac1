"""What all calls to Windows share."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator

import pywintypes

kernel = ctypes.WinDLL("kernel32", use_last_error=True)  # For the few calls that pywin32 lacks.


@contextlib.contextmanager
def as_os_error() -> Iterator[None]:
    """Turn pywin32's error, which no caller outside this package knows, into an OSError."""
    try:
        yield
    except pywintypes.error as error:
        why = f"{error.funcname}: {error.strerror.rstrip('.')}"
        raise OSError(0, why, None, error.winerror) from None


def python(module: str, *words: str) -> tuple[list[str], dict[str, str]]:
    """A command that runs `module`, and variables to add for it. A virtual environment's
    python.exe only starts the real one, whose process would then not be the one we know."""
    real: str = getattr(sys, "_base_executable", sys.executable)
    is_virtual = os.path.normcase(real) != os.path.normcase(sys.executable)
    command = [real, "-P", "-X", "utf8", "-m", module, *words]
    return command, {"__PYVENV_LAUNCHER__": sys.executable} if is_virtual else {}
