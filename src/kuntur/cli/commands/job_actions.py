"""The commands that change the state of jobs, such as condor_rm, condor_hold and condor_release."""

import sys

from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Arguments, Command, Option
from kuntur.cli.arguments.selection import CONSTRAINT
from kuntur.cli.arguments.targets import print_failure, targets
from kuntur.cli.render.output import not_implemented
from kuntur.model import api

# For each action: its verb, and the words that report its success.
WORDING: dict[api.Action, tuple[str, str]] = {
    "remove": ("remove", "marked for removal"),
    "forcex": ("forcibly remove", "removed locally (remote state unknown)"),
    "hold": ("hold", "held"),
    "release": ("release", "released"),
    "suspend": ("suspend", "suspended"),
    "continue": ("continue", "continued"),
    "vacate": ("vacate", "vacated"),
    "vacate_fast": ("fast-vacate", "fast-vacated"),
}
REASON = Option("reason", "TEXT", "Record this reason in the job's ad and its event log.")


def remove(argv: list[str]) -> int:
    force = Option("forcex", "", "Drop removed jobs from the queue without waiting for clean-up.")
    arguments = _parse(argv, "rm", "Remove jobs, killing those that run.", REASON, force)
    return _act(arguments, "forcex" if arguments.has("forcex") else "remove")


def hold(argv: list[str]) -> int:
    subcode = Option("subcode", "N", "Set HoldReasonSubCode.")
    about = "Stop jobs, and keep them from starting until condor_release."
    return _act(_parse(argv, "hold", about, REASON, subcode), "hold")


def release(argv: list[str]) -> int:
    arguments = _parse(argv, "release", "Release held jobs, so that they can run.", REASON)
    return _act(arguments, "release")


def suspend(argv: list[str]) -> int:
    about = "Suspend running jobs until condor_continue. They keep their slots."
    return _act(_parse(argv, "suspend", about), "suspend")


def resume(argv: list[str]) -> int:
    return _act(_parse(argv, "continue", "Resume suspended jobs."), "continue")


def vacate(argv: list[str]) -> int:
    fast = Option("fast", "", "Kill them at once, with no time to save their work.")
    arguments = _parse(argv, "vacate_job", "Evict running jobs, which then run again.", fast)
    return _act(arguments, "vacate_fast" if arguments.has("fast") else "vacate")


def _parse(argv: list[str], name: str, about: str, *own: Option) -> Arguments:
    options = [
        CONSTRAINT,
        Option("all", "", "Select every job that you may change.", aliases=("a",)),
        *own,
        *POOL_OPTIONS,
        *not_implemented("addr long totals debug"),
    ]
    usage = f"condor_{name} [CLUSTER | CLUSTER.PROC | USER]... [options]"
    return Command(usage, about, options).parse(argv)


def _act(arguments: Arguments, action: api.Action) -> int:
    """Apply an action to each target, print the outcomes, and return the exit status."""
    request = api.Act(action=action, select={})
    if reason := arguments.last("reason"):
        request["reason"] = reason
    if (subcode := arguments.integer("subcode")) is not None:
        request["subcode"] = subcode
    verb, outcome = WORDING[action]
    pool = connect(arguments)
    groups: list[bool] = []
    singles: list[bool] = []
    for target in targets(arguments, arguments.words):
        acted = pool.act({**request, "select": target.selection})
        if arguments.has("all") and not acted["matched"]:
            print("There are no jobs in the queue", file=sys.stderr)
            continue
        (singles if target.single else groups).append(acted["done"] > 0)
        if not acted["done"]:
            print_failure(target, verb, acted)
        elif target.single:
            print(f"Job {target.selection['ids'][0]} {outcome}")
        else:
            print(f"All {target.name} have been {outcome}")
    # As in HTCondor, a list of single jobs fails only as a whole: some may just have ended.
    return 0 if all(groups) and (any(singles) or not singles) else 1
