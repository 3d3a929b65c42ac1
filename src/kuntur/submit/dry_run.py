"""Job ads as text, for a dry run."""

from collections.abc import Iterator

from kuntur.classad import quote, to_old
from kuntur.model.api import Attributes, NewCluster

COUNTERS = ("NumJobStarts", "NumJobCompletions", "NumRestarts", "NumSystemHolds", "ExitStatus")
TOTALS = ("TotalSuspensions", "CumulativeSuspensionTime", "CommittedTime")
TIMES = ("RemoteWallClockTime", "RemoteUserCpu", "RemoteSysCpu")


def ad_texts(cluster: NewCluster, user: str, now: float) -> Iterator[str]:
    """An ad for each job. One without ClusterId also has all that precedes ProcId in the last
    ad with it, which is how HTCondor keeps the text short."""
    from_the_pool = {
        "ClusterId": str(cluster["id"]),
        "Owner": quote(user),
        **dict.fromkeys(("QDate", "EnteredCurrentStatus"), str(int(now))),
        **dict.fromkeys((*COUNTERS, *TOTALS), "0"),
        **dict.fromkeys(TIMES, "0.0"),
    }
    proc = 0
    for block in cluster["blocks"]:
        for index in range(block["count"]):
            ad: Attributes = {} if index else from_the_pool | block["shared"]
            ad["ProcId"] = str(proc)
            ad |= {name: str(proc).join(pieces) for name, pieces in block["numbered"].items()}
            ad |= {name: text for name, texts in block["columns"].items() if (text := texts[index])}
            yield "".join(f"{name}={to_old(text)}\n" for name, text in ad.items()) + "\n"
            proc += 1
