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
HOLD_REASON = _policy("HOLD_REASON", "That job's HoldReason.")
HOLD_SUBCODE = _policy("HOLD_SUBCODE", "That job's HoldReasonSubCode.")
HOLD_NAMES = _names("HOLD")
NAMED_HOLD = _policy("HOLD_<name>", "A named policy.")
NAMED_HOLD_REASON = _policy("HOLD_<name>_REASON", "Its HoldReason.")
NAMED_HOLD_SUBCODE = _policy("HOLD_<name>_SUBCODE", "Its HoldReasonSubCode.")
RELEASE = _policy("RELEASE", "Release any job for which this is true.")
RELEASE_NAMES = _names("RELEASE")
NAMED_RELEASE = _policy("RELEASE_<name>", "A named policy.")
REMOVE = _policy("REMOVE", "Remove any job for which this is true.")
REMOVE_REASON = _policy("REMOVE_REASON", "That job's RemoveReason.")
REMOVE_NAMES = _names("REMOVE")
NAMED_REMOVE = _policy("REMOVE_<name>", "A named policy.")
NAMED_REMOVE_REASON = _policy("REMOVE_<name>_REASON", "Its RemoveReason.")
VACATE = _policy("VACATE", "Evict any job for which this is true.")
VACATE_NAMES = _names("VACATE")
NAMED_VACATE = _policy("VACATE_<name>", "A named policy.")
SYSTEM_MAX_RELEASES = Setting(
    "SYSTEM_MAX_RELEASES",
    integer,
    "-1",
    "No policy releases a job that has been held more often than this. -1 sets no limit.",
)
GRACEFULLY_REMOVE_JOBS = Setting(
    "GRACEFULLY_REMOVE_JOBS", boolean, "true", "The default of `want_graceful_removal`."
)
SYSTEM_JOB_MACHINE_ATTRS = Setting(
    "SYSTEM_JOB_MACHINE_ATTRS", words, "", "Added to each job's `job_machine_attrs`."
)
SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH = Setting(
    "SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH",
    count,
    "1",
    "For how many runs they are kept, unless the job asks for more.",
)

LISTED_BY = {
    NAMED_HOLD: HOLD_NAMES,
    NAMED_RELEASE: RELEASE_NAMES,
    NAMED_REMOVE: REMOVE_NAMES,
    NAMED_VACATE: VACATE_NAMES,
}
