"""Hosts in namespaces of their own, each with its own accounts, directories and processes, on one
bridge. It needs root, and changes nothing outside them."""

import contextlib
import os
import shlex
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
from overlays import closed_directories, overlay_script
from pools import BIN, PATIENCE, Pool, need, need_program, remove_empty_cgroups, until

from kuntur.host import cgroups
from kuntur.host.delegation import CONTROLLERS, Delegation
from kuntur.host.home import SHARED_ROOT, Home

UIDS = {"alice": 52001, "bob": 52002}
REAP = "while :; do sleep 1000 & wait; done"


class Namespaces:
    def __init__(self, stack):
        options = ["--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        command = [
            "setpriv",
            "--pdeathsig",
            "KILL",
            "unshare",
            *options,
            "sh",
            "-c",
            f"echo; {REAP}",
        ]
        holder = subprocess.Popen(command, stdout=subprocess.PIPE)
        need(holder.stdout.readline(), "namespaces cannot be made here")
        self.first = psutil.Process(holder.pid).children()[0]
        self.enter = ["nsenter", "-t", str(self.first.pid), "--net", "--mount", "--uts", "--pid"]
        stack.callback(holder.communicate)  # It ends once every process inside has.
        stack.callback(self.first.kill)

    def sh(self, script):
        command = [*self.enter, "sh", "-ec", script]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == 0, done.stderr
        return done.stdout


class Login(Pool):
    """A user on a host. `work` is their home directory, as seen from outside."""

    def __init__(self, host, user):
        self.host, self.user = host, user
        self.work = host.folder / "home" / user
        self.work.mkdir(mode=0o700, exist_ok=True)
        self._uid = host.uids.get(user, 0)
        os.chown(self.work, self._uid, self._uid)
        self.env = {"PATH": f"{BIN}:/usr/sbin:/usr/bin:/bin", "HOME": f"/home/{user}", **host.env}

    def attempt(self, *command, **options):
        ids = [f"--reuid={self._uid}", f"--regid={self._uid}", "--clear-groups"]
        inside = [*self.host.spaces.enter, f"--wdns=/home/{self.user}", "setpriv", *ids]
        if self.user == "root":
            inside = [*self.host.in_cgroups, *inside]
        return super().attempt(*inside, "env", "-u", "PWD", *command, **options)

    def write(self, name, text=""):
        path = super().write(name, text)
        os.chown(path, self._uid, self._uid)
        return path

    def script(self, name, body):
        """$WORK is the campus's notice board, which all hosts and users can write to."""
        waits = 'await() { until [ -e "$WORK/$1" ]; do sleep 0.2; done; }'
        self.write(name, f"#!/bin/sh\nWORK={self.host.board}\n{waits}\n{body}\n").chmod(0o755)


class Host:
    def __init__(self, campus, name, config, uids):
        self.name, self.uids, self.board = name, uids, campus.board
        self.number = len(campus.hosts) + 1
        self.address = f"10.99.0.{self.number}"
        self.folder = campus.folder / name
        for part in ("home", "lib", "layers"):
            (self.folder / part).mkdir(parents=True)
        # The first host has the default directory. A pool's cgroups are named after its directory.
        self.home = f"{SHARED_ROOT}-{name}" if campus.hosts else SHARED_ROOT
        self.env = {"KUNTUR_HOME": self.home} if campus.hosts else {}
        campus.callback(Delegation(Home(self.home)).remove_empty)
        self._make_cgroups(campus)
        self.spaces = Namespaces(campus)
        self._plug_in(campus.switch)
        self._furnish(config)
        self.root = Login(self, "root")

    def _make_cgroups(self, campus):
        """Under version 1, root's commands start in cgroups of this host's own. Pools that run at
        once would otherwise share their cgroups' names."""
        own, name = cgroups.directories_of("."), f"{campus.folder.name}-{self.name}"
        self.cgroups = {kind: f"{own[kind]}/{name}" for kind in CONTROLLERS if kind in own}
        campus.callback(self._remove_cgroups, name)
        for directory in self.cgroups.values():
            os.makedirs(directory, exist_ok=True)
        moves = "".join(f"echo 0 > {directory}/tasks; " for directory in self.cgroups.values())
        self.in_cgroups = ["sh", "-c", f'{moves}exec "$@"', "sh"]

    def _remove_cgroups(self, name):
        """A process that has been reaped may keep its cgroup for a moment longer."""

        def are_gone():
            remove_empty_cgroups(name)
            return not any(map(os.path.exists, self.cgroups.values()))

        until(are_gone, f"the cgroups of {self.name} to go")

    def _plug_in(self, switch):
        port = f"port{self.number}"
        wire = f"ip link add {port} type veth peer name eth0 netns {self.spaces.first.pid}"
        subprocess.run(["nsenter", "-t", str(switch.first.pid), "--net", *wire.split()], check=True)
        switch.sh(f"ip link set {port} master hub up")
        self.spaces.sh(f"""
            hostname {self.name}; ip link set lo up
            ip address add {self.address}/24 dev eth0; ip link set eth0 up
        """)

    def _furnish(self, config):
        """Its own /etc, /home and /var/lib, and a way for all users to this test's Python."""
        lines = [
            overlay_script(["/etc", "/var/log", *closed_directories()], self.folder / "layers")
        ]
        lines.append(f"mount --bind {self.folder}/lib /var/lib")
        lines.append(f"mount --bind {self.folder}/home /home")
        lines += [f"useradd -lM -u {uid} {user}" for user, uid in self.uids.items()]
        # Jobs have a /tmp of their own, and see the board in it only because a variable names it.
        config = f"STARTER_JOB_ENVIRONMENT = BOARD={self.board}\n{config}"
        settings = f"NUM_CPUS = 2\nMEMORY = 2048\nSINGULARITY =\nDOCKER =\nJAVA =\n{config}\n"
        lines.append(f"mkdir /etc/kuntur; echo {shlex.quote(settings)} > /etc/kuntur/kuntur.conf")
        self.spaces.sh("\n".join(lines))

    def login(self, user):
        return Login(self, user)

    def kuntur(self, *words):
        return self.root.run("kuntur", *words, env={"KUNTUR_CONFIG": "/etc/kuntur/kuntur.conf"})

    def path(self, *parts):
        """In the pool's directory, from outside."""
        return self.folder.joinpath("lib", os.path.basename(self.home), *parts)

    def kill(self, role):
        """It stays dead until the next `kuntur up`."""
        pid = self.root.daemons()[role]
        self.path("run", "wanted").unlink(missing_ok=True)
        self.spaces.sh(f"kill -9 {pid}")
        until(lambda: self.root.daemons().get(role) != pid, f"the {role} to die")

    def crash(self):
        self.spaces.sh("kill -9 -1")  # In its own namespace, whose first process stays.

    def cut(self):
        chains = (
            f"chain {way} {{ type filter hook {way} priority 0; policy drop; }}"
            for way in ("input", "output")
        )
        self.spaces.sh(f"nft 'table inet cut {{ {'; '.join(chains)}; }}'")

    def heal(self):
        self.spaces.sh("nft delete table inet cut")


class Campus(contextlib.ExitStack):
    def __enter__(self):
        need(os.geteuid() == 0, "making hosts and users needs root")
        for program in ("ip", "nft", "nsenter", "useradd"):
            need_program(program)
        with contextlib.suppress(ValueError):  # So that a run that is stopped removes its cgroups.
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            self.callback(signal.signal, signal.SIGTERM, before)
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="kuntur-campus-")))
        self.folder.chmod(0o755)
        self.board = self.folder / "board"
        self.board.mkdir()
        self.board.chmod(0o777)
        self.hosts = []
        self.switch = Namespaces(self)
        self.switch.sh("ip link add hub type bridge; ip link set hub up")
        return self

    def host(self, name, config="", uids=UIDS):
        self.hosts.append(Host(self, name, config, uids))
        return self.hosts[-1]

    def found(self, name, config=""):
        head = self.host(name, config)
        head.kuntur("init", "--address", head.address)
        head.kuntur("up")
        return head

    def join(self, name, config="", role="worker", uids=UIDS):
        host = self.host(name, config, uids)
        host.kuntur(*shlex.split(self.hosts[0].kuntur("invite", "-role", role))[1:])
        host.kuntur("up")
        return host

    def post(self, name):
        (self.board / name).touch()

    def notices(self, pattern):
        return sorted(path.name for path in self.board.glob(pattern))

    def check_logs(self):
        for log in self.folder.glob("*/lib/*/log/*.log"):
            assert "Traceback" not in log.read_text(), f"{log}\n{log.read_text()}"
