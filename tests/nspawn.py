"""Hosts that boot with a real systemd, logind and sshd, on one bridge, and share their homes.

It needs root, and changes nothing outside its namespaces but a cgroup, which it removes. Each host
has a /var of its own that is mounted late, and a network that goes down at a shutdown.

For a trial by hand, `PYTHONPATH=tests .venv/bin/python -m nspawn head worker` boots hosts with this
checkout installed, and prints how to log in. Ctrl-C ends them.
"""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
from campus import UIDS, Namespaces
from pools import PATIENCE, Pool, need, until

from kuntur.host.linux import cgroups

PROJECT = Path(__file__).parents[1]
TREE, VENV = Path("/opt/kuntur-tests/debian"), Path("/opt/kuntur-tests/debian-venv")
CHECKOUT = "checkout"
PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
SSH = "ssh -q -i /etc/ssh/key.{0} -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null"
MASKED = "systemd-udevd systemd-udev-trigger console-getty getty-static apt-daily.timer"
NETWORK = """\
[Unit]
Wants=network.target
Before=network.target network-online.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip link set eth0 up
ExecStop=ip link set eth0 down
[Install]
WantedBy=multi-user.target
"""


class Login(Pool):
    """A user on a host. `work` is their home directory, as seen from outside.

    `run` and `attempt` open no session. `ssh` logs in, runs a line, and logs out.
    """

    def __init__(self, host, user):
        self.host, self.user, self.uid = host, user, UIDS.get(user, 0)
        self.work = host.lab.folder / "home" / user
        self.env = {"PATH": PATH, "HOME": f"/home/{user}", "LANG": "C.UTF-8"}

    def attempt(self, *command, **options):
        ids = [f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        inside = [*self.host.enter, f"--wdns=/home/{self.user}", "setpriv", *ids]
        return super().attempt(*inside, "env", "-u", "PWD", *command, **options)

    def sh(self, script):
        return self.run("sh", "-ec", script)

    def ssh(self, line):
        return self.attempt(*SSH.format(self.user).split(), f"{self.user}@127.0.0.1", line)

    def type(self, line):
        done = self.ssh(f"set -e; {line}")
        assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
        return done.stdout

    def write(self, name, text=""):
        os.chown(path := super().write(name, text), self.uid, self.uid)
        return path

    def script(self, name, body):
        """$WORK is a directory that all hosts and users can write to."""
        waits = 'await() { until [ -e "$WORK/$1" ]; do sleep 0.2; done; }'
        self.write(name, f"#!/bin/sh\nWORK=/home/board\n{waits}\n{body}\n").chmod(0o755)


class Host:
    def __init__(self, lab, name, number):
        self.lab, self.name, self.address = lab, name, f"10.99.0.{number}"
        self._folder = Path(tempfile.mkdtemp(prefix=name, dir=lab.folder))
        self._net, self._process, self.enter = self._folder.name, None, []
        self.root, self.alice, self.bob = (Login(self, user) for user in ("root", *UIDS))
        layers = f"lowerdir={lab.folder}/layer:{VENV}:{TREE},upperdir=upper,workdir=work"
        lab.spaces.sh(f"""
            cd {self._folder}; mkdir upper work root
            mount -t overlay -o {layers} overlay root
            echo {name} > root/etc/hostname
            ip netns add {self._net}
            ip link add port{len(lab.hosts)} type veth peer name eth0 netns {self._net}
            ip link set port{len(lab.hosts)} master hub up
            ip -n {self._net} link set lo up
            ip -n {self._net} address add {self.address}/24 dev eth0
        """)

    def power_on(self):
        libraries = next(TREE.glob("usr/lib/*/systemd")).parent
        groups = [Path(group, self._net) for group in self.lab.cgroups]
        options = f"""
            -D {self._folder}/root -M {self.name} -b --register=no --keep-unit --console=read-only
            --link-journal=no --resolv-conf=off --timezone=off --bind={self.lab.folder}/home:/home
            --network-namespace-path=/run/netns/{self._net} --capability=CAP_NET_ADMIN
            --rlimit=NICE=0 --rlimit=RTPRIO=0
            --rlimit=NOFILE=1024:$(ulimit -Hn) --rlimit=MEMLOCK=65536:$(($(ulimit -Hl) * 1024))
        """.split("\n")
        script = f"""
            for group in {shlex.join(map(str, groups))}; do
                mkdir -p $group; echo 0 > $group/cgroup.procs
            done
            export SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1
            export LD_LIBRARY_PATH={libraries}/systemd:{libraries}
            exec {TREE}/usr/bin/systemd-nspawn {" ".join(options)}
        """
        with open(self._folder / "console", "ab") as console:
            self._process = subprocess.Popen(
                [*self.lab.spaces.enter, "sh", "-ec", script],
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )

    def await_boot(self):
        def init():
            assert self._process.poll() is None, (self._folder / "console").read_text()
            with contextlib.suppress(psutil.Error):
                found = psutil.Process(self._process.pid).children(recursive=True)
                return next((one for one in found if one.name() == "systemd"), None)

        self.enter = ["nsenter", "-t", str(until(init, "systemd to start").pid), "-a"]
        state = lambda: self.root.attempt("systemctl", "is-system-running", "--wait").stdout  # noqa: E731
        until(lambda: state().strip() in ("running", "degraded"), f"{self.name} to boot")
        return self

    def boot(self):
        self.power_on()
        return self.await_boot()

    def power_off(self):
        """Shut down cleanly, and wait until the host is off."""
        self.root.attempt("systemctl", "poweroff")
        self._process.wait(2 * PATIENCE)
        for group in self.lab.cgroups:
            _remove_cgroup(Path(group, self._net))

    def install(self, release=CHECKOUT):
        """Install a commit, or the checkout, as the manual says. Its libraries are there."""
        wheel = self.lab.wheel(release)
        self.root.sh(f"""
            /opt/kuntur/bin/pip install -q --no-index --disable-pip-version-check {wheel}
            ln -sf /opt/kuntur/bin/kuntur /opt/kuntur/bin/condor_* /usr/local/bin
        """)

    def configure(self, text):
        self.root.run("sh", "-c", "cat >> /etc/kuntur/kuntur.conf", stdin=f"{text}\n")

    def logs(self):
        """The end of each daemon's log, even if the host is off."""
        paths = sorted(self._folder.glob("upper/disk/var/lib/kuntur/log/*.log"))
        tails = {path.name: path.read_text().splitlines()[-5:] for path in paths}
        return "\n".join(f"{self.name} {name}: {line}" for name in tails for line in tails[name])

    def show(self, unit, name):
        return self.root.run("systemctl", "show", "--value", "-p", name, unit).strip()


class Lab(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        need(os.geteuid() == 0, "booting hosts needs root")
        need(TREE.exists() and VENV.exists(), "run .ci/components")

    def __enter__(self):
        super().__enter__()
        with contextlib.ExitStack() as stack:
            self.hosts = []
            self.folder = Path(tempfile.mkdtemp(prefix="kuntur-lab-"))
            stack.callback(shutil.rmtree, self.folder)
            own = cgroups.directories_of(".")
            kinds = own.keys() & {"name=systemd", cgroups.UNIFIED}
            self.cgroups = [Path(own[kind], self.folder.name) for kind in kinds]
            for group in self.cgroups:
                stack.callback(_remove_cgroup, group)
            stack.callback(self._reap)
            self.spaces = Namespaces(stack)
            self._furnish()
            self.push(stack.pop_all())
        return self

    def _reap(self):
        for host in self.hosts:
            if host._process:
                host._process.wait(PATIENCE)

    def _furnish(self):
        """Make the bridge, the home directories, and a layer with what all hosts have."""
        self.board = self.folder / "home" / "board"
        users = "\n".join(f"useradd -lM -s /bin/bash -u {n} {name}" for name, n in UIDS.items())
        inside = f"""
            {users}
            ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/key
            for user in root {" ".join(UIDS)}; do
                install -o $user -m 600 /etc/ssh/key /etc/ssh/key.$user
            done
            echo AuthorizedKeysFile /etc/ssh/key.pub > /etc/ssh/sshd_config.d/test.conf
            sed -i /pam_loginuid/d /etc/pam.d/sshd /etc/pam.d/systemd-user 2> /dev/null || true
            sed -i '/^root:/s,:/root:,:/home/root:,' /etc/passwd
            printf '127.0.0.1 localhost\\n10.99.0.1 head\\n10.99.0.2 worker\\n' > /etc/hosts
            echo {shlex.quote(NETWORK)} > /etc/systemd/system/network.service
            systemctl -q enable network; systemctl -q mask {MASKED}
            mkdir -p /disk/var/lib /disk/var/log/journal /etc/systemd/logind.conf.d /etc/kuntur
            mkdir -m 1777 /disk/var/tmp; ln -s /run /disk/var/run
            echo /disk/var /var none bind > /etc/fstab
            printf '[Login]\\nUserStopDelaySec=0\\n' > /etc/systemd/logind.conf.d/quick.conf
            printf 'NUM_CPUS = 4\\nMEMORY = 2048\\n' > /etc/kuntur/kuntur.conf
            : > /etc/machine-id
        """
        homes = "\n".join(f"install -d -o {n} -g {n} home/{name}" for name, n in UIDS.items())
        self.spaces.sh(f"""
            mount -t tmpfs run /run
            ip link add hub type bridge; ip link set hub up
            cd {self.folder}; mkdir -p layer work root home/root home/wheels
            mkdir -m 1777 home/board
            {homes}
            mount -t overlay -o lowerdir={TREE},upperdir=layer,workdir=work overlay root
            chroot root sh -ec {shlex.quote(inside)}
            umount root
        """)

    def add(self, name, number=None):
        """A host that is booting. Give it another's `number` to take over that address."""
        host = Host(self, name, number or len(self.hosts) + 1)
        self.hosts.append(host)
        host.power_on()
        return host

    def wheel(self, release):
        """The path on the hosts of a commit's wheel, or the checkout's."""
        if not (folder := self.folder / "home" / "wheels" / release).exists():
            source = PROJECT if release == CHECKOUT else f"git+file://{PROJECT}@{release}"
            pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
            subprocess.run([*pip, "wheel", "--no-deps", "-w", folder, source], check=True)
        return f"/home/wheels/{release}/{next(folder.iterdir()).name}"


def _remove_cgroup(group):
    def is_removed():
        for directory, _, _ in os.walk(group, topdown=False):
            with contextlib.suppress(OSError):
                os.rmdir(directory)
        return not group.exists()

    until(is_removed, f"{group} to be empty")


def main(names):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Lab() as lab:
        for host in [lab.add(name) for name in names]:
            host.await_boot().install()
            print(f"{host.name} ({host.address}):")
            for user in ("root", *UIDS):
                print(f"  {shlex.join(host.enter)} {SSH.format(user)} {user}@127.0.0.1", flush=True)
        signal.pause()


if __name__ == "__main__":
    main(sys.argv[1:] or ["head", "worker"])
