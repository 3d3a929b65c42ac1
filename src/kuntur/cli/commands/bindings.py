"""kuntur bindings: makes `import htcondor2` and the like load Kuntur's modules, not HTCondor's."""

import sysconfig
from pathlib import Path

from kuntur.cli.arguments.options import Command
from kuntur.compat import MODULES
from kuntur.errors import KunturError

COMMAND = Command(
    "kuntur bindings on | off | path",
    "After `on`, `import htcondor2` loads Kuntur's module in this Python environment, as do\n"
    "classad2, htcondor and classad. No file of HTCondor's changes, and `off` undoes it.\n"
    "To switch only one program, put the directory that `path` prints in PYTHONPATH.",
    [],
)
# Python runs this line of a .pth file as it starts. Only a path put first can come before
# HTCondor's package, and one that is gone, with Kuntur, does no harm.
LINE = f"import sys; sys.path.insert(0, {MODULES!a})\n"


def main(argv: list[str]) -> int:
    switch = Path(sysconfig.get_path("purelib"), "kuntur-bindings.pth")
    try:
        match COMMAND.parse(argv).words:
            case ["path"]:
                print(MODULES)
            case ["on"]:
                switch.write_text(LINE)
                print(f"Programs in {switch.parent} now get Kuntur's htcondor2 and classad2.")
            case ["off"]:
                switch.unlink(missing_ok=True)
                print(f"Programs in {switch.parent} do not get Kuntur's htcondor2 and classad2.")
            case _:
                raise KunturError("say on, off or path", f"usage: {COMMAND.usage}")
    except OSError as error:
        fix = "use a virtual environment of your own, or set PYTHONPATH=$(kuntur bindings path)"
        raise KunturError(f"cannot change {switch}: {error.strerror}", fix) from None
    return 0
