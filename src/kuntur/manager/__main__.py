"""The entry point of the manager's process, which opens its sockets while it is the leader."""

import contextlib
import gc

from kuntur.host.home import Home
from kuntur.host.linux.memory import give_back_large_blocks
from kuntur.manager.engine.engine import Engine
from kuntur.manager.leadership import run_as_leader
from kuntur.manager.server.connections import Links
from kuntur.model.access_protocol import FromAccess
from kuntur.model.runs import FromAgent
from kuntur.net.daemon import run_daemon
from kuntur.net.link import listen


async def serve(home: Home) -> None:
    gc.freeze()  # The garbage collector need not scan imported modules again.
    give_back_large_blocks()
    await run_as_leader(home, _open_sockets)


async def _open_sockets(engine: Engine) -> None:
    links = Links(engine)
    async with (
        _tls_server(engine, links),
        listen(Home.AGENTS_SOCKET, FromAgent, links.serve_agent),
        listen(Home.ACCESS_SOCKET, FromAccess, links.serve_access),
    ):
        await engine.crashed


def _tls_server(engine: Engine, links: Links) -> contextlib.AbstractAsyncContextManager[None]:
    """Return the context that serves the TLS port. A personal pool opens no port."""
    if not engine.members.own:
        return contextlib.nullcontext()
    from kuntur.manager.server.tls_server import serve_tls

    return serve_tls(engine, links, engine.members.own)


if __name__ == "__main__":
    run_daemon("manager", serve)
