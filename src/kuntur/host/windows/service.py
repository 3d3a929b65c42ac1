"""The Windows service. It keeps the daemons running, and a watcher in each user's session."""

import json
import logging
import os
import queue
import signal
import subprocess
import sys
import time
from typing import Any

import pywintypes
import servicemanager
import win32event
import win32service
import win32serviceutil
import win32ts

from kuntur.host.home import Home
from kuntur.host.logs import DaemonLog
from kuntur.host.supervision import STARTED
from kuntur.host.windows import daemons, logons, presence, processes, services
from kuntur.host.windows.calls import python

ROLES = ("access", "agent")
POLL_SECONDS = 2
STOP_SECONDS = 60
IN_FRONT = (win32ts.WTSActive, win32ts.WTSConnected)  # The second is the sign-in screen.

log = logging.getLogger(__name__)


class Supervisor:
    """Starts the daemons and the sessions' watchers, and restarts those that die."""

    def __init__(self, home: Home) -> None:
        self.orders: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._home = home
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self._watchers: dict[int, Any] = {}  # By session.

    def run_forever(self) -> None:
        """Supervise until told to leave. `kuntur up` and `kuntur down` send the signals, and stop
        the daemons themselves."""
        processes.on_signal(processes.HANG_UP, lambda: self.orders.put("start"))
        processes.on_signal(signal.SIGTERM, lambda: self.orders.put("leave"))
        order, stopper = "start", None
        while order != "leave" and not (stopper and stopper.poll() is not None):
            if order == "stop":
                stopper = stopper or self._go_down()
            if not stopper:
                self._start_daemons(even_stopped=order == "start")
                self._watch_sessions()
            try:
                order = self.orders.get(timeout=POLL_SECONDS)
            except queue.Empty:
                order = ""

    def _go_down(self) -> subprocess.Popen[bytes]:
        """Start `kuntur down`. It has the jobs run elsewhere, and at last tells the service to
        leave."""
        command, needed = python("kuntur", "down", "-fast")
        return subprocess.Popen(
            command,
            env={**os.environ, **needed},
            stdin=subprocess.DEVNULL,
            stdout=sys.stderr,
            stderr=sys.stderr,
            creationflags=subprocess.CREATE_NO_WINDOW,
        )

    def _start_daemons(self, *, even_stopped: bool) -> None:
        """Start missing daemons. One that ended with 0 was told to, or found its role taken."""
        for role in ROLES:
            child = self._children.get(role)
            is_wanted = not child or child.poll() or (even_stopped and child.poll() == 0)
            if is_wanted and not daemons.holder(self._home, role):
                self._children[role] = daemons.start(self._home, role, f"kuntur.{role}")

    def _watch_sessions(self) -> None:
        """Start a watcher in each active session. One that cannot be watched counts as in use."""
        try:
            for session in win32ts.WTSEnumerateSessions():
                watcher = self._watchers.get(id := int(session["SessionId"]))
                is_watched = watcher and win32event.WaitForSingleObject(watcher, 0)
                if id and session["State"] in IN_FRONT and not is_watched:
                    presence.stamp(self._home, time.time())
                    token, variables = logons.own_token_in(id), dict(os.environ)
                    desktop = r"winsta0\default"
                    self._watchers[id] = logons.start(token, presence.__name__, variables, desktop)
        except pywintypes.error as error:
            log.warning("cannot watch the keyboard: %s: %s", error.funcname, error.strerror)


class Service(win32serviceutil.ServiceFramework):
    """The callbacks of Windows' service manager."""

    _svc_name_ = services.NAME
    supervisor: Supervisor

    def SvcDoRun(self) -> None:
        try:
            self.supervisor.run_forever()
        except Exception:
            log.exception("the service failed")
            os._exit(1)  # Windows starts again only a service that has not said that it stopped.

    def SvcStop(self) -> None:
        self.ReportServiceStatus(win32service.SERVICE_STOP_PENDING, STOP_SECONDS * 1000)
        self.supervisor.orders.put("stop")

    def GetAcceptedControls(self) -> int:
        """Also ask for the notice before a shutdown, which comes while programs can still start."""
        return win32service.SERVICE_ACCEPT_STOP | win32service.SERVICE_ACCEPT_PRESHUTDOWN

    def SvcOther(self, control: int) -> None:
        if control == win32service.SERVICE_CONTROL_PRESHUTDOWN:
            self.SvcStop()


def main(home: Home) -> None:
    os.chdir(home.root)
    if not daemons.claim(home, "helper"):
        return
    sys.stderr = open(home.log("helper"), "a", encoding="utf-8", buffering=1)  # noqa: SIM115
    handler = DaemonLog("helper", f"{home.log('helper')}.old")
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[handler])
    log.info("helper %s %d", STARTED, os.getpid())
    with open(home.path(services.VARIABLES)) as file:
        os.environ.update(json.load(file), KUNTUR_HOME=home.root)
    Service.supervisor = Supervisor(home)
    servicemanager.Initialize(services.NAME)
    servicemanager.PrepareToHostSingle(Service)
    servicemanager.StartServiceCtrlDispatcher()


if __name__ == "__main__":
    main(Home(sys.argv[1]))
