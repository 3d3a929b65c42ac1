"""Keeps a desktop from suspending by itself while jobs run, with logind's inhibitor locks.

An `idle` lock stops only logind's own timer. GNOME has another, which only a `sleep` lock stops,
but that also refuses a person who asks for a suspend. So the `sleep` lock is held only while
nobody uses the console, and timers fire only then.
"""

import atexit
import contextlib
import logging
import os
import subprocess
import threading
import time

from kuntur.host.home import Home
from kuntur.host.linux import daemons, presence
from kuntur.host.supervision import count_runs

WHO, WHY = "Kuntur", "Batch jobs are running"
CONSOLES = ("tty[0-9]*",)
IN_USE_SECONDS = 30
RELEASE_SECONDS = 10

log = logging.getLogger(__name__)


def _wanted(home: Home) -> set[str]:
    if not count_runs(home):
        return set()
    last_use = max(presence.last_graphical_use(), presence.last_typing(CONSOLES, ()))
    return {"idle"} if time.time() - last_use < IN_USE_SECONDS else {"idle", "sleep"}


def start(home: Home) -> None:
    """Hold the locks in a thread of this daemon. They end with its process."""
    if os.path.isdir(presence.SESSIONS):
        threading.Thread(target=_hold, args=[home], name="inhibitor", daemon=True).start()


def _hold(home: Home) -> None:
    held: dict[str, subprocess.Popen[bytes]] = {}
    # They would end by themselves, but only after systemd has reported them as left over.
    atexit.register(lambda: [process.communicate() for process in list(held.values())])
    while True:
        kinds = _wanted(home)
        for kind in held.keys() - kinds:
            if said := held.pop(kind).communicate()[1]:
                log.warning("logind gave no %s lock: %s", kind, said.decode(errors="replace"))
        for kind in kinds - held.keys():
            command = ["systemd-inhibit", f"--what={kind}", f"--who={WHO}", f"--why={WHY}", "cat"]
            with contextlib.suppress(OSError):
                held[kind] = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stderr=subprocess.PIPE
                )
        time.sleep(daemons.until_next_heartbeat())


def await_release() -> None:
    """Wait until the locks have gone, which takes a moment after the last job."""
    deadline = time.monotonic() + RELEASE_SECONDS
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        while os.path.isdir(presence.SESSIONS) and time.monotonic() < deadline:
            if WHY.encode() not in subprocess.check_output(["systemd-inhibit", "--list"]):
                return
            time.sleep(0.2)
