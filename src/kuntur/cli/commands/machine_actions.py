"""condor_drain, condor_vacate, condor_off, condor_on and condor_restart."""

from typing import cast

from kuntur.cli.arguments.connect import POOL, connect
from kuntur.cli.arguments.options import Arguments, Command, Option, warn
from kuntur.cli.arguments.selection import CONSTRAINT, constraints, expression
from kuntur.cli.render.output import not_implemented
from kuntur.errors import KunturError
from kuntur.model import api

TARGETS = (
    Option("all", "", "Select every machine in the pool.", aliases=("a",)),
    Option("name", "NAME", "Select this slot or machine."),
    CONSTRAINT,
    POOL,
    *not_implemented("addr annex-name annex-slots debug"),
)
DAEMONS = (
    Option("startd", "", "Act on the machine as a worker. This is the default."),
    Option("master", "", "This is the same as -startd."),
    Option(
        "daemon",
        "NAME",
        "Act on this daemon, which must be startd or master.",
        aliases=("subsystem",),
    ),
    *not_implemented("schedd collector negotiator kbdd exec"),
)
GRACEFUL = Option("graceful", "", "Let jobs use their retirement time, then save their work.")
PEACEFUL = Option("peaceful", "", "Let jobs finish, however long they take.")
FAST = Option("fast", "", "Kill jobs at once.")
DRAINING = (
    Option("reason", "TEXT", "Show this as the reason."),
    Option("check", "EXPR", "Do nothing unless this is true of each of the machine's slots."),
    *not_implemented("start request-id deadline"),
)
AFTERWARDS = {"resume": "resume", "exit": "off", "restart": "restart", "reconfig": "restart"}

DRAIN = Command(
    "condor_drain MACHINE... [options]",
    "Evict a machine's jobs, and start no more there until the drain is cancelled.",
    [
        Option("cancel", "", "Let the machine take jobs again."),
        GRACEFUL,
        Option("quick", "", "Give jobs time to save their work, but no retirement time."),
        FAST,
        PEACEFUL,
        Option("resume-on-completion", "", "Take jobs again once it is empty."),
        Option(
            "restart-on-completion", "", "Once it is empty, restart its agent and take jobs again."
        ),
        Option(
            "reconfig-on-completion",
            "",
            "Restart as above, which also reads the configuration again.",
        ),
        Option("exit-on-completion", "", "Turn it off once it is empty, as condor_off does."),
        *DRAINING,
        *TARGETS,
    ],
)
VACATE = Command(
    "condor_vacate [SLOT | MACHINE]... [options]",
    "Evict the jobs that run on this machine, or on those named. They go back to the queue, and\n"
    "the slots take new jobs at once. condor_vacate_job evicts chosen jobs.",
    [
        Option("graceful", "", "Give the jobs time to save their work, as by default."),
        FAST,
        *TARGETS,
    ],
)
OFF = Command(
    "condor_off [MACHINE]... [options]",
    "Drain this machine, or those named, and take it out of condor_status until condor_on.\n"
    "The queue is not affected. `kuntur down` stops a host's daemons.",
    [
        GRACEFUL,
        PEACEFUL,
        FAST,
        Option("drain", "", "This is the same as -graceful.", aliases=("force-graceful",)),
        *DRAINING,
        *DAEMONS,
        *TARGETS,
    ],
)
ON = Command(
    "condor_on [MACHINE]... [options]",
    "Let this machine, or those named, take jobs again after condor_off, a drain, or a\n"
    "pause because too many jobs failed there. A machine that is asleep is woken.",
    [*DAEMONS, *TARGETS],
)
RESTART = Command(
    "condor_restart [MACHINE]... [options]",
    "Restart the agent of this machine, or of those named. Its jobs keep running, unless an\n"
    "option asks for the machine to be drained first.",
    OFF.options[:-1],
)


def drain(argv: list[str]) -> int:
    arguments = DRAIN.parse(argv)
    if not (arguments.words or any(map(arguments.has, ("all", "name", "constraint")))):
        raise KunturError("no machine was named", "give a name that condor_status shows")
    if arguments.has("cancel"):
        return _send(arguments, "cancel", "Sent request to cancel draining on {}")
    return _send(arguments, "drain", "Sent request to drain the startd {}")


def vacate(argv: list[str]) -> int:
    arguments = VACATE.parse(argv)
    command = "Vacate-All-Claims" + "-Fast" * arguments.has("fast")
    return _send(arguments, "vacate", f'Sent "{command}" command to startd {{}}')


def off(argv: list[str]) -> int:
    return _send(OFF.parse(argv), "off", 'Sent "Kill-Daemon" command for "startd" to master {}')


def on(argv: list[str]) -> int:
    return _send(ON.parse(argv), "on", 'Sent "Spawn-Daemon" command for "startd" to master {}')


def restart(argv: list[str]) -> int:
    return _send(RESTART.parse(argv), "restart", 'Sent "Restart" command to master {}')


def _one_of(arguments: Arguments, meanings: dict[str, str]) -> str | None:
    """Return the meaning of whichever of these options was given. Conflicting ones are an error."""
    given = [name for name in meanings if arguments.has(name)]
    if len({meanings[name] for name in given}) > 1:
        raise KunturError(f"-{given[0]} and -{given[-1]} exclude each other", "give one of them")
    return meanings[given[0]] if given else None


def _send(arguments: Arguments, action: str, sent: str) -> int:
    """Ask the manager for an action on machines, and print the format `sent` for each machine."""
    if (daemon := arguments.last("daemon")) and daemon.lower() not in ("startd", "master"):
        fix = "`kuntur down` and `kuntur up` stop and start a host's daemons"
        raise KunturError(f"only a machine's startd can be named, not {daemon!r}", fix)
    paces = {pace: pace for pace in ("peaceful", "graceful", "quick", "fast")}
    check = arguments.last("check")
    request = {
        "action": action,
        "names": arguments.words + arguments.all("name"),
        "all": arguments.has("all"),
        "constraint": " && ".join(f"({one})" for one in constraints(arguments)),
        "pace": _one_of(arguments, paces | {"drain": "graceful"}),
        "then": _one_of(arguments, {f"{k}-on-completion": v for k, v in AFTERWARDS.items()}),
        "reason": arguments.last("reason"),
        "check": check and expression(check, "-check"),
    }
    answer = connect(arguments, POOL).call("manage", {k: v for k, v in request.items() if v})
    machines = cast(api.Managed, answer)["machines"]
    for machine in machines:
        print(sent.format(machine))
    if not machines:
        warn("no slot matches, so nothing was done")
    return 0
