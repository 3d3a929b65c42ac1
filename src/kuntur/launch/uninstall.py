"""Takes this host out of its pool, and deletes what Kuntur has set up on it."""

import contextlib
import fnmatch
import os
import time
from typing import NamedTuple

from kuntur import config
from kuntur.agent.machine.description import execute_path
from kuntur.client.pool import Pool
from kuntur.client.progress_timeout import ProgressTimeout
from kuntur.config.settings.store import DATABASE_URL
from kuntur.errors import KunturError
from kuntur.host import membership, placement
from kuntur.host.home import Home
from kuntur.host.linux import directories, services, units
from kuntur.host.linux.accounts import SERVICE
from kuntur.host.supervision import count_runs
from kuntur.launch import lifecycle
from kuntur.model import api

# What Kuntur keeps in a pool's directory. All else there is somebody's own, such as a backup.
STATE = (
    *("run", "log", "spool", "execute", "users", "systemd", "tokens", "cache", "cache-*"),
    *("pool.json", "token", "authority.pem", "keys.????", "hostname", "settings-of-backup"),
    *("queue.made", "queue.sqlite*", "queue.replaced.sqlite*", "queue.moved.sqlite*"),
    *("restore.unfinished", "head-settings.json"),
)
POLL_SECONDS = 1


class Plan(NamedTuple):
    """What an uninstall would do on this host."""

    home: Home
    paths: list[str]
    execute: str
    removes_accounts: bool
    runs: int  # The jobs that run here now.
    only_copy: str  # What would be lost for good, or an empty text.


def plan(home: Home) -> Plan:
    """Look at the host, and change nothing."""
    is_up, own = bool(lifecycle.running(home)), membership.load(home)
    if not (own or home.is_shared or os.path.exists(home.lock("launch"))):
        raise KunturError(f"there is no pool in {home.root}", "set KUNTUR_HOME to its directory")
    names = [name for name in sorted(os.listdir(home.root)) if _is_state(home, name)]
    paths = [*(units.files(home) if home.is_shared else []), *map(home.path, names)]
    execute = execute_path(config.load(), home)
    paths += [execute] if execute not in paths and os.path.isdir(execute) else []
    removes_accounts = home.is_shared and not services.has_other_pools(home)
    return Plan(
        home, paths, execute, removes_accounts, count_runs(home) if is_up else 0, _only_copy(home)
    )


def _is_state(home: Home, name: str) -> bool:
    if name == "kuntur.conf":
        return os.path.islink(home.path(name))
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in STATE)


def _only_copy(home: Home) -> str:
    own = membership.load(home)
    if own and own.role in ("worker", "user"):
        return ""
    if not own or own.first:
        if config.load()[DATABASE_URL]:
            return "the head's keys, and its jobs' spooled files and checkpoints"
        return "the queue and its history"
    with contextlib.suppress(KunturError):
        if not Pool(home, start=False).summary({"host": own.name})["groups"]:
            return ""
    return "the spooled files and checkpoints of the jobs that were submitted here"


def drain(home: Home) -> None:
    """Let no job start here, and wait until those that run have ended."""
    request = api.Manage(action="drain", pace="peaceful", reason="kuntur uninstall")
    Pool(home, start=False).call("manage", request)
    timeout = ProgressTimeout("the running jobs to end", float("inf"))
    while count_runs(home):
        timeout.check()
        time.sleep(POLL_SECONDS)


def leave(home: Home, grace: float) -> KunturError | None:
    """Leave the pool and stop the daemons. Return why the manager could not be told, if so."""
    own, problem = membership.load(home), None
    if own and not own.first and own.role != "user":
        try:
            if not lifecycle.running(home):
                lifecycle.up(home)
            pool = Pool(home, start=False)
            pool.call("close", {"grace": grace})
            pool.call("leave", {})
        except KunturError as error:
            fix = f"run `kuntur revoke {own.name}` on the head"
            problem = KunturError(f"the manager may still list this host: {error.cause}", fix)
    lifecycle.down(home, grace)
    return problem


def delete(plan: Plan) -> list[str]:
    """Delete what the plan lists, and return what is left in the pool's directory."""
    home = plan.home
    if home.is_shared:
        services.uninstall(home, removes_accounts=plan.removes_accounts)
    directories.remove(plan.execute)
    placement.forget(home.root)
    # The membership goes last, so that an interrupted uninstall can be run again.
    names = filter(lambda name: _is_state(home, name), os.listdir(home.root))
    for name in sorted(names, key=lambda name: name in (membership.FILE, "users")):
        if os.path.isdir(path := home.path(name)) and not os.path.islink(path):
            directories.remove(path)
        else:
            os.unlink(path)
    if left := sorted(os.listdir(home.root)):
        return list(map(home.path, left))
    with contextlib.suppress(OSError):  # It may be a mount point.
        os.rmdir(home.root)
    return []


def describe(plan: Plan) -> list[str]:
    """A line for each thing that will go."""
    own, lines = membership.load(plan.home), list(plan.paths)
    if plan.home.is_shared:
        lines.append("the pool's cgroups")
    if plan.removes_accounts:
        lines.append(f"the account {SERVICE}, and the dedicated accounts")
    if own and not own.first and own.role != "user":
        lines.append(f"the membership of {own.name} in the pool at {own.managers[0]}")
    return lines
