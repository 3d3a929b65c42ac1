"""Installs, starts and removes a shared host's systemd units.

The files are in /etc, where systemd can read them before /var is mounted, and where SELinux gives
them the label of a unit. `systemd` in the pool's directory has links to them. Without a running
systemd it has the files themselves, which `systemctl enable` can still link.
"""

import contextlib
import glob
import hashlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import time

from kuntur.errors import KunturError
from kuntur.host import membership, small_files, supervision
from kuntur.host.home import Home
from kuntur.host.linux import accounts, cgroups, daemons, processes, unit_files
from kuntur.host.linux.unit_files import JOBS, SHUTDOWN, SLICE

UNITS = "/etc/systemd/system"
AT_BOOT = f"{UNITS}/multi-user.target.wants"
RUNTIME_PROPERTIES = "/run/systemd/system.control"  # Where `set_cpu_weight` is kept.
LOGIND_FILE = "/etc/systemd/logind.conf.d/50-kuntur.conf"
LOGIND = """\
# Written by Kuntur. Or else a logout deletes the shared memory of that user's running jobs.
[Login]
RemoveIPC=no
"""
LINK = "enable-"  # Begins the name of a link, since systemctl refuses one that has its unit's name.
KEEPER = "keeper"  # In the jobs' unit, the cgroup of its own process and of the couriers.
STOP_SECONDS = 30


def has_systemd() -> bool:
    return os.path.isdir("/run/systemd/system")


def _systemctl(*words: str, check: bool = False) -> str:
    done = subprocess.run(["systemctl", *words], capture_output=True, text=True)
    if check and done.returncode:
        cause = f"`systemctl {' '.join(words)}` failed: {done.stderr.strip()}"
        raise KunturError(cause, "see `systemctl status 'kuntur-*'`")
    return done.stdout


def _read(path: str) -> str:
    return os.fsdecode(small_files.read(path))


def _home_line(home: Home) -> str:
    return unit_files.environment_lines({"KUNTUR_HOME": home.root})[0]


def _prefix(home: Home) -> str:
    """How the names of the pool's units begin. A second pool on one host has longer ones."""
    longer = f"kuntur-{hashlib.sha256(os.fsencode(home.root)).hexdigest()[:8]}"
    first = unit_files.environment_in(_read(f"{UNITS}/kuntur-helper.service"))
    is_second = os.path.exists(f"{UNITS}/{longer}-helper.service")
    return longer if is_second or (first and _home_line(home) not in first) else "kuntur"


def name_of(home: Home, role: str) -> str:
    return f"{_prefix(home)}-{role}.service"


def is_managed(home: Home, role: str) -> bool:
    """Whether systemd starts this pool's daemon of that role."""
    return has_systemd() and os.path.exists(f"{UNITS}/{name_of(home, role)}")


def is_enabled(home: Home) -> bool:
    """Whether the daemons start at boot."""
    return os.path.lexists(f"{AT_BOOT}/{name_of(home, 'helper')}")


def is_in_unit(home: Home, role: str, pid: int) -> bool:
    return f"/{name_of(home, role)}" in _read(f"/proc/{pid}/cgroup")


def install(home: Home, roles: list[str], variables: dict[str, str] | None) -> None:
    """Write the units for this installation. Without `variables`, they keep those that they have.
    It is left to root to enable them."""
    environment = unit_files.environment_lines({**(variables or {}), "KUNTUR_HOME": home.root})
    if variables is None:
        environment = unit_files.environment_in(_helpers_text(home)) or environment
    texts = unit_files.texts(home, _prefix(home), roles, environment)
    os.makedirs(home.path("systemd"), exist_ok=True)
    for path in _listed(home):
        if _unit_of(path) not in texts:
            os.unlink(path)
    if not (has_systemd() or any(map(os.path.islink, _listed(home)))):
        for name, text in texts.items():
            _write(home.path("systemd", name), text)
        return
    for role in roles:
        _share_log(home, role)
    if "manager" not in roles:  # This host was a head before its directory was moved away.
        for directory in (AT_BOOT, UNITS):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{directory}/{name_of(home, 'manager')}")
    changed = [_put_in_place(home, name, text) for name, text in texts.items()]
    if any(changed) and has_systemd():
        _systemctl("daemon-reload")
    if _write(LOGIND_FILE, LOGIND):
        _reload_logind()


def _listed(home: Home) -> list[str]:
    return glob.glob(f"{glob.escape(home.path('systemd'))}/*kuntur-*.service")


def _unit_of(listed: str) -> str:
    return os.path.basename(listed).removeprefix(LINK)


def _helpers_text(home: Home) -> str:
    name = name_of(home, "helper")
    return _read(f"{UNITS}/{name}") or _read(home.path("systemd", name))


def _write(path: str, text: str) -> bool:
    """Make `path` a plain file with this text, and return whether that was a change."""
    if _read(path) == text and not os.path.islink(path):
        return False
    try:
        with contextlib.suppress(FileExistsError):
            os.mkdir(os.path.dirname(path))
            os.chmod(os.path.dirname(path), 0o755)
        membership.write(Home(os.path.dirname(path)), os.path.basename(path), text[:-1], 0o644)
    except OSError as error:
        fix = "make that directory writable, and run `kuntur up`"
        raise KunturError(f"cannot write {path}: {error.strerror}", fix) from None
    return True


def _put_in_place(home: Home, name: str, text: str) -> bool:
    """Write one unit into /etc, and point its links there. Return whether that was a change."""
    path, listed = f"{UNITS}/{name}", home.path("systemd", name)
    if os.path.realpath(path) == os.devnull:  # Root has masked it.
        return False
    is_changed = _write(path, text)
    if os.path.isfile(listed):
        os.replace(listed, f"{listed}.old")  # Root may have edited it.
    for link in (home.path("systemd", LINK + name), *filter(os.path.islink, [f"{AT_BOOT}/{name}"])):
        if not os.path.islink(link) or os.readlink(link) != path:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(link)
            os.symlink(path, link)
    return is_changed


def _share_log(home: Home, role: str) -> None:
    """Let a daemon open its log, which systemd or `kuntur up` may have made for root alone."""
    with contextlib.suppress(OSError), open(home.log(role), "ab", opener=daemons.open_own) as log:
        if role != "helper":
            os.fchown(log.fileno(), 0, accounts.service().gid)
            os.fchmod(log.fileno(), 0o660)


def _reload_logind() -> None:
    if has_systemd():
        _systemctl("kill", "--signal=HUP", "systemd-logind.service")


def _update(home: Home, variables: dict[str, str] | None) -> None:
    install(home, supervision.roles(membership.load(home), is_shared=True), variables)


def repair(home: Home, variables: dict[str, str], *, restarts: bool) -> bool:
    """Bring the units up to date if all daemons are about to start, or if their Python is missing.
    Return whether daemons run outside their units, and so must be restarted."""
    roles = supervision.roles(membership.load(home), is_shared=True)
    pids = {role: pid for role in roles if (pid := daemons.holder(home, role))}
    has_strays = has_systemd() and not all(is_in_unit(home, *one) for one in pids.items())
    if restarts or has_strays:
        _update(home, None if is_enabled(home) else variables)
    elif any(map(_lacks_python, _listed(home))):
        _update(home, None)
    return has_strays


def _lacks_python(unit: str) -> bool:
    found = re.search(r"^Exec\w+=(.*) -P -m ", _read(unit), re.MULTILINE)
    return bool(found and not os.path.exists(shlex.split(found[1].replace("%%", "%"))[0]))


def start(home: Home, role: str) -> bool:
    """Start a daemon through systemd. False if this host has none."""
    if is_managed(home, role):
        _systemctl("start", name_of(home, role), check=True)
        return True
    return False


def stop(home: Home, roles: tuple[str, ...]) -> None:
    """Stop those that systemd runs, so that it does not start them again."""
    if names := [name_of(home, role) for role in roles if is_managed(home, role)]:
        _systemctl("stop", *names)


def _property(home: Home, role: str, name: str) -> str:
    return _systemctl("show", "--value", f"--property={name}", name_of(home, role)).strip()


def failed_status(home: Home, role: str) -> int | None:
    """The exit status of a daemon that systemd has started, if it has failed since."""
    if not is_managed(home, role) or _property(home, role, "Result") == "success":
        return None
    return int(_property(home, role, "ExecMainStatus") or 1)


def jobs_cgroups(home: Home) -> dict[str, str]:
    """The directories, by controller, of the cgroup that systemd delegates for jobs, runners and
    couriers. It is empty unless that unit runs."""
    if not (is_managed(home, JOBS) and (group := _property(home, JOBS, "ControlGroup"))):
        return {}
    found = cgroups.directories_of(group.lstrip("/"))
    return {kind: path for kind, path in found.items() if os.path.isdir(path)}


def start_jobs(home: Home) -> None:
    """Start the jobs' unit, and move its own process aside, so that its cgroup can limit children.
    The units are written first, since a host may have been upgraded without `kuntur up`."""
    if not has_systemd():
        return
    _update(home, None)
    _systemctl("start", "--no-block", name_of(home, SHUTDOWN))
    _systemctl("start", name_of(home, JOBS), check=True)
    pid = int(_property(home, JOBS, "MainPID") or 0)
    for path in set(jobs_cgroups(home).values()) if pid else ():
        with contextlib.suppress(OSError):
            os.makedirs(f"{path}/{KEEPER}", exist_ok=True)
            cgroups.write_control(f"{path}/{KEEPER}/cgroup.procs", pid)


def set_cpu_weight(weight: int) -> None:
    """Weigh all jobs against the users' sessions and the services."""
    _systemctl("set-property", "--runtime", SLICE, f"CPUWeight={weight}")


def jobs_are_stopping(home: Home) -> bool:
    """Whether systemd is about to end the jobs' unit, as it is at a shutdown."""
    return "stop" in _systemctl("list-jobs", "--no-legend", name_of(home, JOBS)).split()


def stop_jobs(home: Home) -> None:
    """End the jobs' unit with all that is left in it. It refuses `systemctl stop`."""
    if is_managed(home, JOBS) and (pid := int(_property(home, JOBS, "MainPID") or 0)):
        _systemctl("stop", name_of(home, SHUTDOWN))
        processes.send([pid], signal.SIGTERM)
        deadline = time.monotonic() + STOP_SECONDS
        while _property(home, JOBS, "ControlGroup") and time.monotonic() < deadline:
            time.sleep(0.1)


def files(home: Home) -> list[str]:
    """What `remove` deletes: the units, their links, and logind's setting. Overrides are
    root's own settings, and stay."""
    is_ours = _home_line(home) in _read(f"{UNITS}/{name_of(home, 'helper')}").splitlines()
    names = list(map(_unit_of, _listed(home))) if is_ours else []
    places = ("{}/{}", "{}/multi-user.target.wants/{}")
    paths = [place.format(UNITS, name) for name in names for place in places]
    return list(
        filter(os.path.lexists, [*paths, *([] if has_other_pools(home) else [LOGIND_FILE])])
    )


def has_other_pools(home: Home) -> bool:
    return bool({*glob.glob("kuntur-*helper.service", root_dir=UNITS)} - {name_of(home, "helper")})


def remove(home: Home) -> None:
    """Delete the `files` of a stopped pool, and tell systemd and logind."""
    is_last, names = not has_other_pools(home), list(map(_unit_of, _listed(home)))
    for path in files(home):
        os.unlink(path)
    if has_systemd():
        if is_last:
            shutil.rmtree(f"{RUNTIME_PROPERTIES}/{SLICE}.d", ignore_errors=True)
            _systemctl("stop", SLICE)
        _systemctl("reset-failed", *names)
        _systemctl("daemon-reload")
        _reload_logind()
