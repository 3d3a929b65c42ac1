"""Resets the priority and CPU affinity that a daemon would inherit, and pass on to its jobs."""

import contextlib
import os
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psutil

from kuntur.host import small_files

# Slurm, PBS, LSF, Grid Engine, Flux and HTCondor may confine a job by affinity alone.
ALLOCATION_VARIABLES = (
    *("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "SGE_TASK_ID", "FLUX_JOB_ID", "_CONDOR_SLOT"),
)


def is_in_allocation() -> bool:
    """Whether another batch system has decided what this process may use."""
    return any(name in os.environ for name in ALLOCATION_VARIABLES)


def start_plainly(start: Callable[[], "subprocess.Popen[bytes]"]) -> "subprocess.Popen[bytes]":
    """Call `start` in a thread that has the machine's usual scheduling. The caller's is kept."""
    if is_in_allocation():
        return start()
    with ThreadPoolExecutor(1, initializer=_reset_thread) as thread:
        process = thread.submit(start).result()
    with contextlib.suppress(OSError):
        small_files.write(f"/proc/{process.pid}/oom_score_adj", b"0")
    return process


def _reset_thread() -> None:
    """Reset what this account may reset. The kernel keeps the affinity within the cpuset."""
    steps: tuple[Callable[[], object], ...] = (
        # Process 1 has all cores but those that the administrator has set aside.
        lambda: os.sched_setaffinity(0, os.sched_getaffinity(0) | os.sched_getaffinity(1)),
        lambda: os.setpriority(os.PRIO_PROCESS, 0, 0),
        lambda: os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0)),
        lambda: psutil.Process(threading.get_native_id()).ionice(psutil.IOPRIO_CLASS_NONE),
    )
    for step in steps:
        with contextlib.suppress(OSError, psutil.Error):
            step()
