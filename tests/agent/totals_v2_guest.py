"""Runs in the guest of test_totals_v2.py: puts jobs under a top cgroup, and prints what it saw."""

import json
import os
import subprocess
from pathlib import Path

from kuntur.host import priority, top_cgroup
from kuntur.host.linux.cgroups import UNIFIED, Group
from kuntur.host.top_cgroup import Totals

ROOT = Path("/sys/fs/cgroup")
TOP = ROOT / "top"
SPIN = "while :; do :; done"
HOG = "dd if=/dev/zero bs={}M count=1 2>/dev/null | (head -c1; sleep 300)"


def start(directory, script, memory_mib=0):
    """Start a job as a launcher does."""
    directory.mkdir()
    group = Group({UNIFIED: str(directory)}, {})
    group.limit(memory_mib, 1)

    def enter():
        (directory / "cgroup.procs").write_text("0")
        priority.kill_first([] if memory_mib else ["self"])

    return group, subprocess.Popen(script, shell=True, preexec_fn=enter, stdout=subprocess.PIPE)


def fill(name, mib, memory_mib=0):
    group, process = start(TOP / name, HOG.format(mib), memory_mib)
    process.stdout.read(1)  # It has its memory, or is dead.
    return group


def verdict(group):
    return [group.ran_out(), group.reached_limit()]


def memory():
    top_cgroup.apply([str(TOP)], Totals(100))
    honest, greedy = fill("job.honest", 70, 80), fill("job.greedy", 50)
    yield "honest", verdict(honest)
    yield "greedy", verdict(greedy)
    small = fill("job.small", 15)
    top_cgroup.apply([str(TOP)], Totals(20))
    yield "after lowering", verdict(honest)
    small.kill()
    honest.kill()
    yield "within its request", verdict(fill("job.unlucky", 100, 200))
    top_cgroup.apply([str(TOP)], Totals())
    yield "over its request", verdict(fill("job.over", 40, 20))


def cpu():
    places = ROOT / "owner", TOP / "job.one", TOP / "job.two"
    groups = [start(place, SPIN)[0] for place in places]

    def used():
        return [int((place / "cpu.stat").read_text().split()[1]) for place in (places[0], TOP)]

    def lead():
        before = used()
        while sum(now := [a - b for a, b in zip(used(), before, strict=True)]) < 2e6:
            os.system("sleep 0.5")
        return now[0] / max(now[1], 1)

    for nice in (10, 0):
        top_cgroup.apply([str(TOP)], Totals(nice=nice))
        yield f"lead at {nice}", lead()
    (TOP / "kuntur-daemons").mkdir()  # Now it is a personal pool's own group.
    groups[1].renice(19, 1)
    yield "personal lead", lead()


if __name__ == "__main__":
    TOP.mkdir()
    for parent in (ROOT, TOP):
        (parent / "cgroup.subtree_control").write_text("+memory +cpu")
    print("saw", json.dumps(dict(memory()) | dict(cpu())), flush=True)
