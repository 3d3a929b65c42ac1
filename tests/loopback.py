"""One user's pool of several machines, each a directory and a name on loopback. It needs
no root."""

import contextlib
import json
import random
import shlex
import socket

from pools import Pool


def free_ports():
    """The first of two in a row, below those that the kernel gives out by itself."""
    while True:
        port = random.randrange(20000, 32000, 2)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port


class Machine(Pool):
    def __init__(self, root, name, config=""):
        (root / name).mkdir()
        common = "NUM_CPUS = 2\nMEMORY = 2048\nSINGULARITY =\nDOCKER =\nJAVA =\n"
        super().__init__(root / name, f"NETWORK_HOSTNAME = {name}\n{common}{config}\n")
        self.env["XDG_STATE_HOME"] = str(root / name / "state")
        self.name = name

    def found(self):
        self.run("kuntur", "init", "-personal", "-address", f"127.0.0.1:{free_ports()}")
        self.run("kuntur", "up")

    def invite(self, *options):
        return shlex.split(self.run("kuntur", "invite", *options))

    def join(self, head, *options):
        listens = ["-address", f":{free_ports()}"] if {"submit", "manager"} & {*options} else []
        self.run(*head.invite(*options), *listens)
        self.run("kuntur", "up")

    @property
    def membership(self):
        return json.loads((self.home / "pool.json").read_text())

    @property
    def token(self):
        return (self.home / "token").read_text().strip()

    def log(self, role):
        return (self.home / "log" / f"{role}.log").read_text()


class Machines(contextlib.ExitStack):
    def __init__(self, root):
        super().__init__()
        self._root = root

    def new(self, name, config=""):
        machine = Machine(self._root, name, config)
        self.callback(machine.close)
        return machine
