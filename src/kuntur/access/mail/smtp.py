"""Passes one message to the site's SMTP server, with TLS and a login."""

import contextlib
import os
import smtplib
import ssl
import stat
from email.message import EmailMessage

from kuntur.config import Config
from kuntur.config.settings import mail
from kuntur.config.settings.general import FULL_HOSTNAME
from kuntur.errors import KunturError

TIMEOUT_SECONDS = 30
IMPLICIT_TLS_PORT = 465
THIS_HOST = ("localhost", "127.0.0.1")

Refusals = dict[str, tuple[int, bytes]]  # The server's answer, by recipient.


def send(message: EmailMessage, recipients: list[str], config: Config) -> Refusals:
    """Send the message, and return the recipients that were refused.

    Raises OSError if the server could not be used, and KunturError if the settings must change.
    """
    host, _, port = config[mail.SMTP_SERVER].partition(":")
    mode, user = config[mail.SMTP_TLS], config[mail.SMTP_USER]
    if mode == "auto" and port == str(IMPLICIT_TLS_PORT):
        mode = "implicit"
    elif mode == "auto" and user:
        mode = "starttls"
    elif mode == "none" and user:
        raise KunturError("the password is never sent without TLS", "remove SMTP_TLS = none")
    password = _password(config) if user else ""
    with contextlib.closing(_connect(host, int(port or 0), mode, config)) as server:
        if user:
            server.login(user, password)
        try:
            refused = server.send_message(message, to_addrs=recipients)
        except smtplib.SMTPRecipientsRefused as error:
            # After a 421 the server has hung up, and the others have got nothing either.
            refused = dict.fromkeys(recipients, (421, b"The server hung up")) | error.recipients
        with contextlib.suppress(OSError):  # A failure now must not send the mail again.
            server.quit()
    return refused


def _connect(host: str, port: int, mode: str, config: Config) -> smtplib.SMTP:
    """Connect, and begin TLS as `mode` says. The certificate must be valid for `host`."""
    name = config[FULL_HOSTNAME]
    try:
        if mode == "implicit":
            return smtplib.SMTP_SSL(host, port, name, timeout=TIMEOUT_SECONDS, context=_tls(config))
        with contextlib.ExitStack() as on_failure:
            server = smtplib.SMTP(host, port, name, TIMEOUT_SECONDS)
            on_failure.callback(server.close)
            server.ehlo_or_helo_if_needed()
            if mode != "none" and server.has_extn("starttls"):
                server.starttls(context=_tls(config))
            elif mode == "starttls":
                raise KunturError(f"{host} offers no STARTTLS", "name a port that does, often 587")
            on_failure.pop_all()
            return server
    except ssl.SSLCertVerificationError as error:
        # A host's own relay usually has a self-signed one, and nothing crosses a network to it.
        if mode == "auto" and host in THIS_HOST:
            return _connect(host, port, "none", config)
        cause = f"the certificate of {host} is not trusted: {error.verify_message}"
        raise KunturError(cause, "correct SMTP_SERVER, or set SMTP_CA_FILE") from None


def _tls(config: Config) -> ssl.SSLContext:
    path = config[mail.SMTP_CA_FILE]
    try:
        return ssl.create_default_context(cafile=config.path(path) if path else None)
    except OSError as error:
        raise KunturError(f"cannot use SMTP_CA_FILE, {path}: {error.strerror}") from None


def _password(config: Config) -> str:
    """The password in SMTP_PASSWORD_FILE. A file that others can read is refused."""
    if not (name := config[mail.SMTP_PASSWORD_FILE]):
        raise KunturError("SMTP_USER has no password", "set SMTP_PASSWORD_FILE")
    path = config.path(name)
    fix = "give it to the account that runs the pool, with mode 600"
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            if os.fstat(file.fileno()).st_mode & (stat.S_IRWXG | stat.S_IRWXO):
                raise KunturError(f"other users have access to the password in {path}", fix)
            password = file.read().strip("\r\n")
    except OSError as error:
        raise KunturError(f"cannot read {path}: {error.strerror}", fix) from None
    if not (password and password.isascii() and password.isprintable()):
        raise KunturError(f"{path} must hold only the password, as one line of ASCII")
    return password
