"""The declarations of all settings, in a module for each subject.

Each module's docstring and each setting's description are printed in docs/reference/settings.md.
"""

from functools import cache
from typing import Any

from kuntur.config.setting import Setting

# The modules here. The directory cannot say, since it may hold another release by now.
SUBJECTS = (
    *("authorization", "chirp", "containers", "dag", "energy", "general", "hooks"),
    *("isolation", "machine", "mail", "monitoring", "owner", "policies", "pool"),
    *("queue", "quotas", "sharing", "site", "slots", "store", "submit"),
    *("transfer", "universes"),
)
# The subjects whose settings each of HTCondor's subsystems stands for, as a prefix of a name.
SUBSYSTEMS = {
    "STARTD": ("machine", "isolation", "slots", "owner", "energy", "hooks", "containers"),
    "STARTER": ("machine", "isolation", "transfer", "hooks", "chirp", "containers"),
    "SHADOW": ("transfer", "quotas", "mail"),
    "SCHEDD": ("queue", "policies", "store", "site", "quotas", "authorization"),
    "NEGOTIATOR": ("queue", "sharing"),
    "COLLECTOR": ("queue",),
    "SUBMIT": ("submit",),
    "MASTER": (),
    "TOOL": (),
}
# These list further settings, whose values become attributes of ads.
ATTRIBUTE_LISTS = ("STARTD_ATTRS", "SUBMIT_ATTRS", "SUBMIT_EXPRS")


@cache
def by_subject() -> dict[str, list[Setting[Any]]]:
    return {subject: list(_of(subject).values()) for subject in SUBJECTS}


@cache
def _of(subject: str) -> dict[str, Setting[Any]]:
    module = __import__(f"{__name__}.{subject}", fromlist=[subject])
    return {item.name.lower(): item for item in vars(module).values() if isinstance(item, Setting)}


def named(key: str) -> Setting[Any] | None:
    """Find a setting by its lower-case name.

    The general settings are tried first. Most commands need only those, and so do not import the
    rest.
    """
    return _of("general").get(key) or by_name().get(key)


@cache
def by_name() -> dict[str, Setting[Any]]:
    return {one.name.lower(): one for settings in by_subject().values() for one in settings}


@cache
def _families() -> list[Setting[Any]]:
    families = [setting for setting in by_name().values() if setting.is_family]
    return sorted(families, key=lambda family: -len(family.prefix + family.suffix))


def find(name: str) -> Setting[Any] | None:
    """The setting of this name, or else the most specific family that the name belongs to."""
    return by_name().get(name.lower()) or next((f for f in _families() if f.member(name)), None)


def is_read_by(subsystem: str, name: str) -> bool:
    """Whether the HTCondor daemon `subsystem` is the one that reads the setting `name`."""
    setting = find(name)
    return any(
        setting in by_subject().get(subject, ())
        for subject in SUBSYSTEMS.get(subsystem.upper(), ())
    )
