"""Warnings about configuration lines that have no effect, or not the intended one."""

import re
from collections.abc import Iterator

from kuntur.config import ignored, layout, not_implemented, settings
from kuntur.config.detected import DETECTED
from kuntur.config.setting import verbatim, words
from kuntur.config.settings import machine, owner, sharing
from kuntur.config.values import Config
from kuntur.macros import Definition

NAMES_SHOWN = 3
_NEVER_TEXT = (
    *(sharing.PREEMPTION_REQUIREMENTS, sharing.PREEMPTION_RANK),
    *(machine.START, machine.RANK, machine.SLOT_WEIGHT),
    *(owner.SUSPEND, owner.CONTINUE, owner.PREEMPT, owner.KILL),
)


def advise(config: Config, *, each: bool) -> Iterator[str]:
    """Yield the warnings. The settings that cannot matter share one, as do those that are
    ignored for the same reason, unless `each` is true."""
    harmless: list[Definition] = []
    missed: dict[str, list[Definition]] = {}  # By the reason.
    verdicts = {definition.name: ignored.judge(config, definition) for definition in config.table}
    in_use = needed(config, [name for name, found in verdicts.items() if not found])
    for definition in config.table:
        name, where, found = definition.name, definition.where, verdicts[definition.name]
        if not found:
            remarks = _remarks(config, definition) if name.lower() in in_use else ()
            yield from (f"{where}: {remark}" for remark in remarks)
        elif found.kind == "harmless" and not each:
            harmless += [] if ": use " in where else [definition]
        elif definition.text and each:
            yield f"{where}: {name} has no effect: {found.reason}"
        elif definition.text:
            missed.setdefault(found.reason, []).append(definition)
    for reason, (first, *others) in missed.items():
        same = f"; the same goes for {', '.join(one.name for one in others)}" if others else ""
        yield f"{first.where}: {first.name} has no effect: {reason}{same}"
    if harmless:
        names = ", ".join(one.name for one in harmless[:NAMES_SHOWN])
        more = f" and {len(harmless) - NAMES_SHOWN} more" if harmless[NAMES_SHOWN:] else ""
        yield (
            f"{harmless[0].where}: settings that cannot matter in Kuntur are ignored: "
            f"{names}{more}; `condor_config_val -unused -debug` lists them, and says why"
        )


def why_unread(config: Config, definition: Definition) -> str | None:
    """Return why a definition has no effect, or None if it has one."""
    found = ignored.judge(config, definition)
    return found.reason if found else None


def needed(config: Config, names: list[str]) -> set[str]:
    """The settings among `names` and the macros that they use, but no macro that only ignored
    settings use. The names are in lower case."""
    attributes = set(map(str.lower, config.attribute_names()))
    left = [
        key
        for key in map(str.lower, names)
        if settings.find(key) or key in attributes or layout.is_per_slot(config, key)
    ]
    keys = set(left)
    while left:
        found = config.table.get(left.pop())
        used = set(re.findall(r"\$\w*\(([\w.]+)", found.text.lower() if found else "")) - keys
        keys |= used
        left += used
    return keys


def _remarks(config: Config, definition: Definition) -> Iterator[str]:
    name = definition.name
    if settings.find(name) in _NEVER_TEXT and re.fullmatch(r'"[^"]*"', definition.text):
        yield f"{name} is in quotes, which make it text and never true; remove them"
    elif (setting := settings.find(name)) is None or setting.parse is not verbatim:
        used = dict.fromkeys(re.findall(r"(?<!\$)\$\((\w+)\)", definition.text))
        unset = [one for one in used if config.table.get(one) is None and one.lower() != "dollar"]
        if unset := [one for one in unset if one.upper() not in not_implemented.EMPTY_IN_HTCONDOR]:
            hint = ignored.hint(unset[0], [*config.names(), *map(str.upper, DETECTED)])
            empty = f"which is not defined and so is empty{_nor(unset)}"
            yield f"{name} uses $({unset[0]}), {empty}{hint}"
    listed = _listed_by(config, name)
    if unset := [one for one in listed if not getattr(config.table.get(one), "text", "")]:
        yield f"{name} partly has no effect: {unset[0]} is not defined{_nor(unset)}"


def _nor(names: list[str]) -> str:
    return f" (like {', '.join(names[1:])})" if names[1:] else ""


def _listed_by(config: Config, name: str) -> list[str]:
    """Return the settings that must be defined because the list `name` names them."""
    if name.upper() in settings.ATTRIBUTE_LISTS:
        return words((config.text(name) or "").replace("+", ""))
    return [
        family.name.replace("<name>", member)
        for family, names in ignored.LISTS.items()
        if names.name == name.upper()
        for member in config[names]
    ]
