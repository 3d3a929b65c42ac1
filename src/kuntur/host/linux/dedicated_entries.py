"""The entries of dedicated accounts in the system's lists of users and groups.

Apptainer, Podman, ssh and git refuse a user id that has no name. An account is added when it is
first used, and stays until Kuntur is uninstalled.
"""

import grp
import pwd
import subprocess
import threading

from kuntur.errors import KunturError
from kuntur.host import small_files
from kuntur.host.linux.accounts import DEDICATED_UIDS, dedicated_login, group_name, named

ENVIRONMENT = {"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"}
TOOL_SECONDS = 60
SHADOW = "/etc/shadow"
EXPIRED = "1"  # The day, counted from 1970.

_lock = threading.Lock()


def add(uid: int, home: str) -> None:
    """Give a dedicated account its user and group. Only the steps that are missing are taken.

    As a system account it gets no subordinate ids, so all that its jobs leave has its own id. As an
    expired one it is refused by cron, at, ssh and systemd, so a job cannot have something run
    later, when the account is another user's. useradd cannot make a system account expired.
    """
    name = dedicated_login(uid)
    with _lock:
        if not (found := named(name)):
            if not group_name(uid):
                _run("groupadd", "--system", f"--gid={uid}", name)
            ids = f"--uid={uid}", f"--gid={uid}", "--comment=Kuntur jobs"
            login = "--shell=/bin/false", "--no-create-home", f"--home-dir={home}"
            _run("useradd", "--system", "--no-log-init", *ids, *login, name)
        elif found.uid != uid:
            raise KunturError(f"the name {name} belongs to user {found.uid}", "rename that user")
        if can_log_in(uid):
            _run("usermod", f"--expiredate={EXPIRED}", name)
        if found and found.home != home:  # Last, since it fails while the account has a process.
            _run("usermod", f"--home={home}", name)


def can_log_in(uid: int) -> bool:
    """Whether a dedicated account has a name, and is not marked as expired."""
    name = dedicated_login(uid)
    if not (found := named(name)) or found.uid != uid:
        return False
    lines = small_files.read(SHADOW).decode(errors="replace").splitlines()
    entries = (line.split(":") for line in lines if line.startswith(f"{name}:"))
    return not any(fields[7:8] == [EXPIRED] for fields in entries)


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
