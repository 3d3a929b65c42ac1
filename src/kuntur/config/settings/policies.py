"""The site's policies for every job. See [Job policies](../using/policies.md)."""

from typing import TYPE_CHECKING

from kuntur.config.setting import Setting, boolean, count, expression, integer, optional, words

if TYPE_CHECKING:
    from kuntur.classad import Expr


def _policy(name: str, help: str) -> "Setting[Expr | None]":
    return Setting(f"SYSTEM_PERIODIC_{name}", optional(expression), "", help)


def _names(verb: str) -> Setting[list[str]]:
    help = f"The named policies that apply, in order, before SYSTEM_PERIODIC_{verb}."
    return Setting(f"SYSTEM_PERIODIC_{verb}_NAMES", words, "", help)


HOLD = _policy("HOLD", "Hold any job for which this is true.")
HOLD_REASON = _policy("HOLD_REASON", "The HoldReason of a job that SYSTEM_PERIODIC_HOLD holds.")
HOLD_SUBCODE = _policy(
    "HOLD_SUBCODE", "The HoldReasonSubCode of a job that SYSTEM_PERIODIC_HOLD holds."
)
HOLD_NAMES = _names("HOLD")
NAMED_HOLD = _policy("HOLD_<name>", "A named policy that holds jobs.")
NAMED_HOLD_REASON = _policy("HOLD_<name>_REASON", "The HoldReason that the named policy gives.")
NAMED_HOLD_SUBCODE = _policy(
    "HOLD_<name>_SUBCODE", "The HoldReasonSubCode that the named policy gives."
)
RELEASE = _policy("RELEASE", "Release any job for which this is true.")
RELEASE_NAMES = _names("RELEASE")
NAMED_RELEASE = _policy("RELEASE_<name>", "A named policy that releases jobs.")
REMOVE = _policy("REMOVE", "Remove any job for which this is true.")
REMOVE_REASON = _policy(
    "REMOVE_REASON", "The RemoveReason of a job that SYSTEM_PERIODIC_REMOVE removes."
)
REMOVE_NAMES = _names("REMOVE")
NAMED_REMOVE = _policy("REMOVE_<name>", "A named policy that removes jobs.")
NAMED_REMOVE_REASON = _policy(
    "REMOVE_<name>_REASON", "The RemoveReason that the named policy gives."
)
VACATE = _policy("VACATE", "Evict any job for which this is true.")
VACATE_NAMES = _names("VACATE")
NAMED_VACATE = _policy("VACATE_<name>", "A named policy that evicts jobs.")
SYSTEM_MAX_RELEASES = Setting(
    "SYSTEM_MAX_RELEASES",
    integer,
    "-1",
    "No policy releases a job that has been held more often than this. -1 means no limit.",
)
GRACEFULLY_REMOVE_JOBS = Setting(
    "GRACEFULLY_REMOVE_JOBS", boolean, "true", "The default of `want_graceful_removal`."
)
SYSTEM_JOB_MACHINE_ATTRS = Setting(
    "SYSTEM_JOB_MACHINE_ATTRS",
    words,
    "",
    "Slot attributes to add to each job's `job_machine_attrs`.",
)
SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH = Setting(
    "SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH",
    count,
    "1",
    "The number of runs for which a job keeps those attributes, unless it asks for more.",
)

LISTED_BY = {
    NAMED_HOLD: HOLD_NAMES,
    NAMED_RELEASE: RELEASE_NAMES,
    NAMED_REMOVE: REMOVE_NAMES,
    NAMED_VACATE: VACATE_NAMES,
}
