"""A throw-away personal pool, driven through the installed commands as a user would."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from kuntur.host.linux import cgroups

BIN = Path(sys.executable).parent
PATIENCE = 60
SLOW = re.compile(r"^Waiting for .*\.\.\.\n", re.M)  # Any command may say this on a busy machine.
# Or each pool would spend seconds on trying them.
NO_RUNTIMES = "SINGULARITY =\nDOCKER =\nJAVA =\n"


def until(probe, what="the condition"):
    """Call `probe` until it returns something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.03)
    return found


def need(present, reason):
    """Skip a test whose outside needs are not met, except in CI, which must meet them all."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def need_program(name):
    need(shutil.which(name), f"{name} is not installed")


def remove_empty_cgroups(pattern):
    """Remove those that match, in this process's own cgroups and at the top of each hierarchy."""
    if not os.path.exists("/proc/self/cgroup"):
        return
    for base in {*cgroups.directories_of(".").values(), *cgroups.directories_of("").values()}:
        for group in Path(base).glob(pattern):
            for directory, _, _ in os.walk(group, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(directory)


class Pool:
    """`work` is the user's directory. The pool starts with the first command that needs it."""

    def __init__(self, root, config="NUM_CPUS = 4\nMEMORY = 4096\n"):
        self.home = root / "pool"
        self.work = root / "work"
        self.work.mkdir()
        self.config = root / "pool.conf"
        self.config.write_text(NO_RUNTIMES + config)
        self.env = {
            **os.environ,
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "KUNTUR_HOME": str(self.home),
            "KUNTUR_CONFIG": str(self.config),
            "KUNTUR_DEBUG": "1",
        }

    def configure(self, text):
        with self.config.open("a") as config:
            config.write(textwrap.dedent(text) + "\n")

    def write(self, name, text=""):
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(textwrap.dedent(text).encode() if isinstance(text, str) else text)
        return path

    def script(self, name, body):
        """A shell script in which $WORK is `work`, and `await NAME` waits for a file there."""
        waits = 'await() { until [ -e "$WORK/$1" ]; do sleep 0.05; done; }'
        text = f"#!/bin/sh\nWORK='{self.work}'\n{waits}\n{textwrap.dedent(body)}\n"
        self.write(name, text).chmod(0o755)

    def read(self, name):
        path = self.work / name
        return path.read_text() if path.exists() else ""

    def attempt(self, *command, stdin="", env=None):
        result = subprocess.run(
            [str(word) for word in command],
            cwd=self.work,
            env={**self.env, "PWD": str(self.work), **(env or {})},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        result.stderr = SLOW.sub("", result.stderr)
        return result

    def run(self, *command, **options):
        result = self.attempt(*command, **options)
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
        return result.stdout

    def submit(self, description, *arguments, **options):
        self.write("job.sub", description)
        output = self.run("condor_submit", "-terse", "job.sub", *arguments, **options)
        return int(output.split(".")[0])

    def ads(self, *command):
        return json.loads(self.run(*command, "-json").strip() or "[]")

    def wait_status(self, job, status):
        """The ad of the first job of `job` that has `status`."""
        ads = lambda: [ad for ad in self.ads("condor_q", job) if ad["JobStatus"] == status]  # noqa: E731
        return until(ads, f"{job} to have status {status}")[0]

    def wait_gone(self, job):
        """The ads in history, by ProcId, once the queue has none of `job`."""
        until(lambda: not self.run("condor_q", job, "-af", "ProcId"), f"{job} to leave the queue")
        return sorted(self.ads("condor_history", job), key=lambda ad: ad["ProcId"])

    def events(self, log):
        """(code, cluster, proc) for each event in a log."""
        found = re.findall(r"^(\d{3}) \((\d+)\.(-?\d+)\.000\) ", self.read(log), re.MULTILINE)
        return [tuple(map(int, event)) for event in found]

    def daemons(self):
        rows = map(str.split, self.run("kuntur", "ps").splitlines())
        return {role: int(pid) for role, pid in rows}

    def stop_restarts(self):
        """Dead daemons stay dead until the next `kuntur up`, as after a `down` that was cut off."""
        (self.home / "run" / "wanted").unlink(missing_ok=True)

    def kill(self, role, *, restarts=False):
        """Without `restarts`, a manager, access point or agent stays dead until it is needed."""
        if not restarts:
            self.stop_restarts()
        daemon = psutil.Process(self.daemons()[role])
        daemon.send_signal(signal.SIGKILL)
        until(lambda: self.daemons().get(role) != daemon.pid, f"the {role} to die")

    def delete(self):
        """Delete the pool's directory under its daemons, which may be adding files to it."""

        def is_deleted():
            shutil.rmtree(self.home, ignore_errors=True)
            return not self.home.exists()

        until(is_deleted, "the pool's directory to go")

    def close(self):
        if self.home.exists():
            self.run("kuntur", "down", "-fast")
        # A killed runner's cgroups stay until the next `kuntur up`, and this pool has no next one.
        remove_empty_cgroups(f"kuntur-{hashlib.sha256(bytes(self.home)).hexdigest()[:12]}*")
        for log in self.home.glob("log/*.log"):
            assert "Traceback" not in log.read_text(), log.read_text()
