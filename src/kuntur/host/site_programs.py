"""Programs that a site names, which a daemon runs and must not leave behind."""

import asyncio
import contextlib
import subprocess
from collections.abc import AsyncIterator, Mapping

from kuntur.host import processes


@contextlib.asynccontextmanager
async def running(
    command: list[str], environment: Mapping[str, str], directory: str, longest_line: int
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run a program, and kill it and its children after the block. Its output is a pipe, and its
    errors go to the daemon's log."""
    process = await asyncio.create_subprocess_exec(
        *command,
        env=environment,
        cwd=directory,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
        limit=longest_line,
    )
    try:
        yield process
    finally:
        processes.kill_group(process.pid)
