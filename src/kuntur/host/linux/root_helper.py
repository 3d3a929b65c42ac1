"""Requests to the root helper."""

import asyncio
import contextlib
import json
import os
from typing import Any

from kuntur.errors import KunturError
from kuntur.host.home import Home

POLL_SECONDS = 0.1
HELPER_TIMEOUT_SECONDS = 10


async def ask(verb: str, account: str, word: str, number: int = 0) -> Any:
    """Send a request, and wait a while for a helper that is restarting. `number` is the
    runner's."""
    request = [verb, account, word, number] if number else [verb, account, word]
    for _ in range(int(HELPER_TIMEOUT_SECONDS / POLL_SECONDS)):
        with contextlib.suppress(OSError, ValueError):
            reader, writer = await asyncio.open_unix_connection(Home.HELPER_SOCKET)
            with contextlib.closing(writer):
                writer.write(json.dumps(request).encode() + b"\n")
                answer = json.loads(await reader.read())
            if isinstance(answer, dict):
                raise KunturError(**answer)
            return answer
        await asyncio.sleep(POLL_SECONDS)
    host = os.uname().nodename
    raise KunturError(f"the root helper on {host} is not running", "run `kuntur up` there as root")
