"""The one check of a host's settings, for its daemons, `kuntur up`, a reconfig and the doctor."""

from kuntur.admission import rules
from kuntur.config import Config, validation
from kuntur.config.ignored import matches
from kuntur.config.settings import is_read_by
from kuntur.host.membership import Membership
from kuntur.net import ports

# The rules of the queue, which each submit host has for itself in HTCondor.
MANAGERS_RULES = (
    "ALLOW_READ DENY_READ DENY_ADMINISTRATOR MAX_JOBS_* MAX_TRANSFER_* JOB_TRANSFORM_NAMES "
    "SUBMIT_REQUIREMENT_NAMES SYSTEM_PERIODIC_* *_JOB_ATTRS START_*_UNIVERSE"
)


def check_host(own: Membership | None, config: Config) -> None:
    """Raise KunturError if a daemon of a host with this membership would refuse the settings."""
    validation.check(config)
    if not own or own.role == "manager":  # Only there need the files of user maps exist.
        rules.check(config)
    ports.check(own, config)


def misplaced(own: Membership | None, config: Config) -> list[str]:
    """Warn of the rules in a submit host's files that only the manager reads."""
    return [
        f"{found.where}: {found.name} protects nothing here; write it on the manager's host"
        for found in (config.table if own and own.role == "submit" else ())
        if matches(MANAGERS_RULES, found.name)
        and is_read_by("SCHEDD", found.name)
        and found.text not in ("", "*")
    ]
