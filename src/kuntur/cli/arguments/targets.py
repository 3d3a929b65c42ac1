"""The jobs that a command is to change, and the error to print when it cannot."""

import sys
from typing import NamedTuple

from kuntur.cli.arguments.options import Arguments
from kuntur.cli.arguments.selection import all_of, constraints, select
from kuntur.errors import KunturError
from kuntur.model import api


class Target(NamedTuple):
    """A selection of jobs, with its name for messages."""

    selection: api.Selection
    name: str  # "job 1.0", or words such as "jobs in cluster 1".
    single: bool = False


def targets(arguments: Arguments, words: list[str]) -> list[Target]:
    """Return a target for each word, or else one for the constraints or -all.

    Every word is checked before the caller changes any job.
    """
    conditions = constraints(arguments)
    if arguments.has("all"):
        if words or conditions:
            raise KunturError("-all cannot go with a job, a user or a constraint", "leave it out")
        return [Target({"all": True}, "jobs")]
    if not (words or conditions):
        raise KunturError("no jobs are named", "give a job id, a cluster, a user or -constraint")
    matching = f" matching constraint ({all_of(arguments.all('constraint'))})" if conditions else ""
    if not words:
        return [Target(select([], conditions), f"jobs{matching}")]
    return [_target(select([word], conditions), matching) for word in words]


def _target(selection: api.Selection, matching: str) -> Target:
    if "users" in selection:
        return Target(selection, f'jobs of user "{selection["users"][0]}"{matching}')
    [job] = selection["ids"]
    if "." in job:
        return Target(selection, f"job {job}{matching}", single=True)
    return Target(selection, f"jobs in cluster {job}{matching}")


def print_failure(target: Target, verb: str, acted: api.Acted) -> None:
    """Print why an action did not change the jobs of a target."""
    if not acted["matched"]:
        fix = "condor_q lists the jobs in the queue, and condor_history those that have left"
        error = KunturError(f"cannot {verb} {target.name}: not found", fix)
    else:
        which = "it" if acted["matched"] == 1 else "the first"
        fix = "condor_q -nobatch shows each job's state"
        error = KunturError(f"cannot {verb} {target.name}: {which} {acted['refusal']}", fix)
    sys.stdout.flush()
    print(f"ERROR: {error}", file=sys.stderr)
