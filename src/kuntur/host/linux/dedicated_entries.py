"""The entries of dedicated accounts in the system's lists of users and groups.

Apptainer, Podman, ssh and git refuse a user id that has no name. An account is added when it is
first used, and stays until Kuntur is uninstalled.
"""

import grp
import pwd
import subprocess
import threading

from kuntur.errors import KunturError
from kuntur.host.linux.accounts import DEDICATED_UIDS, dedicated_login, named

ENVIRONMENT = {"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"}
TOOL_SECONDS = 60

_lock = threading.Lock()
_added: set[int] = set()


def add(uid: int, home: str) -> None:
    """Give a dedicated account its user and group, unless it has them.

    As a system account it gets no subordinate ids, so all that its jobs leave has its own id. As an
    expired one it is refused by cron, at, ssh and systemd, so a job cannot have something run
    later, when the account is another user's.
    """
    name = dedicated_login(uid)
    with _lock:
        if uid in _added and named(name):
            return
        if not _has_group(uid):
            _run("groupadd", "--system", f"--gid={uid}", name)
        if not named(name):
            ids = f"--uid={uid}", f"--gid={uid}", "--comment=Kuntur jobs"
            _run("useradd", "--system", "--no-log-init", "--no-create-home", *ids, name)
        _run("usermod", "--expiredate=1", "--shell=/bin/false", f"--home={home}", name)
        _added.add(uid)


def remove_all() -> list[str]:
    """Remove the user and group of every dedicated account, and return their names. The pool must
    have been stopped."""
    names = set(map(dedicated_login, DEDICATED_UIDS))
    users = names & {entry.pw_name for entry in pwd.getpwall()}
    for name in users:
        _run("userdel", name)
    groups = names & {entry.gr_name for entry in grp.getgrall()}  # Some systems' userdel left them.
    for name in groups:
        _run("groupdel", name)
    return sorted(users | groups)


def _has_group(gid: int) -> bool:
    try:
        grp.getgrgid(gid)
    except KeyError:
        return False
    return True


def _run(*argv: str) -> None:
    try:
        done = subprocess.run(
            argv, env=ENVIRONMENT, capture_output=True, text=True, timeout=TOOL_SECONDS
        )
    except (OSError, subprocess.SubprocessError) as error:
        cause = f"cannot run {argv[0]} for {argv[-1]}: {error}"
        raise KunturError(cause, "install the package that has it") from None
    if done.returncode:
        cause = f"{argv[0]} failed for {argv[-1]}: {' '.join(done.stderr.split())}"
        raise KunturError(cause, "fix that, and try again")
