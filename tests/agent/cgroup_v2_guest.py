"""Runs in the guest of test_cgroup_v2.py: runs jobs as a runner would, and prints what it saw."""

import json
import os
import signal
import stat
import subprocess
import sysconfig
import threading
import time
import traceback
from itertools import chain
from pathlib import Path

import msgspec

from kuntur.agent.execution.context import RunnerContext
from kuntur.agent.protocol import RunnerSettings
from kuntur.agent.runner.run import Run
from kuntur.agent.sweep import sweep
from kuntur.classad import quote
from kuntur.host import processes
from kuntur.host.accounts import Account
from kuntur.host.delegation import Delegation
from kuntur.host.home import Home
from kuntur.host.linux import launcher
from kuntur.host.linux.isolation import Plan
from kuntur.model.runs import StartRun

ROOT = Path("/sys/fs/cgroup")
USER = 65534
SPIN = "while :; do :; done"
HOG = "dd if=/dev/zero bs={}M count=1 2>/dev/null | sleep {}"
DAEMON = "(env -i setsid sh -c 'echo $$ > daemon; exec sleep 300' &)"


def until(probe):
    while not (found := probe()):  # The test gives the whole guest a time limit.
        time.sleep(0.05)
    return found


def text(path):
    return Path(path).read_text() if Path(path).exists() else ""


class Job:
    count = 0

    def __init__(self, place, script, cpus=1, memory=128, gpus="", **more):
        Job.count += 1
        self.folder = Path(f"job{Job.count}").absolute()
        self.folder.mkdir()
        (self.folder / "job.sh").write_text(f"cat /proc/self/cgroup > group\n{script}\n")
        strings = {"Cmd": "/bin/sh", "Arguments": "job.sh", "Iwd": str(self.folder), **more}
        ad = {name: quote(value) for name, value in strings.items()}
        ad |= {"RequestMemory": str(memory), "ShouldTransferFiles": '"NO"'}
        slot = {"Cpus": str(cpus), "Memory": str(memory), "AssignedGPUs": quote(gpus)}
        order = StartRun(Job.count, "nobody", ad, slot)
        self.news = []
        self.run = Run(order, place, self.news.append)
        self.thread = threading.Thread(target=lambda: self.news.append(self.run.run()))
        self.thread.start()

    def read(self, name):
        return until(lambda: text(self.folder / name) or not self.thread.is_alive())

    def group(self):
        return ROOT / self.read("group").strip().removeprefix("0::/")

    def cpu(self):
        return int(text(self.group() / "cpu.stat").split()[1]) / 1e6

    def end(self, done=lambda: False):
        while self.thread.is_alive():
            if self.run.meter.is_due():
                self.run.measure()
            if done():
                self.run.stop(signal.SIGTERM, final=True)
            self.thread.join(0.1)
        return msgspec.to_builtins(self.news[-1])


def daemon_survives(place, script=""):
    job = Job(place, f"{DAEMON}; until [ -s daemon ]; do sleep 0.1; done; {script}")
    return job.end(), processes.is_alive(int(job.read("daemon")))


def alone(place):
    job = Job(place, "", Cmd="/usr/bin/env", Arguments="", Environment="my.setting=1", Out="out")
    yield "variables", [job.end(), job.read("out")]
    Path("foreign").write_bytes(b"\x7fELF" + bytes(100))
    Path("foreign").chmod(0o755)
    yield "foreign", Job(place, "", Cmd=os.path.abspath("foreign")).end()
    yield "over", Job(place, HOG.format(60, 300), memory=24).end()
    yield "own group", text("/proc/self/cgroup").strip()
    job = Job(place, HOG.format(30, 300))
    yield "peak", job.end(lambda: job.run.meter.usage.memory_kib > 30 << 10)

    count = "grep '^file ' /sys/fs/cgroup$(cut -d: -f3 group)/memory.stat > cached"
    job = Job(place, f"cat /mnt/big > /dev/null; {count}; sleep 1.5", memory=16)
    yield "page cache", [job.end(), job.read("cached")]

    light, heavy = Job(place, SPIN), Job(place, f"setsid sh -c '{SPIN}' & wait", cpus=3)
    until(lambda: len(text(heavy.group() / "cgroup.procs").split()) > 1 and heavy.cpu() > 0.3)
    before = light.cpu(), heavy.cpu()
    until(lambda: time.sleep(0.3) or light.cpu() > before[0] + 0.4)
    yield "share", (heavy.cpu() - before[1]) / (light.cpu() - before[0])

    heavy.run.pause(True)
    until(lambda: "frozen 1" in text(heavy.group() / "cgroup.events"))
    before = light.cpu(), heavy.cpu()
    until(lambda: light.cpu() > before[0] + 0.2)
    frozen = heavy.cpu() - before[1]
    heavy.run.pause(False)
    until(lambda: heavy.cpu() > before[1] + 0.1)
    heavy.run.pause(True)
    groups = light.group(), heavy.group()
    yield "freeze", [frozen, heavy.end(lambda: True), light.end(lambda: True)]
    yield "groups left", [str(group) for group in groups if group.exists()]

    inner = "/sys/fs/cgroup$(cut -d: -f3 group)/inner"
    yield "daemon", daemon_survives(place, f"mkdir {inner} && cat daemon > {inner}/cgroup.procs")


def crowded(place):
    yield "over", Job(place, HOG.format(30, 300), memory=16).end()
    yield "daemon", daemon_survives(place)
    yield "own group", text("/proc/self/cgroup").strip()


def as_a_user(scenario):
    """In a group that has been handed over to the user, as systemd does it."""
    name = scenario.__name__
    group, home = ROOT / name, Path("/dev/shm", name)
    group.mkdir()
    home.mkdir()
    for path in (home, group, group / "cgroup.procs", group / "cgroup.subtree_control"):
        os.chown(path, USER, USER)
    (group / "cgroup.procs").write_text("0")
    os.setgid(USER)
    os.setuid(USER)
    os.chdir(home)
    if scenario is crowded:
        subprocess.Popen(["/bin/sleep", "300"], cwd="/")
    processes.adopt_orphans()
    terms = RunnerSettings(str(home / "execute"), ".", "pool", True, True, 0, {}, [], [])
    place = RunnerContext(Home(str(home)), terms, None)
    for what, seen in chain([("can limit", place.groups.can_limit(str(home)))], scenario(place)):
        print("saw", json.dumps({f"{name}: {what}": seen}), flush=True)
    sweep(terms, [])
    left = [path.name for path in group.iterdir() if path.is_dir()]
    print("saw", json.dumps({f"{name}: after the sweep": left}), flush=True)


def neighbour(place):
    """Another user's job of one core, which runs while `shared` does."""
    job = Job(place, f"echo $$ > /dev/neighbour; {SPIN}")
    job.end(lambda: text("/dev/neighbour") == "done")
    yield from ()


def shared(place):
    other = until(lambda: text("/dev/neighbour").strip())
    light = ROOT / text(f"/proc/{other}/cgroup").strip().removeprefix("0::/")
    heavy = Job(place, SPIN, cpus=3)

    def used():
        return int(text(light / "cpu.stat").split()[1]) / 1e6, heavy.cpu()

    until(lambda: heavy.cpu() > 0.3)
    before = used()
    until(lambda: time.sleep(0.3) or used()[0] > before[0] + 0.4)
    yield "share", (used()[1] - before[1]) / (used()[0] - before[0])
    heavy.run.pause(True)
    until(lambda: "frozen 1" in text(heavy.group() / "cgroup.events"))
    yield "frozen", heavy.end(lambda: True)
    job = Job(place, f"ls -d /proc/$$ /proc/{other} > seen; echo $$ > own")
    yield "processes", [job.end(), job.read("seen"), job.read("own")]
    Path("/dev/neighbour").write_text("done")

    own = "/sys/fs/cgroup$(cut -d: -f3 group)"
    lift = f"echo max > {own}/memory.max; echo $$ > {own}/../runner.shared/cgroup.procs"
    yield "lifted", Job(place, f"({lift}) 2>/dev/null; {HOG.format(60, 3)}", memory=24).end()
    storm = "(for n in $(seq 40); do sleep 300 & done) 2>/dev/null"
    job = Job(place, f"{storm}; read count < {own}/pids.current; echo $count > count")
    job.end()
    yield "storm", [int(job.read("count")), [getattr(one, "note", "") for one in job.news]]
    tries = "for gpu in a b; do head -c0 /dev/gpu$gpu 2>/dev/null && echo $gpu; done > opened"
    job = Job(place, f"{tries}; grep -c gpu /proc/self/mountinfo >> opened", gpus="b")
    yield "gpus", [job.end(), job.read("opened")]
    job = Job(place, "echo $(ls -A /tmp /var/tmp /dev/shm) > seen; touch /tmp/a /dev/shm/a")
    yield "tmp", [job.end(), job.read("seen"), os.path.exists("/dev/shm/a")]
    yield "daemon", daemon_survives(place)


def on_a_shared_host(scenario, uid):
    """As a runner that the root helper has started."""
    name = scenario.__name__
    home, account = Path("/dev/shm", name), Account(name, uid, uid)
    home.mkdir()
    os.chown(home, uid, uid)
    os.chdir(home)
    POOL.admit(account, os.getpid())
    launcher.fork(Plan(uid, uid, [], *POOL.for_jobs(account)))
    processes.adopt_orphans()
    terms = RunnerSettings(str(home / "execute"), ".", "pool", True, True, 0, {}, [], [])
    terms.private_directories = ["/tmp", "/var/tmp", "/dev/shm"]
    terms.processes_per_cpu, terms.gpu_nodes = 10, {"a": ["/dev/gpua"], "b": ["/dev/gpub"]}
    place = RunnerContext(Home(str(home)), terms, None)
    for what, seen in scenario(place):
        print("saw", json.dumps({f"{name}: {what}": seen}), flush=True)
    place.isolated.close()


def start(function, *arguments):
    if not os.fork():
        try:
            function(*arguments)
        except Exception:
            traceback.print_exc()
        os._exit(0)


if __name__ == "__main__":
    sysconfig.get_config_vars()  # It imports a module, and this Python may be root's alone.
    (ROOT / "cgroup.subtree_control").write_text("+memory +cpu")
    for scenario in (alone, crowded):
        start(as_a_user, scenario)
        os.wait()
    os.umask(0)
    Path("/dev/neighbour").touch()
    for name, minor in (("a", 7), ("b", 8)):  # Stand-ins: /dev/full and /dev/random.
        os.mknod(f"/dev/gpu{name}", stat.S_IFCHR | 0o666, os.makedev(1, minor))
    os.umask(0o022)
    POOL = Delegation(Home("/pool"))
    start(on_a_shared_host, neighbour, USER - 1)
    start(on_a_shared_host, shared, USER)
    os.wait(), os.wait()
    left = [path.name for path in ROOT.glob("kuntur-*/job*")]
    print("saw", json.dumps({"shared: groups left": left}), flush=True)
