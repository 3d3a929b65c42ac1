"""A real SMTP server on loopback."""

import asyncio
import contextlib
import datetime
import email
import email.policy
import ssl
import threading

from aiosmtpd.smtp import SMTP, AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PASSWORD = "correct horse"


class Relay:
    def __init__(self):
        self.address = ""
        self.mail = []  # The recipients and the message.
        self.refusals = []  # The next answers to a message.
        self.recipient_refusals = {}  # The next answers to a recipient, by address.
        self.sessions = []  # For each mail: the name in EHLO, and whether it came over TLS.
        self.logins = []  # Each user and password that it was given.

    def authenticate(self, server, session, envelope, mechanism, given):
        self.logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=given.password.decode() == PASSWORD, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if answers := self.recipient_refusals.get(address):
            return answers.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            return self.refusals.pop(0)
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.sessions.append((session.host_name, bool(server.transport.get_extra_info("cipher"))))
        self.mail.append((envelope.rcpt_tos, message))
        return "250 OK"


def certify(path, name="localhost"):
    """A server's TLS context. Its self-signed certificate, and its key, are written to `path`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path.write_bytes(
        builder.sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


@contextlib.contextmanager
def serve_relay(starttls=None, implicit=None, port=0):
    """It takes a login even without TLS, so that a password sent that way is seen."""
    relay, loop = Relay(), asyncio.new_event_loop()
    options = {"authenticator": relay.authenticate, "auth_require_tls": False}
    options |= {"hostname": "relay", "loop": loop, "tls_context": starttls}
    listen = loop.create_server(lambda: SMTP(relay, **options), "127.0.0.1", port, ssl=implicit)
    server = loop.run_until_complete(listen)
    relay.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield relay
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        server.close()
        for task in asyncio.all_tasks(loop):  # Of clients that have only just hung up.
            task.cancel()
            loop.run_until_complete(asyncio.wait([task]))
        loop.close()
