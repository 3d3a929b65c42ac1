"""The root helper: the one daemon that keeps root's rights.

It starts Kuntur's own programs as users, for the service account alone, and uses nothing but the
standard library.
"""

import contextlib
import json
import logging
import os
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from kuntur.errors import KunturError
from kuntur.helper.removal import remove_user
from kuntur.host import accounts, daemons, installation, supervision
from kuntur.host.accounts import Account
from kuntur.host.delegation import Delegation
from kuntur.host.home import Home
from kuntur.host.inherited import RUNNER_NUMBER, numbered
from kuntur.host.linux import dedicated_entries, frames, units
from kuntur.host.linux.isolation import LAUNCHER_MODULE, Plan
from kuntur.host.peers import peer_process
from kuntur.host.top_cgroup import Totals

MAX_REQUEST_BYTES = 1 << 20
SWEEP_SECONDS = 300
PROBE_SECONDS = 900
# With -s, Python runs nothing from the account's home. A runner starts with root's rights.
PYTHON = (sys.executable, "-P", "-s", "-m")
SIGNALS = {"CONT": signal.SIGCONT, "TERM": signal.SIGTERM, "KILL": signal.SIGKILL}

log = logging.getLogger(__name__)


class Helper:
    """The requests that the helper serves for an account: start, signal, sweep and probe."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.service = accounts.service()
        self.groups = self._find_groups()

    def _find_groups(self) -> Delegation:
        try:
            units.start_jobs(self.home)
        except KunturError as error:
            log.warning("jobs get no unit of their own: %s", error)
        return Delegation(self.home)

    def start(self, account: Account, role: str, number: int) -> int:
        """Start the account's courier or runner, and return its process id."""
        module = daemons.USERS_MODULES[role]
        name = self.home.daemon_name(numbered(role, number), account.name)
        with open(daemons.open_own(self.home.lock(name), os.O_RDWR), "rb") as lock:
            os.fchown(lock.fileno(), 0, self.service.gid)
            os.fchmod(lock.fileno(), 0o640)
            child = self._spawn(account, role, number, module, lock)
        threading.Thread(target=child.wait, daemon=True).start()
        return child.pid

    def signal(self, account: Account, words: str, number: int) -> int:
        """Signal one of the account's daemons. `words` are its role and the signal's name."""
        role, how = words.split()
        if role not in daemons.USERS_MODULES:
            raise KunturError(f"{role[:40]!r} is not a user's daemon")
        name = self.home.daemon_name(numbered(role, number), account.name)
        if (pid := daemons.holder(self.home, name) or 0) > 0:
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                if os.stat(f"/proc/{pid}").st_uid == account.uid:
                    os.kill(pid, SIGNALS[how])
        return 0

    def sweep(self, account: Account, order: str, number: int) -> int:
        """Kill one of the account's runners and its jobs, and have what they left removed."""
        self.groups.kill(account, number)
        child = self._spawn(account, "runner", number, "kuntur.agent.sweep", subprocess.PIPE)
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.communicate(order.encode(), SWEEP_SECONDS)
        child.kill()
        self.groups.kill(account, number)  # A cgroup cannot be removed until its last exit is over.
        if child.wait():
            raise KunturError(f"could not clean up after the jobs of account {account.name}")
        if not account.home:
            shutil.rmtree(self.home.of(account.name).root)
            os.unlink(self.home.log(self.home.daemon_name("runner", account.name)))
        return 0

    def probe(self, account: Account, settings: str, number: int) -> str:
        """Try the container runtimes as the account, and return what the probe prints."""
        module, pipe = "kuntur.agent.containers.probe", subprocess.PIPE
        with self._spawn(account, "probe", number, module, pipe, pipe) as child:
            try:
                return child.communicate(settings.encode(), PROBE_SECONDS)[0].decode()
            except subprocess.TimeoutExpired:
                child.kill()
                raise KunturError(f"the runtimes did not answer in {PROBE_SECONDS} s") from None

    def _spawn(
        self, account: Account, role: str, number: int, module: str, stdin: Any, stdout: Any = None
    ) -> subprocess.Popen[bytes]:
        """Start a courier or a runner as `account`, with its own directory and log."""
        installation.check_present()
        if not self.groups.is_current:
            totals, self.groups = self.groups.totals, self._find_groups()
            self.groups.totals = totals
        directory = self.home.of(account.name).root
        os.makedirs(directory, mode=0o700, exist_ok=True)
        os.chown(directory, account.uid, self.service.gid)
        os.chmod(directory, 0o710)  # The access point must reach the courier's socket.
        runs_jobs = module == daemons.USERS_MODULES["runner"]
        login = account.name if account.home else _dedicated_login(account, directory, runs_jobs)
        identity = {"HOME": account.home or directory, "USER": login, "LOGNAME": login}
        path = self.home.log(self.home.daemon_name(role, account.name))
        options: dict[str, Any] = {
            "env": {
                **daemons.tuning(role),
                **daemons.public_environment(),
                **identity,
                "KUNTUR_HOME": self.home.root,
                RUNNER_NUMBER: str(number),
            },
            "stdin": stdin,
            "start_new_session": True,
            "umask": 0o022,
        }
        with open(path, "ab", opener=daemons.open_own) as output:
            os.fchown(output.fileno(), account.uid, account.gid)
            options |= {"stdout": stdout or output, "stderr": output}
            if runs_jobs:
                return self._spawn_runner(account, number, module, options)
            child = subprocess.Popen([*PYTHON, module], **options, **account.becoming())
        self.groups.enter_unit(child.pid)
        return child

    def _spawn_runner(
        self, account: Account, number: int, module: str, options: dict[str, Any]
    ) -> subprocess.Popen[bytes]:
        """Start a process that forks the runner's launcher, and then becomes the runner. It waits
        for its plan, so both are in the runner's cgroup from the start."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            command = [*PYTHON, LAUNCHER_MODULE, str(theirs.fileno()), module]
            child = subprocess.Popen(command, pass_fds=[theirs.fileno()], **options)
            try:
                self.groups.admit(account, child.pid, number)
            except OSError as error:  # Its jobs get theirs all the same, or are held.
                log.warning("the runner of %s gets no cgroup: %s", account.name, error)
            bases, name = self.groups.for_jobs(account, number)
            groups = accounts.groups_of(account.name)
            frames.send(ours, Plan(account.uid, account.gid, groups, bases, name))
        return child


def _dedicated_login(account: Account, home: str, runs_jobs: bool) -> str:
    """Put a dedicated account in the system's list, and return its name there. Jobs may run
    with no name, but not with one that cron would accept."""
    try:
        dedicated_entries.add(account.uid, home)
    except KunturError as error:
        if runs_jobs and dedicated_entries.can_log_in(account.uid):
            raise
        log.warning("containers may fail under account %s: %s", account.name, error.cause)
    return accounts.dedicated_login(account.uid)


class Handler(socketserver.StreamRequestHandler):
    """Serves a request, a line of JSON: a verb, an account, a word, perhaps a runner's number."""

    helper: Helper

    def handle(self) -> None:
        """Check who asks, carry out the request, and write the answer."""
        helper = self.helper
        verbs: dict[str, Callable[[Account, str, int], object]] = {
            "start": helper.start,
            "signal": helper.signal,
            "sweep": helper.sweep,
            "probe": helper.probe,
        }
        try:
            if (uid := peer_process(self.request).uid) not in (0, self.helper.service.uid):
                raise KunturError(f"user {uid} is not the service account")
            verb, name, word, *more = json.loads(self.rfile.readline(MAX_REQUEST_BYTES))
            number = abs(int(more[0])) if more else 0
            answer: object = 0
            if verb == "limit":  # It concerns no account.
                helper.groups.limit(Totals(*map(int, word.split())))
            elif verb == "remove":
                answer = remove_user(helper.home, name)
            else:
                answer = verbs[verb](accounts.for_jobs(name), word, number)
        except KunturError as error:
            answer = {"cause": error.cause, "fix": error.fix}
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            answer = {"cause": f"the root helper failed: {error}", "fix": "run `kuntur doctor`"}
        if isinstance(answer, dict):
            log.warning("refused: %s", answer["cause"])
        with contextlib.suppress(OSError):
            self.wfile.write(json.dumps(answer).encode())


def main() -> None:
    home = Home.locate()
    os.chdir(home.root)
    daemons.leave_journal(home.log("helper"))
    if not daemons.claim(home, "helper"):
        return
    installation.pin()
    installation.record(home, "helper")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    log.info("helper %s %d", supervision.STARTED, os.getpid())
    Handler.helper = Helper(home)
    supervision.supervise(home, "helper")
    with contextlib.suppress(FileNotFoundError):
        os.unlink(Home.HELPER_SOCKET)
    os.umask(0)
    server = socketserver.ThreadingUnixStreamServer(Home.HELPER_SOCKET, Handler)
    os.umask(0o022)
    server.daemon_threads = True
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        while True:
            server.handle_request()
    finally:
        Handler.helper.groups.remove_empty()


if __name__ == "__main__":
    main()
