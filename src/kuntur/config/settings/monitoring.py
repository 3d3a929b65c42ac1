"""Metrics and health checks. See [Monitoring](../admin/monitoring.md)."""

import re

from kuntur.config.setting import Setting, optional
from kuntur.errors import KunturError


def address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:(?:\[([^\]]+)\]|([^:\s/]+)):)?([0-9]{1,5})", text)
    if not found or not 0 < int(found[3]) <= 65535:
        raise KunturError(f"{text!r} is not an address", "write PORT, or HOST:PORT")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


METRICS_ADDRESS = Setting(
    "METRICS_ADDRESS",
    optional(address),
    "",
    "Where a manager or submit host serves `/metrics` and `/health`, to anyone: "
    "HOST:PORT, or a PORT on loopback. It is read at start-up. If it is empty, no port is "
    "opened.",
)
