"""Detects the owner's activity: typing, a graphical session, and the use of the cores."""

import contextlib
import glob
import os
import subprocess
import time
from collections.abc import Collection, Iterable

from kuntur.host.linux import processes

LOGIND = "logind"
SESSIONS = "/run/systemd/sessions"
GRAPHICAL = ("x11", "wayland", "mir")
LOGIND_SECONDS = 2


def last_typing(patterns: Iterable[str], jobs_terminals: Collection[int]) -> float:
    """When any of these devices was last read from. Linux notes that at once after a pause of
    8 seconds, and never for output."""
    latest = 0.0
    for pattern in patterns:
        for path in glob.iglob(os.path.join("/dev", pattern)):
            with contextlib.suppress(OSError):
                status = os.stat(path)
                if status.st_rdev not in jobs_terminals:
                    latest = max(latest, status.st_atime)
    return latest


def last_graphical_use(directory: str = SESSIONS) -> float:
    """When a graphical session was last used. A desktop that tells logind nothing counts as in use
    for as long as it is in front."""
    try:
        ids = [name for name in os.listdir(directory) if name.isalnum()]
    except OSError:
        ids = []
    if not ids:
        return 0
    wanted = [f"--property={n}" for n in ("Class", "Type", "Active", "IdleHint", "IdleSinceHint")]
    try:
        shown = subprocess.run(
            ["loginctl", "show-session", *wanted, *ids],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=LOGIND_SECONDS,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return 0
    sessions = (
        dict(line.partition("=")[::2] for line in one.splitlines()) for one in shown.split("\n\n")
    )
    return max(map(_last_use, sessions), default=0)


def _last_use(session: dict[str, str]) -> float:
    if session.get("Type") not in GRAPHICAL or not session.get("Class", "").startswith("user"):
        return 0
    if session.get("IdleHint") == "no":
        return time.time() if session.get("Active") == "yes" else 0
    microseconds = session.get("IdleSinceHint", "")
    return int(microseconds) / 1e6 if microseconds.isdecimal() else 0


def busy_seconds() -> float:
    """The CPU time of all cores since the machine started, without interrupts and I/O waits."""
    with open("/proc/stat", "rb") as lines:
        user, nice, system = map(int, lines.readline().split()[1:4])
    return (user + nice + system) / processes.TICKS_PER_SECOND
