"""Jobs that run until a test lets them end, and their runners."""

import contextlib

import psutil
from pools import until

WAITS = 'echo $$ $PPID > "$WORK/$1"; await go'


def runners(pool):
    return {name: pid for name, pid in pool.daemons().items() if name.startswith("runner")}


def start_waiting(pool, name, more=""):
    """The job's cluster, its process and its runner's."""
    pool.script("waits.sh", WAITS)
    job = pool.submit(f"executable = waits.sh\narguments = {name}\nlog = {name}.log\n{more}\nqueue")
    pids = until(lambda: pool.read(name)).split()
    return job, *(psutil.Process(int(pid)) for pid in pids)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True
