"""A real SMTP server on loopback."""

import asyncio
import contextlib
import email
import email.policy
import threading

from aiosmtpd.smtp import SMTP


class Relay:
    def __init__(self):
        self.address = ""
        self.mail = []  # The recipients and the message.
        self.refusals = []  # The next answers to a message.

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            return self.refusals.pop(0)
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mail.append((envelope.rcpt_tos, message))
        return "250 OK"


@contextlib.contextmanager
def serve_relay():
    relay, loop = Relay(), asyncio.new_event_loop()
    listen = loop.create_server(lambda: SMTP(relay, hostname="relay", loop=loop), "127.0.0.1", 0)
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
        loop.close()
