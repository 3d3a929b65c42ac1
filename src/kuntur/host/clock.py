"""The clock that leases are timed by."""

import time


def uptime() -> float:
    """Seconds that never go back, count the machine's sleep, and are the same in every process."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
