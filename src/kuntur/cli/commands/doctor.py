"""kuntur doctor: runs the checks of the `doctor` package, and prints their results."""

from kuntur import config
from kuntur.cli.arguments.connect import POOL, connect
from kuntur.cli.arguments.options import Arguments, Command, Option, printed_json
from kuntur.cli.render.tables import printable
from kuntur.config import validation
from kuntur.doctor.checks import CHECKS, run_checks
from kuntur.doctor.context import CheckContext
from kuntur.errors import KunturError
from kuntur.host.home import Home

DOCTOR = Command(
    "kuntur doctor [-json] [-pool HOST]",
    "Check this host and its pool for problems, and say how to fix each one.\n"
    "The exit status is 1 if there is an error. A warning leaves it at 0.",
    [Option("json", "", "Print a list of objects with check, level, text and fix."), POOL],
)


def main(argv: list[str]) -> int:
    arguments = DOCTOR.parse(argv)
    if arguments.words:
        raise KunturError(f"{arguments.words[0]!r} was not expected", f"usage: {DOCTOR.usage}")
    found, width = [], max(len(check.name) for check in CHECKS)
    for name, one in run_checks(CheckContext(_home(arguments))):
        found.append({"check": name, **one._asdict()})
        if not arguments.has("json"):
            level = one.level.upper() if one.fix else one.level
            fix = f"\n{'':{9 + width}}  fix: {printable(one.fix)}" if one.fix else ""
            print(f"{level:7}  {name:{width}}  {printable(one.text)}{fix}", flush=True)
    printed_json(arguments, found)
    return int(any(one["level"] == "error" for one in found))


def _home(arguments: Arguments) -> Home:
    try:
        validation.check(config.load())
    except KunturError:  # The first check reports it.
        return Home.visited(host) if (host := arguments.last("pool")) else Home.locate()
    return connect(arguments, POOL).home
