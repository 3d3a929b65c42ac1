"""The clock that leases are timed by."""

import sys
import time

if sys.platform == "win32":
    from kuntur.host.windows.clock import *  # noqa: F403
else:

    def uptime() -> float:
        """Seconds that never go back, count the machine's sleep, and are alike in each process."""
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def seconds_slept() -> float:
        """Return for how long the machine has slept since it started."""
        return uptime() - time.clock_gettime(time.CLOCK_MONOTONIC)

    def boot_id() -> str:
        with open("/proc/sys/kernel/random/boot_id") as file:
            return file.read().strip()
