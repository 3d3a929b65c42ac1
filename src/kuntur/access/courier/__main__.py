"""The courier's daemon: it takes tasks from the access point, and serves files to runners."""

import asyncio
import os

from kuntur.access.courier.tasks import Courier
from kuntur.config.settings.transfer import MAX_CONCURRENT_DOWNLOADS, MAX_CONCURRENT_UPLOADS
from kuntur.host.home import Home
from kuntur.host.peers import login_name
from kuntur.model.access_protocol import ToCourier
from kuntur.net import accepted_settings
from kuntur.net.daemon import run_daemon
from kuntur.net.link import dial
from kuntur.transfer.server.server import serve_files
from kuntur.transfer.server.spool import Spool


async def serve(home: Home) -> None:
    settings = accepted_settings.load()
    spool = Spool(home)
    limits = settings[MAX_CONCURRENT_UPLOADS], settings[MAX_CONCURRENT_DOWNLOADS]
    with serve_files(home, spool, *limits):
        async with asyncio.TaskGroup() as tasks:
            courier = Courier(login_name(os.getuid()), home, spool, tasks)
            await dial(Home.COURIERS_SOCKET, ToCourier, courier.serve)


if __name__ == "__main__":
    run_daemon("courier", serve)
    os._exit(0)  # Python would wait for a thread that is stuck on a hung mount.
