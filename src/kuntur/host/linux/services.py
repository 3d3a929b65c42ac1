"""What root sets up on a host that serves all of its users."""

import contextlib
import glob
import os
import pwd
import subprocess
import sys

from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.host.home import SHARED_ROOT, Home
from kuntur.host.inherited import own_environment, public_environment
from kuntur.host.linux import accounts, dedicated_entries, rlimits, units
from kuntur.host.linux.units import failed_status as failed_status
from kuntur.host.linux.units import install as install
from kuntur.host.linux.units import repair as repair
from kuntur.host.linux.units import stop as stop
from kuntur.host.linux.units import stop_jobs as stop_jobs

IS_FOR_EVERY_WORKER = STARTS_ON_JOINING = False
TOOLS = {"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"}
NO_SHELL = "/bin/false"
SYSTEM_CONFIG = "/etc/kuntur/kuntur.conf"
# Root owns each, and they are sticky: the service account cannot replace what root relies on.
DIRECTORIES = {"": 0o1775, "run": 0o1771, "log": 0o1771, "spool": 0o1770, "users": 0o711}


def check(home: Home) -> None:
    """Raise unless this installation and directory can serve all users."""
    if problem := python_problem():
        raise problem
    has_locks = bool(glob.glob("run/*.lock", root_dir=home.root))
    is_a_pools = has_locks or os.path.exists(home.path(system.HOST_NAME_FILE))
    for path in () if is_a_pools else map(home.path, (*filter(None, DIRECTORIES), "execute")):
        if os.path.lexists(path) and (not os.path.isdir(path) or os.listdir(path)):
            cause = f"{path} is in use, and a pool in {home.root} would take it over"
            raise KunturError(cause, "set KUNTUR_HOME to a new directory")
    above = os.path.dirname(home.root)
    while not os.path.exists(above):
        above = os.path.dirname(above)
    for path in filter(None, (above, own_environment().get("KUNTUR_CONFIG"))):
        if _as_nobody(["test", "-x" if path == above else "-r", path]):
            fix = f"use a place that all users can read, such as {SHARED_ROOT} and {SYSTEM_CONFIG}"
            raise KunturError(f"other users cannot reach {path}", fix)


def python_problem() -> KunturError | None:
    """Why other users cannot run Kuntur with this Python, or None."""
    if not _as_nobody([sys.executable, "-P", "-c", "import kuntur.errors, msgspec"]):
        return None
    return KunturError(
        f"other users cannot run Kuntur with {sys.executable}, so their jobs could not start",
        "install it where all can read: /usr/bin/python3 -m venv /opt/kuntur, then its pip",
    )


def _as_nobody(command: list[str]) -> int:
    nobody = accounts.Account("", accounts.NOBODY_UID, accounts.NOBODY_UID).becoming()
    try:
        env = public_environment()
        return subprocess.run(command, cwd="/", env=env, capture_output=True, **nobody).returncode
    except OSError:
        return 1


def lay_out(home: Home) -> None:
    """Make the pool's directories, with their owners and permissions."""
    if not accounts.named(accounts.SERVICE):
        _make_service_account(home)
    service = accounts.service()
    for name, mode in DIRECTORIES.items():
        os.makedirs(home.path(name), exist_ok=True)
        os.chown(home.path(name), 0, service.gid)
        os.chmod(home.path(name), mode)
    os.makedirs(home.path("execute"), exist_ok=True)
    hand_over(home, ["execute"])
    _link_config(home)


def _make_service_account(home: Home) -> None:
    options = ["--system", "--user-group", "--home-dir", home.root, "--shell", NO_SHELL]
    try:
        subprocess.run(["useradd", *options, accounts.SERVICE], env=TOOLS, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        fix = f"make a system account and group named {accounts.SERVICE} yourself, and try again"
        raise KunturError(f"cannot make the service account: {error}", fix) from None


def _link_config(home: Home) -> None:
    """Link the configuration file into the pool's directory, where daemons and commands find it."""
    link, named = home.path("kuntur.conf"), own_environment().get("KUNTUR_CONFIG")
    path = named or (SYSTEM_CONFIG if home.root == SHARED_ROOT else link)
    if not os.path.exists(path):
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.dirname(path))
            os.chmod(os.path.dirname(path), 0o755)
        with open(path, "x") as file:
            file.write("# This host's settings. After a change, run condor_reconfig.\n")
        os.chmod(path, 0o644)
    if not os.path.lexists(link):
        os.symlink(path, link)


def hand_over(home: Home, names: list[str]) -> None:
    """Give these files to the service account."""
    service = accounts.service()
    for name in names:
        os.chown(home.path(name), service.uid, service.gid, follow_symlinks=False)


def start(home: Home, role: str) -> bool:
    """Start a daemon through systemd. If there is none, return False, and leave the caller with the
    limits that the daemon should inherit."""
    rlimits.raise_hard()
    return units.start(home, role)


def has_other_pools(home: Home) -> bool:
    """Whether another shared pool on this host needs the accounts."""
    standard = Home(SHARED_ROOT)
    return units.has_other_pools(home) or (standard.is_shared and standard.root != home.root)


def uninstall(home: Home, *, removes_accounts: bool) -> None:
    """Remove a stopped pool's units and cgroups, and perhaps the accounts."""
    from kuntur.host.delegation import Delegation

    Delegation(home).remove_empty()
    units.remove(home)
    if removes_accounts:
        dedicated_entries.remove_all()
    if removes_accounts and has_made_account(home):
        _remove_service_account()


def has_made_account(home: Home) -> bool:
    """Whether the service account is as Kuntur makes it, for this pool or for one that has gone."""
    try:
        entry = pwd.getpwnam(accounts.SERVICE)
    except KeyError:
        return False
    is_pools = entry.pw_dir == home.root or not os.path.exists(entry.pw_dir)
    return entry.pw_shell == NO_SHELL and is_pools


def take_back(home: Home) -> None:
    """Take the directories that an uninstall leaves from the service account's group, whose number
    another account may get."""
    for path in map(home.path, DIRECTORIES):
        if os.path.isdir(path) and not os.path.islink(path):
            os.chown(path, 0, 0)


def _remove_service_account() -> None:
    try:
        subprocess.run(["userdel", accounts.SERVICE], env=TOOLS, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        fix = f"remove the account {accounts.SERVICE} yourself, and try again"
        raise KunturError(f"cannot remove the service account: {error}", fix) from None


def can_limit(home: Home, helper: int | str) -> bool:
    from kuntur.host.delegation import Delegation

    return Delegation(home, helper).can_limit()


def advice(home: Home) -> str:
    listed = home.path("systemd", "*.service")
    enable = f"To have systemd start them at every boot, run: systemctl enable {listed}"
    if not os.path.exists(units.LOGIND_FILE):
        return enable
    note = "So that a logout harms no job, RemoveIPC=no is now set for the whole host"
    return f"{enable}\n{note}, in {units.LOGIND_FILE}."
