"""Evicts this host's jobs before systemd ends them. The unit kuntur-shutdown runs it."""

import contextlib
import signal
import threading
import time

from kuntur import config
from kuntur.client.pool import Pool
from kuntur.config.settings.pool import SHUTDOWN_GRACEFUL_TIMEOUT
from kuntur.errors import KunturError
from kuntur.host import daemons
from kuntur.host.home import Home
from kuntur.host.linux import units
from kuntur.host.supervision import count_runs
from kuntur.launch import lifecycle

DELIVERY_SECONDS = 300  # After the jobs' own time, for their checkpoints and outputs to travel.
LONGEST_GRACE_SECONDS = 1140  # With that, it is within the limit of the unit.
IDLE_SECONDS = 5  # How long a host without jobs waits for a manager that may be away.
POLL_SECONDS = 0.2


def evict(home: Home, grace: float) -> None:
    """Give the jobs their signal and `grace` seconds, and wait until the manager has them back."""
    pool, deadline = Pool(home, start=False), time.monotonic() + grace + DELIVERY_SECONDS
    try:
        while time.monotonic() < deadline:
            pool.call("close", {"grace": grace})  # Also after a reconnection, which reopens it.
            if not pool.call("occupancy", {})["runs"]:
                return
        print("Some jobs did not end in time.")
    except KunturError as error:
        print(f"The manager cannot take the jobs back: {error.cause}", flush=True)
        _evict_without_manager(home, grace)


def _evict_without_manager(home: Home, grace: float) -> None:
    """Have the agent signal the jobs, so that those that write to a shared disk can still save."""
    lifecycle.signal_daemon(home, "agent", signal.SIGUSR1)
    deadline = time.monotonic() + grace
    while daemons.holder(home, "agent") and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def main() -> None:
    home = Home.locate()
    if units.jobs_are_stopping(home) and daemons.holder(home, "agent"):
        grace = float(SHUTDOWN_GRACEFUL_TIMEOUT.default)
        with contextlib.suppress(KunturError):  # A wrong setting must not cost jobs their time.
            grace = config.load()[SHUTDOWN_GRACEFUL_TIMEOUT]
        arguments = home, min(grace, LONGEST_GRACE_SECONDS)
        (eviction := threading.Thread(target=evict, args=arguments, daemon=True)).start()
        has_runs = count_runs(home)
        eviction.join(IDLE_SECONDS)
        if has_runs or count_runs(home):
            eviction.join()


if __name__ == "__main__":
    main()
