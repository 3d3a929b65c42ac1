"""Takes this host out of its pool, and deletes what Kuntur has set up on it."""

import contextlib
import os
import time
from typing import NamedTuple

from kuntur import config
from kuntur.agent.machine.description import execute_path
from kuntur.client.pool import Pool
from kuntur.client.progress_timeout import ProgressTimeout
from kuntur.config.settings.store import DATABASE_URL
from kuntur.errors import KunturError
from kuntur.host import membership, placement, supervision, system
from kuntur.host.home import Home
from kuntur.host.linux import directories, services, units
from kuntur.host.linux.accounts import SERVICE
from kuntur.launch import lifecycle, own_files
from kuntur.model import api

# By these a pool is found. They go last, so that an interrupted uninstall can be run again.
LAST = ("users", "run", membership.FILE)
POLL_SECONDS = 1


class Plan(NamedTuple):
    """What an uninstall would do on this host."""

    home: Home
    paths: list[str]
    scratch: list[str]  # The pool's own directory in EXECUTE, if that is set.
    removes_accounts: bool
    runs: int  # The jobs that run here now.
    only_copy: str  # What would be lost for good, or an empty text.


def plan(home: Home) -> Plan:
    """Look at the host, and change nothing."""
    marks = home.path(membership.FILE), home.lock("launch"), home.path(supervision.RESTORING)
    if not any(map(os.path.exists, marks)):
        raise KunturError(f"there is no pool in {home.root}", "set KUNTUR_HOME to its directory")
    if home.is_shared and not system.is_root():
        raise KunturError("only root may uninstall a shared host", "run it as root")
    execute = execute_path(config.load(), home)
    scratch = [execute] if execute != home.path("execute") and os.path.isdir(execute) else []
    paths = [*(units.files(home) if home.is_shared else []), *own_files.find(home), *scratch]
    removes_accounts = home.is_shared and not services.has_other_pools(home)
    runs = supervision.count_runs(home) if lifecycle.running(home) else 0
    return Plan(home, paths, scratch, removes_accounts, runs, _only_copy(home))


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
    while supervision.count_runs(home):
        timeout.check()
        time.sleep(POLL_SECONDS)


def leave(home: Home, grace: float) -> KunturError | None:
    """Leave the pool and stop the daemons. Return why the manager could not be told, if so."""
    own, problem, has_left = membership.load(home), None, False
    if own and not own.first and own.role != "user":
        try:
            if not lifecycle.running(home):
                lifecycle.up(home)
            pool = Pool(home, start=False)
            pool.call("close", {"grace": grace})
            pool.call("leave", {})
            has_left = True
        except KunturError as error:
            fix = f"run `kuntur revoke {own.name}` on the head"
            problem = KunturError(f"the manager may still list this host: {error.cause}", fix)
    lifecycle.down(home, None if has_left else grace)  # A former member would get no answer.
    return problem


def delete(plan: Plan) -> list[str]:
    """Delete what the plan lists, and return what is left in the pool's directory."""
    home, is_shared = plan.home, plan.home.is_shared
    if is_shared:
        services.uninstall(home, removes_accounts=plan.removes_accounts)
    placement.forget(home.root)

    def turn(path: str) -> int:
        top = os.path.relpath(path, home.root).partition("/")[0]
        return LAST.index(top) if top in LAST else -1

    for path in sorted([*plan.scratch, *own_files.find(home)], key=turn):
        if os.path.isdir(path) and not os.path.islink(path):
            directories.remove(path)
        else:
            os.unlink(path)
    if not os.environ.get("KUNTUR_HOME"):  # Or else somebody may have made it for the pool.
        with contextlib.suppress(OSError):
            os.rmdir(home.root)
            return []
    if is_shared:
        services.take_back(home)
    return list(map(home.path, sorted(os.listdir(home.root))))


def describe(plan: Plan) -> list[str]:
    """A line for each thing that will go."""
    own, lines = membership.load(plan.home), list(plan.paths)
    if plan.home.is_shared:
        lines.append("the pool's cgroups")
    if plan.removes_accounts:
        lines.append("the dedicated accounts")
    if plan.removes_accounts and services.has_made_account(plan.home):
        lines.append(f"the account {SERVICE}")
    if own and not own.first and own.role != "user":
        lines.append(f"the membership of {own.name} in the pool at {own.managers[0]}")
    return lines
