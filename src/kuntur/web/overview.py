"""The views of the whole pool."""

from collections import Counter
from typing import TypedDict

from kuntur.classad import Ad
from kuntur.classad.lookup import number
from kuntur.model import api
from kuntur.model.codes import DISK_EXCEEDED, MEMORY_EXCEEDED, Hold
from kuntur.model.overview import HoldGroup, Sample
from kuntur.web.user import Facts, User

MAX_HOLD_GROUPS = 100
MAX_PLOTTED_USERS = 8
MAX_SHARES = 20
CAUSES = {hold.value: hold.name.replace("_", " ").capitalize() for hold in Hold} | {
    Hold.USER_REQUEST: "Held by hand",
    Hold.FAILED_TO_CREATE_PROCESS: "The program could not start",
    Hold.TRANSFER_INPUT_ERROR: "An input could not be fetched",
    Hold.TRANSFER_OUTPUT_ERROR: "An output could not be returned",
    Hold.IWD_ERROR: "The job's directory is out of reach",
    Hold.STARTD_HELD_JOB: "Held by the machine's policy",
    Hold.JOB_POLICY: "Held by the job's own policy",
    Hold.SYSTEM_POLICY: "Held by the pool's policy",
    Hold.UNABLE_TO_INIT_USER_LOG: "The event log cannot be written",
    Hold.JOB_DURATION_EXCEEDED: "Out of time, with its transfers",
    Hold.JOB_EXECUTE_EXCEEDED: "Out of time",
}
EXHAUSTED = {MEMORY_EXCEEDED: "Out of memory", DISK_EXCEEDED: "Out of disk"}


class Whose(TypedDict):
    """A request that covers either all users' jobs or only the user's own."""

    everyone: bool


def session(user: User, asked: api.Nothing) -> Facts:
    return {"user": user.name, "pool": user.pool.site()["name"]}


def pool(user: User, asked: api.Nothing) -> Facts:
    figures, machines = user.pool.call("metrics", {}), user.pool.call("machines", {})["machines"]
    return {"jobs": figures["jobs"], "cores": figures["cores"], "machines": machines}


def holds(user: User, asked: Whose) -> Facts:
    groups = user.pool.call("holds", {"mine": not asked["everyone"]})["groups"]
    shown = [{**group, "cause": _cause(group)} for group in groups[:MAX_HOLD_GROUPS]]
    return {"groups": shown, "more": len(groups) - len(shown)}


def _cause(group: HoldGroup) -> str:
    if group["code"] == Hold.OUT_OF_RESOURCES and group["subcode"] in EXHAUSTED:
        return EXHAUSTED[group["subcode"]]
    return CAUSES.get(group["code"], f"Hold code {group['code']}")


def plots(user: User, asked: api.Nothing) -> Facts:
    samples: list[Sample] = user.pool.call("samples", {})["samples"]
    energy: api.Energy = user.pool.call("energy", {})
    saved = {
        "kwh": sum(one["kwh"] for one in energy["machines"]),
        "co2_kg": sum(one["co2_kg"] for one in energy["machines"]),
        "hours_asleep": sum(one["hours_asleep"] for one in energy["machines"]),
        "over_time": [(one["end"], one["kwh"]) for one in samples],
    }
    return {"use": use_by_user(samples), "shares": _shares(user), "energy": saved}


def use_by_user(samples: list[Sample]) -> Facts:
    """Return the series for the plot of cores by user. A value holds until the next time."""
    steps: list[tuple[float, dict[str, float]]] = []
    totals: Counter[str] = Counter()
    for sample in samples:
        if steps and steps[-1][0] >= sample["start"]:
            steps.pop()
        steps += [(sample["start"], sample["cores"]), (sample["end"], {})]
        totals.update(sample["cores"])
    steps[-1] = steps[-1][0], steps[-2][1]
    names = [name for name, _ in totals.most_common() if name][:MAX_PLOTTED_USERS]
    series = [(_short(name), [cores.get(name, 0) for _, cores in steps]) for name in names]
    others = [sum(n for name, n in cores.items() if name not in names) for _, cores in steps]
    series += [("all others", others)] if any(others) else []
    return {"times": [time for time, _ in steps], "series": series}


def _shares(user: User) -> list[Facts]:
    """Return the fair share and the actual share of each user who has jobs.

    A fair share is inversely proportional to the effective priority.
    """
    ads = map(Ad.from_texts, user.pool.call("accounts", {})["ads"])
    active = [ad for ad in ads if ad.lookup("isaccountinggroup") is False]
    active = [ad for ad in active if number(ad, "requested")]
    weights = [1 / (number(ad, "priority") or 1) for ad in active]
    used = [number(ad, "weightedresourcesused") or 0 for ad in active]
    all_weights, all_used = sum(weights), sum(used) or 1
    shares: list[Facts] = [
        {"name": _short(ad.string("Name")), "due": weight / all_weights, "has": cores / all_used}
        for ad, weight, cores in zip(active, weights, used, strict=True)
    ]
    return sorted(shares, key=lambda share: -max(share["due"], share["has"]))[:MAX_SHARES]


def _short(account: str) -> str:
    return account.partition("@")[0]
