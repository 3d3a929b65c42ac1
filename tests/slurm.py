"""A private one-node cluster of real Slurm, with 8 cores in the partition `main`."""

import contextlib
import os
import subprocess
from pathlib import Path

import psutil
from pools import Pool, need, until

WITH_SLURM = Path(__file__).parents[2] / "shared" / "peers" / "with-slurm"


class SlurmPool(Pool):
    """A pool whose commands, and so its daemons, run in the namespaces of a `cluster()`."""

    def __init__(self, root, cluster, config="NUM_CPUS = 4\nMEMORY = 4096\n"):
        super().__init__(root, config)
        self.inside, self.env["SLURM_CONF"] = cluster
        self.enter = ["nsenter", f"--target={self.inside}", "--net", "--pid", "--mount", "--uts"]
        self.enter += [f"--wdns={self.work}"]
        self.become = []  # Words that change the user.

    def attempt(self, *command, **options):
        return super().attempt(*self.enter, *self.become, *command, **options)

    def slurm(self, *command):
        """As Slurm's administrator."""
        done = super().attempt(*self.enter, *command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def allocations(self, *options):
        """The state of each of Slurm's jobs, by id."""
        listing = self.slurm("squeue", "--noheader", "--format=%i %T", *options)
        return {int(id): state for id, state in map(str.split, listing.splitlines())}

    def processes(self, word):
        """Those in the cluster that have `word` in their command line or environment."""
        ours, found = _namespace(self.inside), []
        for process in psutil.process_iter(["cmdline", "environ"]):
            words = [*(process.info["cmdline"] or ()), *(process.info["environ"] or {}).values()]
            if any(word in one for one in words) and _namespace(process.pid) == ours:
                found.append(process)
        return found

    def kill(self, role):
        """`kuntur ps` gives ids that hold only inside the cluster."""
        pid = self.daemons()[role]
        self.stop_restarts()
        self.slurm("sh", "-c", f"kill -KILL {pid}")
        until(lambda: self.daemons().get(role) != pid, f"the {role} to die")


def _namespace(pid):
    try:
        return os.readlink(f"/proc/{pid}/ns/pid")
    except OSError:
        return None


@contextlib.contextmanager
def cluster():
    """Yields a process inside it and its slurm.conf. Every process in it ends with it."""
    need(WITH_SLURM.exists() and os.geteuid() == 0, "needs root, and ../shared/peers/with-slurm")
    command = [WITH_SLURM, "sh", "-c", 'echo "$SLURM_CONF"; read -r _']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as ran:
        conf = ran.stdout.readline().strip()
        assert conf, "Slurm did not start"
        inside = [one for one in psutil.Process(ran.pid).children(True) if one.name() == "slurmd"]
        yield inside[0].pid, conf
