"""Compares the queue's rules in a submit host's files with the manager's.

In HTCondor each submit host has rules of its own. Here only the manager's apply, so a rule that the
manager lacks would protect nothing.
"""

from collections.abc import Iterator

from kuntur.config import advice, ignored, protective, settings
from kuntur.config.detected import DETECTED
from kuntur.config.fleet import showing
from kuntur.config.setting import verbatim, words
from kuntur.config.values import Config
from kuntur.errors import KunturError
from kuntur.macros import Definition

READERS = "ALLOW_READ DENY_READ"
RULES = (
    f"{READERS} DENY_ADMINISTRATOR MAX_JOBS_* MAX_CLUSTERS_* MAX_TRANSFER_* JOB_TRANSFORM_* "
    "SUBMIT_REQUIREMENT_* SYSTEM_PERIODIC_* SYSTEM_MAX_RELEASES *_JOB_ATTRS START_*_UNIVERSE "
    "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER SCHEDD_ENABLE_SSH_TO_JOB CLASSAD_USER_MAP* "
    "MAX_QUEUE_MB_*"
)
MAY_HAVE_MORE = "*_NAMES *_JOB_ATTRS DENY_*"  # The manager's list may be longer.


def find(config: Config) -> list[Definition]:
    """The lines of a submit host that ask for a protection which only the manager can give."""
    return [
        line
        for line in config.table
        if protective.matches(RULES, line.name)
        and settings.find(line.name)
        and not protective.matches("*_REASON *_SUBCODE", line.name)
        and (text := config.text(line.name))
        and not (line.name.upper() == "ALLOW_READ" and protective.admits_every_user(text))
        and not ignored.judge(config, line)
    ]


def with_macros(config: Config) -> set[str]:
    """The names of the manager's rules and of the macros that they use, in lower case."""
    return advice.needed(
        config, [name for name in config.names() if protective.matches(RULES, name)]
    )


def differing(own: Config, managers: Config) -> Iterator[Definition]:
    """The lines that the manager does not apply. Its settings come with their secrets hidden."""
    shown = Config.restore(**showing.snapshot(own))
    return (line for line in find(own) if not _is_applied(line.name, shown, managers))


def refusal(lines: list[Definition]) -> KunturError:
    names = ", ".join(line.name for line in lines)
    cause = f"only the manager applies the queue's rules, and it has other values for {names}"
    fix = "write the same on the manager's host and run condor_reconfig there, or remove it here"
    return KunturError(cause, fix, lines[0].where)


def _is_applied(name: str, own: Config, managers: Config) -> bool:
    if protective.matches(MAY_HAVE_MORE, name):
        ours, theirs = (set(words((one.text(name) or "").lower())) for one in (own, managers))
        return ours <= theirs
    # The same lines count, even if each host detects other values for their macros.
    macros = advice.needed(own, [name]) - DETECTED.keys()
    if all(_written(own, macro) == _written(managers, macro) for macro in macros):
        return True
    # A transform's macros are expanded only when it runs, so its text proves nothing.
    is_verbatim = getattr(settings.find(name), "parse", None) is verbatim
    return not is_verbatim and own.text(name) == managers.text(name)


def _written(config: Config, name: str) -> list[str]:
    return found.text.split() if (found := config.table.get(name)) else []
