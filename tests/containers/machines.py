"""Real runtimes and a real registry, in network and mount namespaces of their own."""

import json
import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from overlays import closed_directories, overlay_script
from pools import Pool, need, need_program, remove_empty_cgroups, until

REGISTRY = "127.0.0.1:5000"
BOX = f"{REGISTRY}/box"
USER = pwd.getpwnam("nobody")
DOCKER = Path("/opt/kuntur-tests/docker")
ENDINGS = {5, 9, 12}
DIES_WITH_US = ("setpriv", "--pdeathsig", "KILL")
SET_UP = """
ip link set lo up
for folder in /run /var/lib; do mount -t tmpfs none $folder; done
for file in /etc/subuid /etc/subgid; do mount --bind subids $file; done
exec docker-registry serve registry.yml
"""


class Site:
    """The images are a folder `box`, a file `box.sif`, and BOX. Each holds only BusyBox."""

    def __init__(self, root):
        need(os.getuid() == 0, "making namespaces needs root")
        for name in ("apptainer", "podman", "runc", "docker-registry", "busybox", "ip"):
            need_program(name)
        self.root = root
        root.chmod(0o755)
        (root / "subids").write_text(f"{USER.pw_name}:200000:65536\n")
        (root / "registries.conf").write_text(
            f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n'
        )
        (root / "registry.yml").write_text(
            f"version: 0.1\nlog: {{level: error}}\nhttp: {{addr: '{REGISTRY}'}}\n"
            f"storage: {{filesystem: {{rootdirectory: '{root}/registry'}}}}\n"
        )
        (root / "layers").mkdir()
        script = overlay_script(closed_directories(), root / "layers") + SET_UP
        self._holder = subprocess.Popen(
            [*DIES_WITH_US, "unshare", "--net", "--mount", "sh", "-ec", script],
            cwd=root,
            stdout=subprocess.DEVNULL,
        )
        self.enter = ["nsenter", f"--target={self._holder.pid}", "--net", "--mount"]

    def make_images(self):
        sockets = Path(f"/proc/{self._holder.pid}/net/tcp")
        name = Path(f"/proc/{self._holder.pid}/comm")
        until(lambda: "registry" in name.read_text() and ":1388 " in sockets.read_text())
        box = self.root / "box"
        for folder in ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp"):
            (box / folder).mkdir(parents=True)
        (box / "tmp").chmod(0o1777)
        shutil.copy(shutil.which("busybox"), box / "bin/box")
        for applet in set(self.run("busybox", "--list").split()) - {"busybox"}:
            (box / "bin" / applet).symlink_to("/bin/box")  # As in most images, not the host's file.
        for file, text in {"passwd": "", "group": "", "edition": "first\n"}.items():
            (box / "etc" / file).write_text(text)
        self.run("apptainer", "build", "box.sif", "box")
        self.run("tar", "-C", "box", "-cf", "box.tar", ".")
        self.publish(BOX, 'CMD ["/bin/echo", "the image\'s own"]')

    def publish(self, name, *changes):
        podman = self.podman(self.root / "builder")
        self.run(*podman, "import", *(f"--change={one}" for one in changes), "box.tar", name)
        self.run(*podman, "push", "--tls-verify=false", name)

    def podman(self, folder):
        places = [f"--{name}={folder}/{name}" for name in ("root", "runroot", "tmpdir")]
        rest = ["--cgroup-manager=cgroupfs", "--events-backend=none", "--runtime=runc"]
        return ["podman", *places, f"--network-config-dir={folder}/networks", *rest]

    def run(self, *command):
        done = subprocess.run(
            [*self.enter, f"--wd={self.root}", *command],
            env={**os.environ, "HOME": str(self.root)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{command}\n{done.stderr}"
        return done.stdout

    def close(self):
        self._holder.kill()
        self._holder.wait()


def gpu_inventory(folder, vendor, nodes):
    """The setting for GPUs with these device nodes, by id."""
    lines = [f'DetectedGPUs = "{", ".join(nodes)}"', f'Common = [DeviceVendor = "{vendor}"]']
    lines += [f'{id.replace("-", "_")} = [DeviceNodes = "{node}"]' for id, node in nodes.items()]
    (folder / "gpus").write_text("\n".join(lines))
    return f"MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat {folder}/gpus"


class Machine(Pool):
    """A pool with one runtime. Each job logs to `log`, and writes `out` and `err`."""

    def __init__(self, site, runtime, *, ordinary):
        self.site, self.runtime, self.ordinary = site, runtime, ordinary
        self.root = site.root / f"{runtime[0]}{int(ordinary)}"  # Podman wants short paths.
        self.root.mkdir()
        self._cgroup = f"{site.root.name}-{self.root.name}"
        super().__init__(self.root)
        self.engine = site.podman(self.root) if runtime == "podman" else []
        self._daemon = self._start_docker() if runtime == "docker" else None
        self.env |= {
            "HOME": str(self.root),
            "XDG_RUNTIME_DIR": str(self.root),
            "CONTAINERS_REGISTRIES_CONF": str(site.root / "registries.conf"),
            "APPTAINER_CACHEDIR": str(self.root / "cache"),
            "APPTAINER_NOHTTPS": "true",
        }
        self.image = f"docker://{BOX}" if self.engine else site.root / "box.sif"
        if runtime == "apptainer":
            self.configure("SINGULARITY = apptainer")
        else:
            self.configure(f"DOCKER = {' '.join(self.engine)}")
        if runtime == "podman" and not ordinary:
            # A relative parent keeps containers inside whatever limits the tests run under.
            options = f"--cgroups=no-conmon --cgroup-parent={self._cgroup}"
            self.configure(f"DOCKER_EXTRA_ARGUMENTS = {options}")
        nodes = {"GPU-a": "/dev/nvidia1", "GPU-b": "/dev/nvidia0"}
        self.configure(gpu_inventory(self.root, "NVIDIA", nodes))
        self.give(self.root)

    def _start_docker(self):
        need(DOCKER.exists(), ".ci/components unpacks Docker")
        root = self.root
        (root / "daemon.json").write_text(json.dumps({"deprecated-key-path": f"{root}/key.json"}))
        host = f"--host=unix://{root}/docker.sock"
        self.engine = [f"{DOCKER}/bin/docker", host]
        places = {"config-file": "daemon.json", "data-root": "d", "exec-root": "e", "pidfile": "p"}
        options = [f"--{option}={root}/{name}" for option, name in places.items()]
        options += [host, f"--cgroup-parent={self._cgroup}"]
        daemon = subprocess.Popen(
            [*self.site.enter, *DIES_WITH_US, "dockerd", *options],
            env={**os.environ, "PATH": f"{DOCKER}/bin:{DOCKER}/sbin:{os.environ['PATH']}"},
        )
        until(lambda: subprocess.run([*self.engine, "ps"], capture_output=True).returncode == 0)
        return daemon

    def give(self, folder):
        if self.ordinary:
            os.chown(folder, USER.pw_uid, USER.pw_gid)

    def attempt(self, program, *arguments, **options):
        become = ["setpriv", f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups"]
        command = [program]
        if program == "kuntur" or program.startswith("condor_"):
            verb = [] if program == "kuntur" else [program.removeprefix("condor_")]
            command = [sys.executable, "-m", "kuntur", *verb]
        prefix = [*self.site.enter, f"--wd={self.work}", *become * self.ordinary]
        return super().attempt(*prefix, *command, *arguments, **options)

    def probed(self):
        """The machine's ad, once it has tried its runtimes."""
        log = self.home / "log/agent.log"
        before = log.read_text().count("container runtimes:") if log.exists() else 0
        self.run("condor_reconfig") if before else self.run("kuntur", "up")
        until(lambda: log.read_text().count("container runtimes:") > before, "the probe")
        return until(
            lambda: [a for a in self.ads("condor_status") if "ProbingContainers" not in a]
        )[0]

    def start(self, script=None, more="", image=None):
        """`more` is more lines for the submit file."""
        if script is not None:
            self.write("job.sh", f"#!/bin/sh\n{script}\n").chmod(0o755)
            more = f"executable = job.sh\n{more}"
        image = "" if "docker_image" in more else f"container_image = {image or self.image}"
        return self.submit(f"{image}\nlog = log\noutput = out\nerror = err\n{more}\nqueue")

    def outcome(self, job):
        """The job's ad once it has ended or been held."""
        until(
            lambda: ENDINGS & {code for code, id, _ in self.events("log") if id == job}, "its end"
        )
        held = (12, job, 0) in self.events("log")
        return self.ads("condor_q" if held else "condor_history", job)[0]

    def output(self, *how, **options):
        """What a job that succeeds prints."""
        ad = self.outcome(self.start(*how, **options))
        assert ad.get("ExitCode") == 0, (ad.get("HoldReason"), ad.get("ExitCode"), self.read("err"))
        return self.read("out")

    def leftovers(self, containers=True):
        """Scratch folders and containers."""
        listed = containers and self.engine and self.run(*self.engine, "ps", "-aq")
        return [*self.home.glob("execute/dir_*"), *(listed or "").split()]

    def pause_processes(self):
        """Without root, Podman leaves a process to hold its user namespace."""
        pids = {int(file.read_text()) for file in self.root.glob("**/pause.pid")}
        found = psutil.process_iter(["cmdline"])
        return [one for one in found if one.pid in pids and "-P" in (one.info["cmdline"] or ())]

    def close(self):
        try:
            super().close()
        finally:
            if self._daemon:
                self._daemon.terminate()
                self._daemon.wait()
            for process in self.pause_processes():  # The tests' own commands start them too.
                process.kill()
            remove_empty_cgroups(self._cgroup)


def on(*names):
    """Run a test on each of these pools."""
    return pytest.mark.parametrize("machine", names, indirect=True)


BOTH = ("apptainer", "podman")
ALL = (*BOTH, "docker", "apptainer-rootless", "podman-rootless")
