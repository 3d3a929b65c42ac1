"""kuntur up, down and ps, and condor_reconfig."""

import signal
import sys

from kuntur import config
from kuntur.cli.connect import connect, refuse_other_pools
from kuntur.cli.options import Arguments, Command, Option
from kuntur.errors import KunturError
from kuntur.host import daemons
from kuntur.host.home import Home
from kuntur.launch import personal

GRACE_SECONDS = 30

UP = Command(
    "kuntur up",
    "Start this host's daemons, or those that have died, and return when jobs can run.\n"
    "KUNTUR_HOME names the pool's folder, and KUNTUR_CONFIG its configuration file.",
)
DOWN = Command(
    "kuntur down [-fast]",
    f"Stop this host's daemons. Running jobs have {GRACE_SECONDS} seconds to save their work,\n"
    "and go back to the queue. The queue is kept, and the next command starts the pool again.",
    [Option("fast", "", "Kill running jobs at once.")],
)
PS = Command("kuntur ps", "List this host's daemons, as ROLE PID. This starts none.")
RECONFIG = Command(
    "condor_reconfig",
    "Make the pool read its configuration again. A faulty one is refused, and changes nothing.",
)


def up(argv: list[str]) -> int:
    _parse(UP, argv)
    settings, home = config.load(), Home.locate()
    settings.check()
    refuse_other_pools(settings)
    _warn(_other_file(home) if personal.running(home) else settings.warnings)
    personal.up(home)
    return 0


def down(argv: list[str]) -> int:
    personal.down(Home.locate(), 0 if _parse(DOWN, argv).has("fast") else GRACE_SECONDS)
    return 0


def ps(argv: list[str]) -> int:
    _parse(PS, argv)
    for role, pid in personal.running(Home.locate()).items():
        print(role, pid)
    return 0


def reconfig(argv: list[str]) -> int:
    _parse(RECONFIG, argv)
    pool = connect()
    _warn(pool.call("reconfig", {})["warnings"] + _other_file(pool.home))
    for role in ("agent", "courier"):
        personal.signal_daemon(pool.home, role, signal.SIGHUP)
    print('Sent "Reconfig" command to the pool')
    return 0


def _other_file(home: Home) -> list[str]:
    ours, theirs = daemons.own_environment(), personal.environment(home)
    return [
        f"the pool was started with {name}={theirs.get(name, '')}, and keeps to that. "
        f"To change to {ours[name]}, run `kuntur down` and `kuntur up`."
        for name in daemons.CONFIG_VARIABLES
        if ours.get(name) and ours[name] != theirs.get(name)
    ]


def _parse(command: Command, argv: list[str]) -> Arguments:
    arguments = command.parse(argv)
    if arguments.words:
        raise KunturError(f"{arguments.words[0]!r} was not expected", f"usage: {command.usage}")
    return arguments


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"WARNING: {warning}", file=sys.stderr)
