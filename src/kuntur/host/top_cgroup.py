"""The limits on the cgroup that holds all of a shared host's jobs and runners."""

import contextlib
import glob
import os
from collections.abc import Iterable
from typing import NamedTuple

from kuntur.host import priority, small_files
from kuntur.host.linux import cgroups

RUNNER_MIB = 64  # Allowed for each runner, so that jobs can have all that they have requested.
V1_LIMIT, V1_WITH_SWAP = "memory.limit_in_bytes", "memory.memsw.limit_in_bytes"
NO_LIMIT = 1 << 62  # Version 1 shows none as a number above this.


class Totals(NamedTuple):
    """What all jobs together get."""

    memory_mib: int = 0  # 0 means no limit.
    nice: int = 0


def apply(tops: Iterable[str], totals: Totals) -> None:
    """Apply the totals to the top group's directories, of which version 1 has several."""
    for top in filter(os.path.isdir, tops):
        priority.weigh(top, totals.nice)
        size = _memory_bytes(top, totals.memory_mib)
        for file, value in (
            ("memory.max", size or "max"),
            ("memory.swap.max", 0 if size else "max"),
            (V1_WITH_SWAP, size or -1),  # It may never be the lower one, so it is written twice.
            (V1_LIMIT, size or -1),
            (V1_WITH_SWAP, size or -1),
        ):
            with contextlib.suppress(OSError):  # Version 1 refuses a limit below the present use.
                small_files.write(f"{top}/{file}", str(value).encode())


def _memory_bytes(top: str, memory_mib: int) -> int:
    """The limit. Running jobs keep what they were given, even if MEMORY has been lowered since.
    But they never raise it, since hooks, plugins and local jobs have limits beyond any slot's."""
    if not memory_mib:
        return 0
    inside = glob.escape(top)
    given = sum(map(_own_limit, glob.glob(f"{inside}/job*/")))
    runners = len(glob.glob(f"{inside}/runner*/") + glob.glob(f"{inside}/user*/"))
    for_runners = runners * RUNNER_MIB << 20
    # Below the present use, version 2 would kill job after job before the first has freed anything.
    used = cgroups.Group({cgroups.UNIFIED: top}, {}).memory_kib() << 10
    needed = min(max(given + for_runners, used + used // 8), _own_limit(top) or NO_LIMIT)
    return max((memory_mib << 20) + for_runners, needed)


def _own_limit(group: str) -> int:
    text = small_files.read(f"{group}/memory.max") or small_files.read(f"{group}/{V1_LIMIT}")
    return int(text) if text.strip().isdigit() and int(text) < NO_LIMIT else 0
