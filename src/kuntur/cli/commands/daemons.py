"""kuntur up, down and ps."""

import sys

from kuntur import config
from kuntur.cli.arguments.options import JSON, Arguments, Command, Option, printed_json
from kuntur.client.finding import refuse_other_pools
from kuntur.config import validation
from kuntur.errors import KunturError
from kuntur.host import daemons, logins, placement
from kuntur.host.home import Home
from kuntur.launch import lifecycle
from kuntur.launch.validation import check_queue_rules, check_settings, lockout_warnings

GRACE_SECONDS = 30

UP = Command(
    "kuntur up [-restart]",
    "Start this host's daemons, or those that have died, and return when jobs can run.\n"
    "KUNTUR_HOME names the pool's directory, and KUNTUR_CONFIG its configuration file.",
    [
        Option(
            "restart", "", "Restart the daemons, for example after an upgrade. Jobs keep running."
        )
    ],
)
DOWN = Command(
    "kuntur down [-fast]",
    f"Stop this host's daemons. Running jobs have {GRACE_SECONDS} seconds to save their work,\n"
    "and go back to the queue. The queue is kept, and the next command starts the pool again.",
    [Option("fast", "", "Kill running jobs at once.")],
)
PS = Command("kuntur ps", "List this host's daemons, as ROLE PID. This starts no daemon.", [JSON])


def up(argv: list[str]) -> int:
    restart = _parse(UP, argv).has("restart")
    settings, home = config.load(), Home.locate()
    check_settings(home, settings)
    refuse_other_pools(settings)
    was_running = bool(lifecycle.running(home))
    _warn(config_file_warnings(home) if was_running else validation.warnings(settings))
    _warn(lockout_warnings(home, settings))
    _warn([] if was_running else placement.warnings(home.root))
    if restart and was_running:
        check_machine(home, settings)
    lifecycle.up(home, restart=restart)
    try:
        check_queue_rules(home, settings)  # Only the running daemons can ask the manager.
    except KunturError:
        if not was_running:
            lifecycle.down(home, GRACE_SECONDS)
        raise
    _warn(_priority_warnings(home))
    if restart or not was_running:
        _warn(_logout_warnings(home))
    return 0


def down(argv: list[str]) -> int:
    lifecycle.down(Home.locate(), 0 if _parse(DOWN, argv).has("fast") else GRACE_SECONDS)
    return 0


def ps(argv: list[str]) -> int:
    arguments, running = _parse(PS, argv), lifecycle.running(Home.locate())
    if not printed_json(arguments, running):
        for role, pid in running.items():
            print(role, pid)
    return 0


def check_machine(home: Home, settings: config.Config) -> None:
    """Refuse settings with which the agent could not start, such as slots that are too large. That
    can be tried only with the agent's own account and configuration file."""
    if not home.is_shared and "agent" in lifecycle.running(home) and not config_file_warnings(home):
        from kuntur.agent.machine.description import MachineDescription

        MachineDescription(settings, home)


def config_file_warnings(home: Home) -> list[str]:
    """Warn if this shell names another configuration file than the running pool uses."""
    ours, theirs = daemons.own_environment(), lifecycle.environment(home)
    return [
        f"the pool was started with {name}={theirs.get(name, '')}, and still uses that. "
        f"To change to {ours[name]}, run `kuntur down` and `kuntur up`."
        for name in daemons.CONFIG_VARIABLES
        if ours.get(name) and ours[name] != theirs.get(name)
    ]


def _parse(command: Command, argv: list[str]) -> Arguments:
    arguments = command.parse(argv)
    if arguments.words:
        raise KunturError(f"{arguments.words[0]!r} was not expected", f"usage: {command.usage}")
    return arguments


def _priority_warnings(home: Home) -> list[str]:
    runner = daemons.holder(home, "runner")
    if not (priority := runner and daemons.low_priority(runner)):
        return []
    return [
        f"the pool was started with {priority}, which only root can undo, so all jobs inherit it. "
        "To end that, run `kuntur down`, and then `kuntur up` in a shell of normal priority"
    ]


def _logout_warnings(home: Home) -> list[str]:
    agent = not home.is_shared and daemons.holder(home, "agent")
    problem = logins.logout_problem(agent) if agent else None
    return [f"{problem.cause}. To prevent that, {problem.fix}"] if problem else []


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"WARNING: {warning}", file=sys.stderr)
