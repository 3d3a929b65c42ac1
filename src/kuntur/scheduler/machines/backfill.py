"""Backfill slots, which offer again what the machine's primary slots are not using."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Use(NamedTuple):
    """The resources of one run. Amounts and devices are by lower-case kind."""

    run: int
    is_backfill: bool
    amounts: Mapping[str, int]
    devices: Mapping[str, list[str]]


def conflicts(totals: Mapping[str, int], uses: Iterable[Use]) -> dict[int, str]:
    """Return ResourceConflict for each backfill run that has what a primary run needs.

    It lists resources, as `totals` spells them, and devices. Older runs keep theirs.
    """
    left = Counter({name.lower(): amount for name, amount in totals.items()})
    taken: set[tuple[str, str]] = set()
    found = {}
    for use in sorted(uses, key=lambda use: (use.is_backfill, use.run)):
        devices = {(kind, id) for kind, ids in use.devices.items() for id in ids}
        short = [
            name
            for name in totals
            if use.amounts.get(kind := name.lower(), 0) > max(left[kind], 0)
            and not use.devices.get(kind)
        ]
        short += sorted(id for _, id in devices & taken)
        if use.is_backfill and short:
            found[use.run] = ", ".join(short)
        else:
            left.subtract(use.amounts)
            taken |= devices
    return found
