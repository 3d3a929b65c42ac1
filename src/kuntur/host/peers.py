"""Sockets between this host's processes, and who is at the other end of one."""

import contextlib
import os
import socket
import struct
import sys
from typing import TYPE_CHECKING, NamedTuple

from kuntur.host.system import login_name as login_name

if TYPE_CHECKING:
    import aiohttp


class Process(NamedTuple):
    """The process at the other end of a local socket."""

    pid: int
    uid: int


# ruff: noqa: F403
if sys.platform == "win32":
    from kuntur.host.windows.peers import *
else:

    def identify(connection: socket.socket) -> tuple[int, int]:
        size = struct.calcsize("3I")
        pid, uid, _ = struct.unpack(
            "3I", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, size)
        )
        return pid, uid

    def listener(path: str, *, public: bool) -> socket.socket:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        server = socket.socket(socket.AF_UNIX)
        server.bind(path)
        os.chmod(path, 0o666 if public else 0o600)
        return server

    def connector(path: str) -> "aiohttp.BaseConnector":
        import aiohttp

        return aiohttp.UnixConnector(path)

    def stop_accepting(server: socket.socket) -> None:
        """Make an `accept` in another thread return."""
        server.shutdown(socket.SHUT_RDWR)


def peer_process(connection: socket.socket) -> Process:
    return Process(*identify(connection))


def probe_after(connection: socket.socket, seconds: int, between: int) -> None:
    """Set TCP keepalive: the first probe after `seconds` of silence, the others `between` apart."""
    if sys.platform == "win32":
        connection.ioctl(socket.SIO_KEEPALIVE_VALS, (1, seconds * 1000, between * 1000))
    elif sys.platform == "darwin":
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPALIVE, seconds)
    else:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, seconds)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, between)
