"""The Slurm commands that the provisioner runs."""

import os
import re
import shlex
import sys
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.host.slurm import ENDED, run, submitted_id
from kuntur.provision.plan import Plan

NUMBER = re.compile(r"\d+")


class Allocation(NamedTuple):
    """One Slurm job that runs, or will run, a worker."""

    id: int
    state: str
    reason: str = ""
    start: int = 0
    end: int = 0

    @property
    def is_alive(self) -> bool:
        return self.state not in ENDED

    @property
    def is_pending(self) -> bool:
        return self.state == "PENDING"


class Limits(NamedTuple):
    """A partition's smallest node, and its longest time if it has one."""

    cpus: int
    memory: int
    seconds: int | None


def limits(partition: str) -> Limits:
    """Ask for a partition's limits.

    `partition` may list several with commas, of which Slurm uses the first with free capacity.
    """
    listing = run("sinfo", "--noheader", "--all", "--exact", "--format=%R|%c|%m|%l")
    rows = [line.split("|") for line in listing.splitlines() if line.count("|") == 3]
    known = dict.fromkeys(row[0] for row in rows)
    if unknown := [name for name in partition.split(",") if name not in known]:
        raise KunturError(f"Slurm has no partition {unknown[0]}", f"name one of {', '.join(known)}")
    rows = [row for row in rows if row[0] in partition.split(",")]
    cpus, memory = (min(_first_number(row[place]) for row in rows) for place in (1, 2))
    times = filter(None, (_duration(row[3]) for row in rows))
    return Limits(max(cpus, 1), memory, min(times, default=None))


def _first_number(text: str) -> int:
    found = NUMBER.match(text)
    return int(found[0]) if found else 0


def _duration(text: str) -> int:
    """Parse Slurm's [[DAYS-]HOURS:]MINUTES:SECONDS into seconds. A word gives 0."""
    parts = reversed(NUMBER.findall(text))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def allocations(job_name: str) -> list[Allocation]:
    """List the provisioner's allocations, including ended ones that Slurm still remembers."""
    mine = f"--user={os.getuid()}", f"--name={job_name}"
    listing = run("squeue", "--noheader", "--all", "--states=all", *mine, "-o", "%A|%T|%S|%e|%r")
    rows = [line.split("|", 4) for line in listing.splitlines() if line.count("|") >= 4]
    return sorted(
        Allocation(int(id), state, reason, _first_number(start), _first_number(end))
        for id, state, start, end, reason in rows
    )


def _sbatch(plan: Plan, *more: str) -> str:
    """Run sbatch for one allocation.

    The user's options come first, so that they cannot override those that Kuntur relies on.
    """
    pilot = shlex.join([sys.executable, "-P", "-m", "kuntur.launch.pilot", plan.directory])
    return run(
        "sbatch",
        *plan.options,
        f"--job-name={plan.job_name}",
        f"--partition={plan.partition}",
        "--nodes=1",
        "--ntasks=1",
        f"--cpus-per-task={plan.cpus}",
        f"--mem={plan.memory}M",
        *([f"--gres=gpu:{plan.gpus}"] if plan.gpus and not _names_gpus(plan) else []),
        f"--time={plan.seconds // 60}",
        f"--chdir={plan.directory}",
        "--output=%j.log",
        "--export=ALL",
        "--no-requeue",
        "--parsable",
        *more,
        stdin=f"#!/bin/sh\nexec {pilot}\n",
    )


def _names_gpus(plan: Plan) -> bool:
    return any(option.startswith(("--gres=", "--gpus")) for option in plan.options)


def check_submit(plan: Plan) -> None:
    """Raise if Slurm would refuse such an allocation."""
    _sbatch(plan, "--test-only")


def submit(plan: Plan) -> int:
    return submitted_id(_sbatch(plan))


def withdraw(ids: list[int]) -> None:
    """Cancel pending allocations. One that has started meanwhile is left to run."""
    if ids:
        run("scancel", "--quiet", "--state=PENDING", *map(str, ids))


def cancel(ids: list[int]) -> None:
    if ids:
        run("scancel", "--quiet", *map(str, ids))


def signal_pilots(ids: list[int]) -> None:
    """Signal only the pilot of each allocation, which then evicts its jobs cleanly."""
    if ids:
        run("scancel", "--quiet", "--batch", "--signal=USR1", *map(str, ids))
