"""Sockets between this host's processes. Python has no Unix sockets here, so a daemon listens on
loopback and puts the address where the socket would be. The kernel says who has connected."""

import contextlib
import errno
import os
import random
import socket
from typing import TYPE_CHECKING, Any

import psutil

from kuntur.host.windows import processes, users

if TYPE_CHECKING:
    import aiohttp


def identify(connection: socket.socket) -> tuple[int, int]:
    ends = connection.getpeername(), connection.getsockname()
    rows = psutil.net_connections("tcp4")
    pid = next((row.pid for row in rows if (row.laddr, row.raddr) == ends), None)
    return (pid, users.of_process(pid)) if pid else (0, users.UNKNOWN)


def listener(path: str, *, public: bool) -> socket.socket:
    """Listen on loopback, where any local user can connect. The address is one of millions, so that
    no web page finds it."""
    host = socket.inet_ntoa(bytes([127, *random.SystemRandom().choices(range(1, 255), k=3)]))
    server = socket.socket()
    server.setsockopt(socket.SOL_SOCKET, socket.SO_EXCLUSIVEADDRUSE, 1)
    server.bind((host, 0))
    with open(path, "w") as file:
        print(*server.getsockname(), *processes.identity(os.getpid()), file=file)
    return server


def address_in(path: str) -> tuple[str, int]:
    """The address in `path`. It counts only while its listener lives: then anybody could take
    it."""
    with open(path) as file, contextlib.suppress(ValueError):
        host, port, pid, start_time = file.readline().split()
        if processes.identity(int(pid))[1] == int(start_time):
            return host, int(port)
    raise ConnectionRefusedError(errno.ECONNREFUSED, "it is not running")


def connector(path: str) -> "aiohttp.BaseConnector":
    import aiohttp

    class Resolver(aiohttp.ThreadedResolver):
        """Resolves any name to the address that is written in the file at `path`."""

        async def resolve(self, host: str, port: int = 0, family: Any = 0) -> Any:
            found = dict(zip(("host", "port"), address_in(path), strict=True))
            return [{**found, "hostname": host, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    return aiohttp.TCPConnector(resolver=Resolver(), use_dns_cache=False)


def stop_accepting(server: socket.socket) -> None:
    server.close()
