"""Job ads as text, for -dry-run and -verbose."""

from collections.abc import Iterator

from kuntur.classad import quote, to_old
from kuntur.model.api import Attributes, Block, NewCluster

COUNTERS = ("NumJobStarts", "NumJobCompletions", "NumRestarts", "NumSystemHolds", "ExitStatus")
TOTALS = ("TotalSuspensions", "CumulativeSuspensionTime", "CommittedTime")
TIMES = ("RemoteWallClockTime", "RemoteUserCpu", "RemoteSysCpu")


def short_texts(cluster: NewCluster, user: str, now: float) -> Iterator[str]:
    """Yield each job's ad in the short form of `condor_submit -dry-run`.

    As in HTCondor, an ad without ClusterId inherits the attributes that come before ProcId in the
    last ad with one.
    """
    for shared, own, is_first in ads(cluster, user, now):
        ad = shared | own if is_first else own
        yield "".join(f"{name}={to_old(text)}\n" for name, text in ad.items()) + "\n"


def whole_texts(cluster: NewCluster, user: str, now: float) -> Iterator[str]:
    """Yield each job's complete ad, as `condor_submit -verbose` prints it."""
    for shared, own, _ in ads(cluster, user, now):
        ad = shared | own
        lines = (f"{name} = {to_old(ad[name])}\n" for name in sorted(ad, key=str.lower))
        yield f"\n** Proc {cluster['id']}.{own['ProcId']}:\n{''.join(lines)}"


def ads(
    cluster: NewCluster, user: str, now: float
) -> Iterator[tuple[Attributes, Attributes, bool]]:
    """Yield each job's shared attributes, its own, and whether it is the first of its block."""
    from_the_pool = {
        "ClusterId": str(cluster["id"]),
        "Owner": quote(user),
        **dict.fromkeys(("QDate", "EnteredCurrentStatus"), str(int(now))),
        **dict.fromkeys((*COUNTERS, *TOTALS), "0"),
        **dict.fromkeys(TIMES, "0.0"),
    }
    first = 0
    for block in cluster["blocks"]:
        shared = from_the_pool | block["shared"]
        for index in range(block["count"]):
            yield shared, _own(block, index, str(first + index)), index == 0
        first += block["count"]


def _own(block: Block, index: int, proc: str) -> Attributes:
    return {
        "ProcId": proc,
        **{name: proc.join(pieces) for name, pieces in block["numbered"].items()},
        **{name: text for name, texts in block["columns"].items() if (text := texts[index])},
    }
