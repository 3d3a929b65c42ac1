"""Warnings about configuration lines that have no effect, or not the intended one."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from kuntur.config import layout, not_implemented, settings
from kuntur.config.detected import DETECTED
from kuntur.config.setting import Setting, verbatim, words
from kuntur.config.settings import machine, owner, policies, sharing, site, submit
from kuntur.config.values import Config
from kuntur.errors import did_you_mean
from kuntur.macros import Definition

# Families whose members count only if they are listed, and the setting that lists them.
_LISTS: dict[Setting[Any], Setting[list[str]]] = {
    site.JOB_TRANSFORM: site.JOB_TRANSFORM_NAMES,
    site.SUBMIT_REQUIREMENT: site.SUBMIT_REQUIREMENT_NAMES,
    submit.SUBMIT_TEMPLATE: submit.SUBMIT_TEMPLATE_NAMES,
    **policies.LISTED_BY,
}
# The same, where a name in the list needs no member.
_OPTIONAL = dict.fromkeys(sharing.PER_GROUP, sharing.GROUP_NAMES)
_NEVER_TEXT = (
    *(sharing.PREEMPTION_REQUIREMENTS, sharing.PREEMPTION_RANK),
    *(machine.START, machine.RANK, machine.SLOT_WEIGHT),
    *(owner.SUSPEND, owner.CONTINUE, owner.PREEMPT, owner.KILL),
)
_DAEMONS = {"MASTER", "COLLECTOR", "NEGOTIATOR", "SCHEDD", "STARTD"}
# A job has these variables, and may start a pool of its own.
_JOB_VARIABLES = r"(?i)scratch_dir|job_\w+|machine_ad|slot(_name)?|chirp_\w+|assigned\w+|creds"


def advise(config: Config) -> Iterator[str]:
    for definition in config.table:
        for remark in _remarks(config, definition):
            yield f"{definition.where}: {remark}"


def _remarks(config: Config, definition: Definition) -> Iterator[str]:
    name = definition.name
    if reason := why_unread(config, definition):
        if definition.text.lower() not in ("", not_implemented.HARMLESS.get(name.lower())):
            yield f"{name} has no effect: {reason}"
    elif settings.find(name) in _NEVER_TEXT and re.fullmatch(r'"[^"]*"', definition.text):
        yield f"{name} is in quotes, which make it text and never true; remove them"
    elif (setting := settings.find(name)) is None or setting.parse is not verbatim:
        for used in dict.fromkeys(re.findall(r"(?<!\$)\$\((\w+)\)", definition.text)):
            if config.table.get(used) is None and used.lower() != "dollar":
                hint = _hint(used, [*config.names(), *map(str.upper, DETECTED)])
                yield f"{name} uses $({used}), which is not defined and so is empty{hint}"
    for listed in _listed_by(config, name):
        if not (found := config.table.get(listed)) or not found.text:
            yield f"{name} partly has no effect: {listed} is not defined"


def why_unread(config: Config, definition: Definition) -> str | None:
    """Return why a definition has no effect, or None if it has one."""
    name = definition.name
    key = name.lower()
    subsystem, dot, bare = name.partition(".")
    if not definition.where or key in DETECTED or key in map(str.lower, config.attribute_names()):
        return None
    if dot and subsystem.upper() in settings.SUBSYSTEMS:
        if settings.is_read_by(subsystem, bare):
            return None
        if settings.find(bare):
            return f"write it as {bare}, with no prefix"
        name = bare
    if setting := settings.find(name):
        names = _LISTS.get(setting) or _OPTIONAL.get(setting)
        if names and setting.member(key) not in map(str.lower, config[names]):
            return None if key in config.mentioned else f"{names.name} does not list it"
        return None
    if layout.is_per_slot(config, name):
        return None
    if key == "daemon_list":
        is_whole = set(words((config.text(name) or "").upper())) >= _DAEMONS
        return None if is_whole else "Kuntur decides itself which daemons to run"
    return _why_unknown(config, definition, name)


def _why_unknown(config: Config, definition: Definition, name: str) -> str | None:
    if definition.where.startswith("$") and re.fullmatch(_JOB_VARIABLES, name):
        return None
    for reason, patterns in not_implemented.REASONS.items():
        if any(fnmatchcase(name.upper(), pattern) for pattern in patterns.split()):
            return reason + _hint(name, [])
    if name.lower() in config.mentioned or ": use " in definition.where:  # Or a template offers it.
        return None
    return f"Kuntur has no such setting, and no other setting uses it{_hint(name, [])}"


def _listed_by(config: Config, name: str) -> list[str]:
    """Return the settings that must be defined because the list `name` names them."""
    if name.upper() in settings.ATTRIBUTE_LISTS:
        return words((config.text(name) or "").replace("+", ""))
    return [
        family.name.replace("<name>", member)
        for family, names in _LISTS.items()
        if names.name == name.upper()
        for member in config[names]
    ]


def _hint(name: str, others: list[str]) -> str:
    """Suggest the setting that `name` may be a typo of, as the end of a message.

    A family is tried with the first or the last word of `name` as its member.
    """
    first, last = name.partition("_")[0], name.rpartition("_")[2]
    known = [
        setting.name.replace("<name>", last if setting.prefix else first)
        for setting in settings.by_name().values()
        if setting.prefix or "_" in name
    ]
    # A name with a word more or less is another of HTCondor's settings, and not a typo.
    letters = len(name.replace("_", ""))
    alike = [one for one in (*known, *others) if abs(len(one.replace("_", "")) - letters) <= 1]
    guess = did_you_mean(name, alike)
    return f"; did you mean {guess}?" if guess else ""
