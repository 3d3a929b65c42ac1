"""Jobs and measurements for the tests of what all jobs get together."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

CORE = min(os.sched_getaffinity(0))
SPIN = "while :; do :; done"


def hog(mib, ready, done):
    """A shell command that takes memory, makes the file `ready`, and waits for the file `done`."""
    program = (
        f"import os, sys, time; data = b'x' * ({mib} << 20); open(sys.argv[1], 'w')\n"
        "while not os.path.exists(sys.argv[2]): time.sleep(0.1)"
    )
    return f'{os.path.realpath(sys.executable)} -S -c "{program}" {ready} {done}'


@contextlib.contextmanager
def busy_owner(*prefix):
    with subprocess.Popen([*prefix, "sh", "-c", SPIN], start_new_session=True) as owner:
        try:
            os.sched_setaffinity(owner.pid, {CORE})
            yield owner.pid
        finally:
            owner.kill()


def ticks(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def owners_lead(owner, job, enough=100):
    """How many times the job's CPU time the owner gets, until the two have had `enough` ticks."""
    before = ticks(owner), ticks(job)
    while sum(used := (ticks(owner) - before[0], ticks(job) - before[1])) < enough:
        time.sleep(0.1)
    return used[0] / max(used[1], 1)
