"""Tells the files that Kuntur has made in a pool's directory from those of somebody else.

KUNTUR_HOME may name a directory that has other uses, and people put backups there. So a name such
as `log` or `queue.sqlite.bak` does not show that a thing is Kuntur's.
"""

import os
import re
import stat

from kuntur.host.home import Home

_DAEMON = r"(helper|manager|access|courier|agent|runner|probe)(-\d+)?(\..+)?"
_SQLITE = r"(-wal|-shm|-journal)?"
_DRAFT = r"(\.[0-9a-f]{8})?"  # What an interrupted write leaves.
# These are Kuntur's, with all that is in them.
WHOLE = (
    rf"(pool\.json|token|authority\.pem|head-settings\.json){_DRAFT}",
    rf"queue\.((replaced|moved)\.)?sqlite{_SQLITE}|queue\.(replaced|moved)\.sqlite\.\d+{_SQLITE}",
    r"queue\.made|hostname|keys\.[0-9a-f]{4}|settings-of-backup|restore\.unfinished|cache-\d+",
)
# In each of these directories, the entries that are Kuntur's.
ENTRIES = {
    "log": rf"({_DAEMON}|audit)\.log(\.old)?",
    "run": rf"({_DAEMON}|launch)\.(lock|installation|restarts)(\.[0-9a-f]+)?|\w+\.sock"
    rf"|runs|wanted|settings\.json{_DRAFT}",
    "spool": rf"incoming|staged|jobs|(courier|owners)\.db{_SQLITE}",
    "execute": r"dir_\d+.*|podman|probe\w{8}|[0-9a-f]{12}(-\d+)?|runner-\d+",
    "cache": r"\d+(\.-?\d+){4}",
    "tokens": r".+\.json(\..+)?",
    "systemd": r"(enable-)?kuntur-.+\.service(\.old)?",
}
ACCOUNT_MODE = 0o710  # What the root helper gives to an account's directory.


def find(home: Home) -> list[str]:
    """The paths that can be deleted whole. A directory that also has other things is replaced by
    Kuntur's entries in it. No link is followed."""
    found = []
    for name in sorted(os.listdir(home.root)):
        path = home.path(name)
        if os.path.islink(path):
            found += [path] if name == "kuntur.conf" else []
        elif name in (*ENTRIES, "users") and os.path.isdir(path):
            entries = sorted(os.listdir(path))
            own = [f"{path}/{one}" for one in entries if _is_own(home, name, one)]
            found += [path] if len(own) == len(entries) else own
        elif any(re.fullmatch(pattern, name) for pattern in WHOLE):
            found.append(path)
    return found


def _is_own(home: Home, directory: str, name: str) -> bool:
    if directory == "users":
        mode = os.lstat(home.path(directory, name)).st_mode
        has_spool = os.path.isdir(home.path(directory, name, "spool"))
        return stat.S_ISDIR(mode) and (stat.S_IMODE(mode) == ACCOUNT_MODE or has_spool)
    return bool(re.fullmatch(ENTRIES[directory], name))
