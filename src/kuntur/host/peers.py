"""Who is at the other end of a Unix socket."""

import pwd
import socket
import struct
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    uid: int


def peer_process(connection: socket.socket) -> Process:
    size = struct.calcsize("3I")
    pid, uid, _ = struct.unpack(
        "3I", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, size)
    )
    return Process(pid, uid)


def login_name(uid: int) -> str:
    """Containers often run under a number that has no name."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
