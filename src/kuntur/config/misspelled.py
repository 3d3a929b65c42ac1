"""Finds the protective setting of which a name is a misspelling."""

from kuntur.config import settings
from kuntur.config.protective import HONOURED, PROTECTIONS, matches

# One letter makes another word of a shorter name, as with START and STARTD.
SHORTEST = 7


def protective_name(name: str) -> str | None:
    """Return the protective setting that differs from `name` by one typing mistake, if any."""
    name = name.upper()
    own = (one.name for one in settings.by_name().values() if matches(HONOURED, one.name))
    refused = (one for rows in PROTECTIONS.values() for row in rows for one in row.names.split())
    for known in (*own, *refused):
        known = known.replace("<name>", name.partition("_HOOK")[0])
        if _is_one_mistake(name, known.upper()):
            return known
    return None


def _is_one_mistake(typed: str, meant: str) -> bool:
    """Whether two letters are swapped, or one is wrong, missing or added."""
    same = next(n for n in range(len(typed) + 1) if n == len(typed) or typed[n] != meant[n : n + 1])
    ours, theirs = typed[same:], meant[same:]
    if not (ours or theirs) or ours.isdigit():  # A site numbers the parts of a long list.
        return False
    if ours[1::-1] + ours[2:] == theirs:
        return True
    return len(meant) >= SHORTEST and (ours[1:] in (theirs, theirs[1:]) or ours == theirs[1:])
