"""kuntur uninstall."""

import sys

from kuntur.cli.arguments.options import Command, Option
from kuntur.cli.commands.daemons import GRACE_SECONDS
from kuntur.errors import KunturError
from kuntur.host.home import Home

UNINSTALL = Command(
    "kuntur uninstall [-drain] [-delete-queue] [-yes]",
    "Take this host out of its pool, and delete its units, cgroups, accounts and state.\n"
    "It first lists what it will delete, and asks. The settings and the program stay.",
    [
        Option("drain", "", "Wait until the jobs that run here have ended."),
        Option("delete-queue", "", "Go on even if this host has the only copy of the queue."),
        Option("yes", "", "Do not ask."),
    ],
)


def main(argv: list[str]) -> int:
    arguments = UNINSTALL.parse(argv)
    if arguments.words:
        raise KunturError(f"{arguments.words[0]!r} was not expected", f"usage: {UNINSTALL.usage}")
    if sys.platform != "linux":
        raise KunturError("kuntur uninstall is implemented only for Linux", "see the manual")
    from kuntur.launch import uninstall

    plan = uninstall.plan(home := Home.locate())
    print("This will delete:", *uninstall.describe(plan), sep="\n  ", flush=True)
    if plan.only_copy and not arguments.has("delete-queue"):
        fix = "save it with `kuntur backup FILE`, and add -delete-queue"
        raise KunturError(f"this host has the only copy of {plan.only_copy}", fix)
    if plan.runs and not arguments.has("drain"):
        fix = "add -drain to wait for them, or first run `kuntur down` to requeue them"
        raise KunturError(f"jobs are running on this host: {plan.runs}", fix)
    if not arguments.has("yes"):
        _ask()
    if plan.runs:
        uninstall.drain(home)
    if problem := uninstall.leave(home, GRACE_SECONDS):
        print(f"WARNING: {problem}", file=sys.stderr)
    for path in uninstall.delete(plan):
        print(f"Kept {path}.")
    print(f"The pool is removed from this host. The program is still in {sys.prefix}.")
    return 0


def _ask() -> None:
    if sys.stdin.isatty():
        print("Type yes to go on: ", end="", flush=True)
        if sys.stdin.readline().strip().lower() == "yes":
            return
    raise KunturError("nothing was deleted", "add -yes to go on without a question")
