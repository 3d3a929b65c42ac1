"""kuntur web: the dashboard."""

import asyncio
import secrets
import signal
import socket

from aiohttp import web

from kuntur.cli.arguments.connect import POOL, connect
from kuntur.cli.arguments.options import Command, Option, warn
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.host import installation
from kuntur.net.link import serve_http
from kuntur.net.ports import plain_listener
from kuntur.web import server

COMMAND = Command(
    "kuntur web [options]",
    "Serve a dashboard of the pool and your jobs until Ctrl-C, and print the link that logs in.",
    [
        Option("port", "N", "Listen on this port. The default is any free port."),
        Option(
            "listen",
            "ADDRESS",
            "Listen on this address. The default, 127.0.0.1, serves only this machine.",
        ),
        POOL,
    ],
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    if arguments.words:
        raise KunturError(f"{arguments.words[0]!r} was not expected", f"usage: {COMMAND.usage}")
    host, port = arguments.last("listen") or "127.0.0.1", arguments.integer("port") or 0
    if not 0 <= port <= 65535:
        raise KunturError(f"{port} is not a port", "give one up to 65535")
    installation.pin(["pcre2"])
    server.plotting_library()
    listener = plain_listener(host, port, "choose another with -port or -listen")
    if host not in server.LOOPBACK:
        warn("the dashboard is plain HTTP, so the network can read its key; ssh -L is safer")
    pool = connect(arguments, POOL)
    pool.site()
    if type(pool) is Pool:
        pool = Pool(pool.home, start=False)  # Or an open page would undo `kuntur down`.
    key = secrets.token_urlsafe(24)
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    link = f"http://{f'[{name}]' if ':' in name else name}:{listener.getsockname()[1]}/#key={key}"
    asyncio.run(_serve(listener, server.application(pool, key, host), link))
    return 0


async def _serve(listener: socket.socket, application: web.Application, link: str) -> None:
    stopped = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
    async with serve_http(listener, application):
        print(f"Open this link. Whoever has it acts as you. Ctrl-C stops it.\n{link}", flush=True)
        await stopped.wait()
