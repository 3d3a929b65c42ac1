"""Groups the equal findings of many hosts."""

import re
from collections import Counter
from typing import NamedTuple

from kuntur.doctor.checks import CHECKS
from kuntur.model.fleet import Finding

LEVELS = ("error", "warning", "skipped", "ok")
MIXED = {"ok": "no problem was found", "skipped": "it could not be checked"}


class Group(NamedTuple):
    """A finding, and the hosts that have it."""

    finding: Finding
    hosts: list[str]


def grouped(found: list[tuple[str, Finding]]) -> list[Group]:
    """Group findings, each given with its host. Faults are equal if they differ only in the
    host's own name. What is no fault takes one group for each check."""
    alike: dict[tuple[str, ...], list[tuple[str, Finding]]] = {}
    counts = Counter((one["text"], one["fix"]) for _, one in found)
    for host, one in found:
        exact = one["text"], one["fix"]  # A host's name may be an ordinary word too, as `head` is.
        words = exact if counts[exact] > 1 else _without_name(host, one)
        words = () if one["level"] in MIXED else words
        alike.setdefault((one["check"], one["level"], *words), []).append((host, one))
    groups = []
    for (_, level, *general), members in alike.items():
        finding = members[0][1].copy()
        if any(one != finding for _, one in members):
            finding["text"], finding["fix"] = general or (MIXED[level], "")
        groups.append(Group(finding, sorted({host for host, _ in members})))
    order = {check.name: place for place, check in enumerate(CHECKS)}
    return sorted(
        groups, key=lambda g: (order.get(g.finding["check"], -1), LEVELS.index(g.finding["level"]))
    )


def _without_name(host: str, finding: Finding) -> tuple[str, ...]:
    name = rf"(?<!\w){re.escape(host)}(?!\w)"
    return tuple(re.sub(name, "HOST", text) for text in (finding["text"], finding["fix"]))
