"""condor_version: prints the version and the platform."""

from kuntur.cli.arguments.options import Command, Option
from kuntur.config import version
from kuntur.errors import KunturError

COMMAND = Command(
    "condor_version [-arch] [-opsys]",
    "Print the HTCondor release whose languages Kuntur reads, Kuntur's own version,\n"
    "and the platform.",
    [
        Option("arch", "", "Print only the kind of processor."),
        Option("opsys", "", "Print only the operating system."),
    ],
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    if arguments.words:
        raise KunturError(f"{arguments.words[0]!r} was not expected", f"usage: {COMMAND.usage}")
    parts = {"arch": version.architecture, "opsys": version.system}
    lines = [part() for name, part in parts.items() if arguments.has(name)]
    print(*lines or [version.VERSION_LINE, version.platform_line()], sep="\n")
    return 0
