"""Runs Slurm's commands."""

import os
import re
import subprocess
from fnmatch import fnmatchcase

from kuntur.errors import KunturError

COMMAND_SECONDS = 120
# All that Slurm's commands, and so its jobs, get of the environment.
VARIABLES = (
    "PATH HOME USER LOGNAME LANG LC_* TZ PYTHONPATH LD_LIBRARY_PATH SLURM_CONF SLURM_CONF_SERVER "
    "SBATCH_ACCOUNT SBATCH_QOS"
)
# Any other state, one that a later Slurm adds too, is that of a job that lives.
ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT"),
)


def run(*command: str, stdin: str = "", more: dict[str, str] | None = None) -> str:
    """Run a command, and return its output. `more` are variables to add."""
    patterns = VARIABLES.split()
    variables = {k: v for k, v in os.environ.items() if any(fnmatchcase(k, p) for p in patterns)}
    try:
        done = subprocess.run(
            command,
            env=variables | (more or {}) | {"SLURM_TIME_FORMAT": "%s"},
            input=os.fsencode(stdin),  # A job's variables may be any bytes.
            capture_output=True,
            timeout=COMMAND_SECONDS,
        )
    except OSError as error:
        fix = "run this on a host where Slurm's commands work, and put them on PATH"
        raise KunturError(f"cannot run {command[0]}: {error.strerror}", fix) from None
    except subprocess.TimeoutExpired:
        raise KunturError(f"{command[0]} did not answer in {COMMAND_SECONDS} seconds") from None
    output, errors = (one.decode(errors="replace") for one in (done.stdout, done.stderr))
    if done.returncode:
        said = "; ".join(re.sub(r"(?m)^\w+: error: ", "", errors).strip().splitlines())
        raise KunturError(f"{command[0]} failed: {said or f'status {done.returncode}'}")
    return output


def submitted_id(said: str) -> int:
    """The job's id in what `sbatch --parsable` printed."""
    if found := re.search(r"(?m)^(\d+)(;.*)?$", said):
        return int(found[1])
    raise KunturError(f"sbatch printed {said[:200]!r} in place of a job's id")
