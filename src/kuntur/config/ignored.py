"""Decides, for each definition that Kuntur does not act on, whether that matters."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from kuntur.config import layout, misspelled, not_implemented, settings
from kuntur.config.detected import DETECTED
from kuntur.config.protective import OPEN_IF_EMPTY, PROTECTIONS, Protection, matches
from kuntur.config.setting import Setting, words
from kuntur.config.settings import policies, sharing, site, submit
from kuntur.config.values import Config
from kuntur.errors import KunturError, did_you_mean
from kuntur.macros import Definition

# Families whose members count only if they are listed, and the setting that lists them.
LISTS: dict[Setting[Any], Setting[list[str]]] = {
    site.JOB_TRANSFORM: site.JOB_TRANSFORM_NAMES,
    site.SUBMIT_REQUIREMENT: site.SUBMIT_REQUIREMENT_NAMES,
    submit.SUBMIT_TEMPLATE: submit.SUBMIT_TEMPLATE_NAMES,
    **policies.LISTED_BY,
}
# The same, where a name in the list needs no member.
_OPTIONAL = dict.fromkeys(sharing.PER_GROUP, sharing.GROUP_NAMES)
# A job has these variables, and may start a pool of its own.
_JOB_VARIABLES = r"(?i)scratch_dir|job_\w+|machine_ad|slot(_name)?|chirp_\w+|assigned\w+|creds"


class Ignored(NamedTuple):
    """Why a definition has no effect. If it is protective, `reason` says what to do instead."""

    kind: Literal["protective", "harmless", "missed"]
    reason: str


def judge(config: Config, definition: Definition) -> Ignored | None:
    """Return why a definition has no effect, or None if it has one."""
    if not definition.where:
        return None
    prefix, name = _split(config, definition.name)
    if prefix and settings.is_read_by(prefix, name):
        return None
    daemon = _daemon(config, prefix)
    if (setting := settings.find(name)) and not prefix:
        return _unlisted(config, setting, name)
    if protection := _protection(daemon, name) if daemon or not prefix else None:
        text = config.text(definition.name) or ""
        is_accepted = protection.accepts(text) if text else protection.may_be_empty
        if is_accepted or (setting and text == config.text(name)):
            return Ignored("harmless", "this value asks for nothing more than Kuntur does")
        return Ignored("protective", _unprefixed(name) if setting else protection.instead)
    if setting and not matches("ALLOW_*", name):
        # A daemon with a local name would have obeyed it, and it may be START or a limit.
        is_obeyed = settings.is_read_by(daemon, name) and setting.name != "SCHEDD_NAME"
        differs = config.text(definition.name) != config.text(name)
        if daemon and not is_obeyed and (daemon != prefix.upper() or daemon == "MASTER"):
            return Ignored("harmless", "it is for a daemon that Kuntur does not start")
        return Ignored("protective" if is_obeyed and differs else "missed", _unprefixed(name))
    if setting:
        return Ignored("harmless", "daemons trust each other by their invites")
    return _unknown(config, definition, name)


def refuse_protective(config: Config) -> None:
    """Raise if Kuntur would ignore a protective setting. The error names all of them."""
    if errors := list(_refusals(config)):
        first, *others = errors
        raise KunturError(first.cause, "\n".join([first.fix, *map(str, others)]), first.where)


def _refusals(config: Config) -> Iterator[KunturError]:
    for definition in config.table:
        if (found := judge(config, definition)) and found.kind == "protective":
            cause = f"{definition.name} protects something, and Kuntur cannot honour it"
            yield KunturError(cause, f"remove it; {found.reason}", definition.where)
        elif found and (meant := _misspelled(config, definition)):
            cause = f"{definition.name} is no setting, and {meant} would protect something"
            fix = f"write {meant}, or remove this line"
            yield KunturError(cause, fix, definition.where)
        elif matches(OPEN_IF_EMPTY, definition.name) and not config.text(definition.name):
            used = re.findall(r"\$\((\w+)\)", definition.text)
            if missing := next((name for name in used if config.table.get(name) is None), None):
                cause = (
                    f"{definition.name} would protect nothing, since $({missing}) is not defined"
                )
                yield KunturError(cause, f"define {missing}, or remove this line", definition.where)
    listing = site.SUBMIT_REQUIREMENT_NAMES
    for member in config[listing]:
        if config.text(name := f"SUBMIT_REQUIREMENT_{member}") is None:
            cause = f"{listing.name} lists {member}, but {name} is not defined"
            guess = did_you_mean(name, [one for one in config.names() if one != listing.name])
            fix = f"define it, or take {member} off the list"
            fix += f"; {config.where(guess)} defines {guess}" if guess else ""
            yield KunturError(cause, fix, config.where(listing.name))


def _misspelled(config: Config, definition: Definition) -> str | None:
    """Return the protective setting that an unread line was meant to set, if it looks so."""
    name = _split(config, definition.name)[1]
    tables = not_implemented.MISSED, not_implemented.HARMLESS, not_implemented.OTHERS
    is_known = _protection("", name) or any(
        name.upper() in patterns.split() for table in tables for patterns in table.values()
    )
    setting = settings.find(name)
    if is_known or (setting and not setting.is_family) or name.lower() in config.mentioned:
        return None
    return misspelled.protective_name(name) if definition.text else None


def _unprefixed(name: str) -> str:
    return f"write it as {name}, with no prefix"


def _split(config: Config, name: str) -> tuple[str, str]:
    """Split off a daemon's name, a local name, or both. A group's name has dots too."""
    prefix, dot, rest = name.partition(".")
    if not dot or (settings.find(name) and not _daemon(config, prefix)):
        return "", name
    inner, bare = _split(config, rest)
    return (inner, bare) if inner and _daemon(config, inner) else (prefix, rest)


def _daemon(config: Config, prefix: str) -> str:
    """The kind of HTCondor daemon that would read a setting with this prefix, if there is one."""
    if not prefix or prefix.upper() in (*settings.SUBSYSTEMS, "GRIDMANAGER"):
        return prefix.upper()
    name = config.local_names.get(prefix.upper(), "")
    if name in settings.SUBSYSTEMS or not name:
        return name
    program = config.table.get(name)  # As in SCHEDD2 = $(SCHEDD).
    found = re.search(r"(?i)(?:\$\(|condor_)(\w+)\)?$", program.text if program else "")
    return found[1].upper() if found else ""


def _protection(daemon: str, name: str) -> Protection | None:
    tables = (rows for daemons, rows in PROTECTIONS.items() if daemon in ("", *daemons.split()))
    return next((row for rows in tables for row in rows if matches(row.names, name)), None)


def _unlisted(config: Config, setting: Setting[Any], name: str) -> Ignored | None:
    names, key = LISTS.get(setting) or _OPTIONAL.get(setting), name.lower()
    if not names or key in config.mentioned or setting.member(key) in map(str.lower, config[names]):
        return None
    return (
        None if _is_attribute(config, key) else Ignored("missed", f"{names.name} does not list it")
    )


def _is_attribute(config: Config, key: str) -> bool:
    return key in map(str.lower, config.attribute_names()) or layout.is_per_slot(config, key)


def _unknown(config: Config, definition: Definition, name: str) -> Ignored | None:
    """Judge a name that is neither a setting of Kuntur's nor a protective one of HTCondor's."""
    key = name.lower()
    if key in DETECTED or _is_attribute(config, key):
        return None
    if definition.where.startswith("$") and re.fullmatch(_JOB_VARIABLES, name):
        return None
    is_used = definition.name.lower() in config.mentioned
    if found := _listed(name, definition.text.lower(), is_used=is_used):
        return None if is_used and found.kind == "harmless" else found
    if is_used or ": use " in definition.where:  # Or a template offers it.
        return None
    daemons = words((config.text("DAEMON_LIST") or "").upper())
    if name.upper() in daemons:
        return Ignored("missed", "Kuntur starts no daemons but its own")
    if name.upper().rpartition("_")[0] in daemons and matches("*_ARGS *_ENVIRONMENT", name):
        return Ignored("harmless", "it is for a daemon that Kuntur does not start")
    lists = " ".join(config.text(one) or "" for one in not_implemented.ATTRIBUTE_LISTS)
    if key in words(lists.replace("+", "").lower()):
        return Ignored("harmless", "only a list that has no effect names it")
    unused = "Kuntur has no such setting, and no other setting uses it"
    return Ignored("missed", unused + hint(name, []))


def _listed(name: str, value: str, *, is_used: bool) -> Ignored | None:
    """Look a name up in the tables. One that a setting uses may be a site's own macro, so it must
    match without wildcards."""
    for table in (not_implemented.MISSED, not_implemented.HARMLESS, not_implemented.OTHERS):
        for reason, patterns in table.items():
            is_named = name.upper() in patterns.split()
            if not (is_named or (matches(patterns, name) and not is_used)):
                continue
            if matches(not_implemented.DONE_ANYWAY.get(value, ""), name):
                return Ignored("harmless", "Kuntur does that anyway")
            if table is not_implemented.HARMLESS and (is_named or not _is_typo(name)):
                return Ignored("harmless", reason)
            return Ignored("missed", reason + ("" if is_named else hint(name, [])))
    return None


def _is_typo(name: str) -> bool:
    """Whether a name is that of a setting of Kuntur's, but for one letter."""
    guess = hint(name, []).removeprefix("; did you mean ").rstrip("?").upper()
    letters, theirs = Counter(name.upper()), Counter(guess)
    return bool(guess) and max((letters - theirs).total(), (theirs - letters).total()) <= 1


def hint(name: str, others: list[str]) -> str:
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
