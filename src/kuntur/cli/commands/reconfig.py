"""condor_reconfig: makes this host, or the named ones, read their settings again."""

from kuntur import config
from kuntur.cli.arguments.connect import POOL, connect
from kuntur.cli.arguments.options import JSON, Arguments, Command, Option, printed_json, warn
from kuntur.cli.arguments.selection import CONSTRAINT, constraints
from kuntur.cli.commands import daemons
from kuntur.cli.render import outcomes
from kuntur.cli.render.output import not_implemented
from kuntur.cli.render.tables import printable
from kuntur.client.pool import Pool
from kuntur.config import validation
from kuntur.errors import KunturError
from kuntur.host import head_settings, membership, processes, system
from kuntur.launch import lifecycle
from kuntur.launch.validation import check_queue_rules, check_settings, lockout_warnings
from kuntur.model.fleet import Survey, Surveyed

DAEMONS = ("master", "startd", "schedd", "collector", "negotiator")
RECONFIG = Command(
    "condor_reconfig [MACHINE]... [-all | -name MACHINE | -constraint EXPR]",
    "Make hosts read their configuration again. Where it has an error, nothing changes.\n"
    "With no machine, this affects this host, and the manager unless this host is a worker.\n"
    "Named machines also get the head's settings. The exit status is 0 if all have applied them.",
    [
        Option("all", "", "Select every host of the pool.", aliases=("a",)),
        Option("name", "MACHINE", "Select this machine."),
        CONSTRAINT,
        outcomes.TIMEOUT,
        JSON,
        POOL,
        Option("full", "", "This changes nothing: all settings are always read."),
        *(Option(name, "", "This changes nothing: it is for all daemons.") for name in DAEMONS),
        *not_implemented("addr daemon subsystem debug"),
    ],
)


def main(argv: list[str]) -> int:
    arguments = RECONFIG.parse(argv)
    pool, request = connect(arguments, POOL), outcomes.request("reconfig", arguments)
    if names := arguments.words + arguments.all("name"):
        request["names"] = names
    if arguments.has("all"):
        request["all"] = True
    if constraint := " && ".join(f"({one})" for one in constraints(arguments)):
        request["constraint"] = constraint
    if names or constraint or arguments.has("all") or arguments.has("json"):
        return _machines(pool, request, arguments)
    _this_host(pool)
    return 0


def _machines(pool: Pool, request: Survey, arguments: Arguments) -> int:
    if not membership.load(pool.home):
        lifecycle.up(pool.home)  # The agent of a pool that is starting may not be connected yet.
    answer: Surveyed = pool.call("survey", request)
    if not (machines := answer["machines"]):
        raise KunturError("no machine matches, so nothing was done", "check the constraint")
    said: dict[str, list[str]] = {warning: [] for warning in answer["warnings"]}
    for name, outcome in machines.items():
        for warning in outcome.get("warnings", ()):
            said.setdefault(warning, []).append(name)
    for warning, names in said.items():
        warn(printable(f"on {outcomes.listed(names)}: {warning}" if names else warning))
    if not printed_json(arguments, [{"machine": name, **one} for name, one in machines.items()]):
        width = max(map(len, machines))
        for name, outcome in machines.items():
            fix = (
                f"\n{'':{width}}    fix: {printable(outcome['fix'])}" if outcome.get("fix") else ""
            )
            print(f"{name:{width}}  {printable(outcomes.describe(outcome))}{fix}")
    return int(any(outcome["result"] != "ok" for outcome in machines.values()))


def _this_host(pool: Pool) -> None:
    own, settings = membership.load(pool.home), head_settings.merged(pool.home, config.load())
    is_users = own and (own.role == "user" or (pool.home.is_shared and not system.is_root()))
    has_agent = not is_users or (own and own.role == "worker")
    if has_agent:
        check_settings(pool.home, settings)
    daemons.check_machine(pool.home, settings)
    if own and own.role == "worker":
        warnings = validation.warnings(settings)
    else:
        warnings = pool.call("reconfig", {})["warnings"] + lockout_warnings(pool.home, settings)
        check_queue_rules(pool.home, settings)
    if has_agent:
        warnings += daemons.config_file_warnings(pool.home)
        lifecycle.signal_daemon(pool.home, "agent", processes.HANG_UP)
    for warning in warnings:
        warn(warning)
    print('Sent "Reconfig" command to the pool')
