"""Sharing the pool: priorities, groups, preemption and reservations."""

import math
from typing import Any

from kuntur.config.setting import Setting, boolean, expression, number, optional, words
from kuntur.errors import KunturError


def factor(text: str) -> float:
    if not 1 <= (value := number(text)) < math.inf:
        raise KunturError(f"{text} is not a priority factor", "give a number of 1 or more")
    return value


def amount(text: str) -> float:
    if not 0 <= (value := number(text)) < math.inf:
        raise KunturError(f"{text} is not an amount", "give a number of 0 or more")
    return value


def fraction(text: str) -> float:
    if not 0 <= (value := number(text)) <= 1:
        raise KunturError(f"{text} is not a fraction", "give a number from 0 to 1, such as 0.25")
    return value


def groups(text: str) -> list[str]:
    names = words(text)
    known = {name.lower() for name in names}
    for name in names:
        parent = name.rpartition(".")[0]
        if "" in name.split("."):
            raise KunturError(f"{name} is not a group's name", "write GROUP or GROUP.SUBGROUP")
        if parent and parent.lower() not in known:
            raise KunturError(f"the group {name} has no parent", f"list {parent} too")
    return names


PRIORITY_HALFLIFE = Setting(
    "PRIORITY_HALFLIFE", amount, "86400", "Seconds in which half of past usage is forgotten."
)
DEFAULT_PRIO_FACTOR = Setting(
    "DEFAULT_PRIO_FACTOR", factor, "1000", "A user's factor, until `condor_userprio` sets one."
)
NICE_USER_PRIO_FACTOR = Setting(
    "NICE_USER_PRIO_FACTOR", factor, "1e10", "The factor of jobs with `nice_user = true`."
)

GROUP_NAMES = Setting("GROUP_NAMES", groups, "", "The groups with quotas; `a.b` is part of `a`.")
GROUP_QUOTA = Setting("GROUP_QUOTA_<name>", amount, "", "A group's quota, in weighted cores.")
GROUP_QUOTA_DYNAMIC = Setting(
    "GROUP_QUOTA_DYNAMIC_<name>", fraction, "", "The same, as a part of its parent's or the pool."
)
GROUP_ACCEPT_SURPLUS = Setting(
    "GROUP_ACCEPT_SURPLUS", boolean, "false", "Let groups use the quota that others leave."
)
GROUP_ACCEPTS_SURPLUS = Setting("GROUP_ACCEPT_SURPLUS_<name>", boolean, "", "The same for one.")
GROUP_PRIO_FACTOR = Setting(
    "GROUP_PRIO_FACTOR_<name>", factor, "", "The default factor of a group's users."
)
PER_GROUP: tuple[Setting[Any], ...]
PER_GROUP = GROUP_QUOTA, GROUP_QUOTA_DYNAMIC, GROUP_ACCEPTS_SURPLUS, GROUP_PRIO_FACTOR
NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION = Setting(
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION",
    boolean,
    "true",
    "If false, quotas that add up to more than their parent's are scaled down.",
)

NEGOTIATOR_PRE_JOB_RANK = Setting(
    "NEGOTIATOR_PRE_JOB_RANK",
    optional(expression),
    "",
    "Chooses among free slots before the job's `rank` does. By default the machine's RANK.",
)
NEGOTIATOR_POST_JOB_RANK = Setting(
    "NEGOTIATOR_POST_JOB_RANK",
    optional(expression),
    "",
    "Chooses among slots that the job ranks alike. By default the fullest one wins.",
)
NEGOTIATOR_CONSIDER_PREEMPTION = Setting(
    "NEGOTIATOR_CONSIDER_PREEMPTION", boolean, "true", "If false, no job ever displaces another."
)
PREEMPTION_REQUIREMENTS = Setting(
    "PREEMPTION_REQUIREMENTS",
    expression,
    "false",
    "When a user with a better priority may displace a running job.",
)
PREEMPTION_RANK = Setting(
    "PREEMPTION_RANK",
    expression,
    "RemoteUserPrio * 1000000 - TotalJobRunTime",
    "Which running jobs go first: those for which this is highest.",
)

RESERVE_AFTER = Setting(
    "RESERVE_AFTER",
    amount,
    "60",
    "Seconds for which smaller jobs may pass a large one, before room is kept for it.",
)
RESERVE_AT_MOST = Setting(
    "RESERVE_AT_MOST",
    fraction,
    "0.1",
    "The part of the machines on which room may be kept at once, rounded up. 0 keeps none.",
)
BACKFILL_DURATION = Setting(
    "BACKFILL_DURATION",
    amount,
    "600",
    "The longest declared duration of a job that may use kept room, when nobody knows how long "
    "the gap is.",
)
