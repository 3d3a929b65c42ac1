"""What root sets up on a host that serves all of its users."""

import contextlib
import glob
import os
import shlex
import subprocess
import sys

from kuntur.errors import KunturError
from kuntur.host.home import SHARED_ROOT, Home
from kuntur.host.inherited import own_environment, public_environment
from kuntur.host.linux import accounts

IS_FOR_EVERY_WORKER = STARTS_ON_JOINING = False
SYSTEM_CONFIG = "/etc/kuntur/kuntur.conf"
ENABLED_UNITS = "/etc/systemd/system"
# Root owns each, and they are sticky: the service account cannot replace what root relies on.
DIRECTORIES = {"": 0o1775, "run": 0o1771, "log": 0o1771, "spool": 0o1770, "users": 0o711}
UNIT = """\
[Unit]
Description=Kuntur {role}
Wants=network-online.target
After=network-online.target remote-fs.target nss-user-lookup.target
# A daemon that cannot start on a full disk is tried until there is space.
StartLimitIntervalSec=0

[Service]
User={user}
{environment}
ExecStart={python} -P -m kuntur.{role}
StandardOutput=append:{log}
StandardError=inherit
UMask=0077
Restart=on-failure
RestartSec=1
# Runners and couriers outlive a restart, and with them the jobs.
KillMode=process
Delegate={delegate}

[Install]
WantedBy=multi-user.target
"""


def check(home: Home) -> None:
    """Raise unless this installation and directory can serve all users."""
    if problem := python_problem():
        raise problem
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
    options = ["--system", "--user-group", "--home-dir", home.root, "--shell", "/bin/false"]
    try:
        env = {"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"}
        subprocess.run(["useradd", *options, accounts.SERVICE], env=env, check=True)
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


def install(home: Home, roles: list[str], variables: dict[str, str]) -> None:
    """Write the units for systemd. It is left to root to enable them."""
    variables = {**variables, "KUNTUR_HOME": home.root}
    os.makedirs(home.path("systemd"), exist_ok=True)
    for role in roles:
        text = UNIT.format(
            role=role,
            user="root" if role == "helper" else accounts.SERVICE,
            environment="\n".join(f"Environment={_quoted('='.join(v))}" for v in variables.items()),
            python=_quoted(sys.executable),
            log=home.log(role).replace("%", "%%"),
            delegate="yes" if role == "helper" else "no",
        )
        with open(home.path("systemd", f"kuntur-{role}.service"), "w") as file:
            file.write(text)


def repair(home: Home, *, is_gone: bool) -> None:
    """Point the units to this Python, if theirs is missing or its Kuntur `is_gone`."""
    for path in glob.glob(f"{glob.escape(home.path('systemd'))}/kuntur-*.service"):
        with open(path) as file:
            before, start, rest = file.read().partition("\nExecStart=")
        python, options, after = rest.partition(" -P -m ")
        if not options or python == _quoted(sys.executable):
            continue
        if is_gone or not os.path.exists(shlex.split(python.replace("%%", "%"))[0]):
            with open(path, "w") as file:
                file.write(before + start + _quoted(sys.executable) + options + after)
            if is_enabled(home, after.split()[0].removeprefix("kuntur.")):
                subprocess.run(["systemctl", "daemon-reload"], check=False)


def _quoted(word: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n"}
    return f'"{word.translate(str.maketrans(escapes))}"'


def is_enabled(home: Home, role: str) -> bool:
    """Whether systemd runs this pool's daemon of that role."""
    unit = f"kuntur-{role}.service"
    enabled, ours = map(os.path.realpath, (f"{ENABLED_UNITS}/{unit}", home.path("systemd", unit)))
    return enabled == ours and os.path.isdir("/run/systemd/system")


def start(home: Home, role: str) -> bool:
    """Start a daemon through systemd. False unless this pool's unit for it has been enabled."""
    command = ["systemctl", "start", f"kuntur-{role}.service"]
    return is_enabled(home, role) and subprocess.run(command, check=False).returncode == 0


def can_limit(home: Home, helper: int | str) -> bool:
    from kuntur.host.delegation import Delegation

    return Delegation(home, helper).can_limit()


def advice(home: Home) -> str:
    units = home.path("systemd", "*.service")
    return f"To have systemd start them from now on, first run: systemctl enable {units}"
