"""Who is at the other end of a Unix socket."""

import pwd
import socket
import struct


def peer_uid(connection: socket.socket) -> int:
    credentials = connection.getsockopt(
        socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3I")
    )
    _, uid, _ = struct.unpack("3I", credentials)
    return int(uid)


def login_name(uid: int) -> str:
    """Containers often run under a number that has no name."""
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
