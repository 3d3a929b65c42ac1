"""Finds the command that was asked for, runs it, and prints its error if it has one."""

import gc
import io
import os
import sys

from kuntur.cli.registry import COMMANDS
from kuntur.errors import KunturError, did_you_mean
from kuntur.host import system


def main() -> None:
    gc.set_threshold(100_000)  # Imports and long listings make many objects, and little garbage.
    try:
        status = _run_and_flush()
    except BrokenPipeError:
        status = 141  # As if by SIGPIPE.
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        print(f"ERROR: {_explained(error)}", file=sys.stderr)
        status = 1
    gc.freeze()  # Or Python would search all objects for cycles as it exits.
    sys.exit(status)


def _explained(error: Exception) -> KunturError:
    """Turn any exception into an error for the user. KUNTUR_DEBUG shows the traceback of a bug."""
    if isinstance(error, KunturError):
        return error
    if isinstance(error, OSError):
        return KunturError(error.strerror or str(error), where=str(error.filename or ""))
    if os.environ.get("KUNTUR_DEBUG"):
        raise error
    fix = "please report it, with what the command prints when KUNTUR_DEBUG=1 is set"
    return KunturError(f"a bug in Kuntur: {error!r}", fix)


def _run_and_flush() -> int:
    if sys.stdout is None:  # It was closed.
        sys.stdout = io.TextIOWrapper(io.FileIO(os.devnull, "w"))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # File names need not be UTF-8. They go out as the bytes that came in.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        return _run(os.path.basename(sys.argv[0]), sys.argv[1:])
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            sys.stdout = sys.stderr  # Or Python would try again, and complain, as it exits.
            raise


def _run(program: str, argv: list[str]) -> int:
    """Import and call the command that the program's name, or its first argument, selects."""
    if program.startswith("condor_"):
        name = program.removeprefix("condor_")
    elif not argv or argv[0].lstrip("-") in ("h", "help"):
        print("Usage: kuntur COMMAND [-help]\n\nCommands, most of them also condor_COMMAND:")
        print("\n".join(f"  {name:13} {about}" for name, (_, about) in COMMANDS.items()))
        return 0
    else:
        name, *argv = argv
        name = name.lstrip("-")
    if name not in COMMANDS:
        guess = did_you_mean(name, list(COMMANDS))
        fix = f"did you mean {guess}?" if guess else "`kuntur help` lists the commands"
        raise KunturError(f"there is no command {name}", fix)
    system.require(name, f"kuntur {name}")
    module, function = COMMANDS[name][0].split(":")
    status: int = getattr(
        __import__(f"kuntur.cli.commands.{module}", fromlist=[function]), function
    )(argv)
    return status
