"""TLS within a pool. Certificates name a role, not an address, so hosts may move or be renamed."""

import base64
import hashlib
import socket
import ssl

from kuntur.host import peers, system

MANAGER_NAME = "manager.kuntur"
PIN_LETTERS = 26  # 130 bits.


def files_name(point: str) -> str:
    """The name in a submit host's certificate."""
    return f"files-{hashlib.sha256(point.encode()).hexdigest()[:32]}.kuntur"


def pin(certificate: str) -> str:
    """The fingerprint by which an invite or a token names its pool's authority."""
    digest = hashlib.sha256(ssl.PEM_cert_to_DER_cert(certificate)).digest()
    return base64.b32encode(digest).decode().lower()[:PIN_LETTERS]


def trusting(authority: str) -> ssl.SSLContext:
    """A context for a client that trusts the pool's authority, and no other."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.load_verify_locations(cadata=authority)
    return context


def serving() -> ssl.SSLContext:
    """A context for a server. `present` gives it a certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.num_tickets = 0
    return context


def present(context: ssl.SSLContext, key_and_certificate: str) -> None:
    """Use this certificate from the next connection on. The key is never written to a disk."""
    from kuntur.host.linux.secrets import in_memory

    with in_memory(key_and_certificate) as path:
        context.load_cert_chain(path)


def is_outside_validity(error: ssl.SSLCertVerificationError) -> bool:
    """Whether a certificate was refused because it has expired or is not valid yet."""
    return "expired" in error.verify_message or "not yet valid" in error.verify_message


def explain(error: BaseException) -> str:
    """Why a connection failed, in a user's terms."""
    if isinstance(error, ssl.SSLCertVerificationError):
        if is_outside_validity(error):
            return f"its {error.verify_message}; compare the two hosts' clocks"
        return "its certificate is not from this pool; another pool may have taken its address"
    if isinstance(error, ssl.SSLError):
        return f"it does not speak TLS as a pool does ({error.reason})"
    if isinstance(error, TimeoutError):
        return "it does not answer; a firewall may be in the way"
    if isinstance(error, OSError) and error.errno:
        return system.describe(error) if error.errno > 0 else str(error.strerror)
    return str(error) or type(error).__name__


def keep_alive(connection: socket.socket) -> None:
    """Notice within two minutes that a silent peer is gone, and send small writes at once."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    peers.probe_after(connection, 30, 10)
