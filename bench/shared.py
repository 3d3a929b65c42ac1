"""Times trivial jobs on a shared pool, which keeps them apart, beside a personal pool.

Both pools are on one host in namespaces of its own, and take turns. It needs root.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from throwaway import Measure, check, show

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from campus import Campus, Host, Login

TRIVIAL = "executable = /bin/true\ntransfer_executable = false\nshould_transfer_files = NO"
SETTINGS = "NUM_CPUS = 8\nMEMORY = 8192"


def cpu_seconds(host: Host) -> float:
    """Of all the host's processes, with the children that they have waited for."""
    ticks = host.spaces.sh("cat /proc/[0-9]*/stat 2>/dev/null || true").splitlines()
    fields = (line.rpartition(") ")[2].split()[11:15] for line in ticks)
    return sum(int(one) for four in fields for one in four) / os.sysconf("SC_CLK_TCK")


def batch(user: Login, jobs: int) -> tuple[float, float]:
    """Jobs a second, and milliseconds of CPU for each."""
    (user.work / "log").unlink(missing_ok=True)
    used, began = cpu_seconds(user.host), time.perf_counter()
    user.submit(f"{TRIVIAL}\nrequest_memory = 128\nlog = log\nqueue {jobs}")
    user.run("condor_wait", "log")
    took, used = time.perf_counter() - began, cpu_seconds(user.host) - used
    check(user.read("log").count("(return value 0)") == jobs, "some jobs did not succeed")
    return jobs / took, used / jobs * 1000


def check_isolation(user: Login) -> None:
    user.script("look.sh", "cat /proc/self/mountinfo /proc/self/cgroup")
    user.wait_gone(user.submit("executable = look.sh\noutput = seen\nqueue"))
    for sign in (".mounts/0 /tmp ", "hidepid", f"/job.{user.user}."):
        check(sign in user.read("seen"), f"the shared pool's job lacks {sign.strip()}")


def measures(jobs: int, tries: int) -> Iterator[Measure]:
    with Campus() as campus:
        host = campus.found("head", SETTINGS)
        users = {"shared": host.login("alice"), "personal": host.login("root")}
        # Root's, since a personal pool that may make cgroups does more for each job.
        own = {"KUNTUR_HOME": "/var/lib/personal", "KUNTUR_CONFIG": "/etc/kuntur/kuntur.conf"}
        users["personal"].env |= own
        check_isolation(users["shared"])
        rounds = [[batch(user, jobs) for user in users.values()] for _ in range(1 + tries)][1:]
        campus.check_logs()
    for index, name in enumerate(users):
        rates, costs = zip(*(one[index] for one in rounds), strict=True)
        yield f"{jobs} trivial jobs on a {name} pool", statistics.median(rates), "a second"
        yield "  CPU for each", statistics.median(costs), "ms"
    ratios = (shared[0] / personal[0] for shared, personal in rounds)
    yield "the shared pool's rate, to the personal pool's", statistics.median(ratios), "times"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--tries", type=int, default=5, help="after one to warm up")
    options = parser.parse_args()
    if os.geteuid():
        print("A shared pool needs root, so it is not timed.")
    else:
        show(measures(options.jobs, options.tries))
