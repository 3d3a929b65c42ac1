"""kuntur doctor: runs the checks of the `doctor` package, and prints their results."""

from collections.abc import Iterator

from kuntur import config
from kuntur.cli.arguments.connect import POOL, connect
from kuntur.cli.arguments.options import Arguments, Command, Option, printed_json
from kuntur.cli.render import outcomes
from kuntur.cli.render.tables import printable
from kuntur.config import validation
from kuntur.doctor.checks import CHECKS, POOL_WIDE, run_checks
from kuntur.doctor.context import CheckContext
from kuntur.doctor.grouping import Group, grouped
from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.model.fleet import Finding, Surveyed

DOCTOR = Command(
    "kuntur doctor [-all | -local] [-json] [-pool HOST]",
    "Check this host and its pool for problems, and say how to fix each one.\n"
    "The exit status is 1 if there is an error. A warning leaves it at 0.",
    [
        Option("all", "", "Ask every host of the pool, and group equal findings."),
        Option("local", "", "Leave out the checks whose result is the same on every host."),
        outcomes.TIMEOUT,
        Option(
            "json", "", "Print a list of objects with check, level, text, fix and, for -all, hosts."
        ),
        POOL,
    ],
)


def main(argv: list[str]) -> int:
    arguments = DOCTOR.parse(argv)
    if arguments.words:
        raise KunturError(f"{arguments.words[0]!r} was not expected", f"usage: {DOCTOR.usage}")
    context = CheckContext(_home(arguments), is_local=arguments.has("local"))
    here = (Group(one, []) for one in _findings(context))
    found, width = [], max(len(check.name) for check in CHECKS)
    for one, hosts in _everywhere(context, arguments) if arguments.has("all") else here:
        found.append({**one, "hosts": hosts} if arguments.has("all") else {**one})
        if not arguments.has("json"):
            level = one["level"].upper() if one["fix"] else one["level"]
            print(f"{level:7}  {printable(one['check']):{width}}  {printable(one['text'])}")
            for label, text in (("on", outcomes.listed(hosts)), ("fix", one["fix"])):
                if text:
                    print(f"{'':{9 + width}}  {label}: {printable(text)}")
            print(end="", flush=True)
    printed_json(arguments, found)
    return int(any(one["level"] == "error" for one in found))


def _findings(context: CheckContext) -> Iterator[Finding]:
    for name, one in run_checks(context):
        yield Finding(check=name, level=one.level, text=one.text, fix=one.fix)


def _everywhere(context: CheckContext, arguments: Arguments) -> list[Group]:
    """Ask every host. The checks of the whole pool are made here, once."""
    request = outcomes.request("doctor", arguments)
    answer: Surveyed = connect(arguments, POOL).call("survey", {**request, "all": True})
    found: list[tuple[str, Finding]] = []
    for host, outcome in answer["machines"].items():
        found += ((host, one) for one in outcome.get("findings", ()))
        if outcome["result"] != "ok":
            text, fix = outcomes.describe(outcome), outcome.get("fix", "run `kuntur doctor` there")
            is_silent = outcome["result"] in ("no_answer", "refused")
            missing = Finding(check="asked", level="warning", text=text, fix=fix)
            found.append((host, {**missing, "level": "error"} if is_silent else missing))
    whole = (one for one in _findings(context) if one["check"] in POOL_WIDE)
    return [*grouped(found), *(Group(one, []) for one in whole)]


def _home(arguments: Arguments) -> Home:
    try:
        validation.check(config.load())
    except KunturError:  # The first check reports it.
        return Home.visited(host) if (host := arguments.last("pool")) else Home.locate()
    return connect(arguments, POOL).home
