"""Slurm's commands."""

import os
import re
import shlex
import subprocess
import sys
from fnmatch import fnmatchcase
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.provision.plan import Plan

COMMAND_SECONDS = 120
# All that Slurm's commands, and so the allocations, get of the environment.
VARIABLES = (
    "PATH HOME USER LOGNAME LANG LC_* TZ PYTHONPATH LD_LIBRARY_PATH SLURM_CONF SLURM_CONF_SERVER "
    "SBATCH_ACCOUNT SBATCH_QOS"
)
# Any other state, one that a later Slurm adds too, counts against the ceiling.
ENDED = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT"
NUMBER = re.compile(r"\d+")


class Allocation(NamedTuple):
    id: int
    state: str
    reason: str = ""
    start: int = 0
    end: int = 0

    @property
    def is_alive(self) -> bool:
        return self.state not in ENDED.split()

    @property
    def is_pending(self) -> bool:
        return self.state == "PENDING"


class Limits(NamedTuple):
    """A partition's smallest node, and its longest time if it has one."""

    cpus: int
    memory: int
    seconds: int | None


def _run(*command: str, stdin: str = "") -> str:
    patterns = VARIABLES.split()
    variables = {k: v for k, v in os.environ.items() if any(fnmatchcase(k, p) for p in patterns)}
    try:
        done = subprocess.run(
            command,
            env=variables | {"SLURM_TIME_FORMAT": "%s"},
            input=stdin,
            capture_output=True,
            errors="replace",
            timeout=COMMAND_SECONDS,
        )
    except OSError as error:
        fix = "run this on a host where Slurm's commands work, and put them on PATH"
        raise KunturError(f"cannot run {command[0]}: {error.strerror}", fix) from None
    except subprocess.TimeoutExpired:
        raise KunturError(f"{command[0]} did not answer in {COMMAND_SECONDS} seconds") from None
    if done.returncode:
        said = "; ".join(re.sub(r"(?m)^\w+: error: ", "", done.stderr).strip().splitlines())
        raise KunturError(f"{command[0]} failed: {said or f'status {done.returncode}'}")
    return done.stdout


def limits(partition: str) -> Limits:
    """`partition` may list several, with commas, of which Slurm takes the first that has room."""
    listing = _run("sinfo", "--noheader", "--all", "--exact", "--format=%R|%c|%m|%l")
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
    """Slurm prints [[DAYS-]HOURS:]MINUTES:SECONDS, or a word."""
    parts = reversed(NUMBER.findall(text))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def allocations(job_name: str) -> list[Allocation]:
    """With those that ended in the last minutes, for as long as Slurm remembers them."""
    mine = f"--user={os.getuid()}", f"--name={job_name}"
    listing = _run("squeue", "--noheader", "--all", "--states=all", *mine, "-o", "%A|%T|%S|%e|%r")
    rows = [line.split("|", 4) for line in listing.splitlines() if line.count("|") >= 4]
    return sorted(
        Allocation(int(id), state, reason, _first_number(start), _first_number(end))
        for id, state, start, end, reason in rows
    )


def _sbatch(plan: Plan, *more: str) -> str:
    """Of two options the later holds, so the user's cannot undo those that Kuntur relies on."""
    pilot = shlex.join([sys.executable, "-P", "-m", "kuntur.launch.pilot", plan.folder])
    return _run(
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
        f"--chdir={plan.folder}",
        "--output=%j.log",
        "--export=ALL",
        "--no-requeue",
        "--parsable",
        *more,
        stdin=f"#!/bin/sh\nexec {pilot}\n",
    )


def _names_gpus(plan: Plan) -> bool:
    return any(option.startswith(("--gres=", "--gpus")) for option in plan.options)


def rehearse(plan: Plan) -> None:
    """Raise if Slurm would refuse such an allocation."""
    _sbatch(plan, "--test-only")


def submit(plan: Plan) -> int:
    said = _sbatch(plan)
    if found := re.search(r"(?m)^(\d+)(;.*)?$", said):
        return int(found[1])
    raise KunturError(f"sbatch printed {said[:200]!r} in place of a job's id")


def withdraw(ids: list[int]) -> None:
    """One that has started meanwhile is left to run."""
    if ids:
        _run("scancel", "--quiet", "--state=PENDING", *map(str, ids))


def cancel(ids: list[int]) -> None:
    if ids:
        _run("scancel", "--quiet", *map(str, ids))


def dismiss(ids: list[int]) -> None:
    """Tell the pilots alone, which then evict their jobs in good order."""
    if ids:
        _run("scancel", "--quiet", "--batch", "--signal=USR1", *map(str, ids))
