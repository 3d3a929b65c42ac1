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
    "DEFAULT_PRIO_FACTOR",
    factor,
    "1000",
    "A user's priority factor, until `condor_userprio` sets one.",
)
NICE_USER_PRIO_FACTOR = Setting(
    "NICE_USER_PRIO_FACTOR", factor, "1e10", "The priority factor of jobs with `nice_user = true`."
)

GROUP_NAMES = Setting(
    "GROUP_NAMES", groups, "", "The accounting groups that have quotas. `a.b` is a subgroup of `a`."
)
GROUP_QUOTA = Setting("GROUP_QUOTA_<name>", amount, "", "A group's quota, in weighted cores.")
GROUP_QUOTA_DYNAMIC = Setting(
    "GROUP_QUOTA_DYNAMIC_<name>",
    fraction,
    "",
    "A group's quota, as a fraction of its parent's quota or of the pool.",
)
GROUP_ACCEPT_SURPLUS = Setting(
    "GROUP_ACCEPT_SURPLUS",
    boolean,
    "false",
    "Let groups use the quota that other groups leave unused.",
)
GROUP_ACCEPTS_SURPLUS = Setting(
    "GROUP_ACCEPT_SURPLUS_<name>", boolean, "", "GROUP_ACCEPT_SURPLUS for one group."
)
GROUP_PRIO_FACTOR = Setting(
    "GROUP_PRIO_FACTOR_<name>", factor, "", "The default priority factor of a group's users."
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
    "Ranks free slots before the job's `rank` does. By default it is the machine's RANK.",
)
NEGOTIATOR_POST_JOB_RANK = Setting(
    "NEGOTIATOR_POST_JOB_RANK",
    optional(expression),
    "",
    "Ranks slots that the job ranks equally. By default the fullest slot is chosen.",
)
NEGOTIATOR_SLOT_CONSTRAINT = Setting(
    "NEGOTIATOR_SLOT_CONSTRAINT",
    optional(expression),
    "",
    "If this is set, jobs start only in slots for which it is true. It cannot read the job.",
)
NEGOTIATOR_CONSIDER_PREEMPTION = Setting(
    "NEGOTIATOR_CONSIDER_PREEMPTION",
    boolean,
    "true",
    "If this is false, no job ever preempts another.",
)
PREEMPTION_REQUIREMENTS = Setting(
    "PREEMPTION_REQUIREMENTS",
    expression,
    "false",
    "A user with a better priority may preempt a running job only when this is true.",
)
PREEMPTION_RANK = Setting(
    "PREEMPTION_RANK",
    expression,
    "RemoteUserPrio * 1000000 - TotalJobRunTime",
    "The running jobs for which this is highest are preempted first.",
)

RESERVE_AFTER = Setting(
    "RESERVE_AFTER",
    amount,
    "60",
    "Seconds for which smaller jobs may start ahead of a large one. Then capacity is "
    "reserved for the large job.",
)
RESERVE_AT_MOST = Setting(
    "RESERVE_AT_MOST",
    fraction,
    "0.1",
    "The largest fraction of the machines, rounded up, that may have a reservation at "
    "once. 0 turns reservations off.",
)
BACKFILL_DURATION = Setting(
    "BACKFILL_DURATION",
    amount,
    "600",
    "If it is not known when reserved capacity will be needed, a job may use it only if "
    "it declares at most this many seconds.",
)
