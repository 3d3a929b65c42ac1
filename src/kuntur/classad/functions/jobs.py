"""ClassAd functions for a job's arguments, environment and owner."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from kuntur.classad.context import Context
from kuntur.classad.functions import STRICT, Function
from kuntur.classad.values import ERROR, UNDEFINED, Value
from kuntur.host import system

_STEPS_TO_FIND_USER = 10_000


def _words(context: Context, text: str) -> list[str]:
    """Split at spaces outside single quotes, inside which '' is a quote."""
    context.spend(len(text) // 4)
    if text.count("'") % 2:
        raise ValueError
    words = re.findall(r"(?:[^ \t\r\n']+|'[^']*')++", text)
    return [re.sub(r"'((?:[^']|'')*+)'", lambda m: m[1].replace("''", "'"), w) for w in words]


def _joined(words: Iterable[str]) -> str:
    def quoted(match: re.Match[str]) -> str:
        return "'" + match[0].replace("'", "''") + "'"

    return " ".join(re.sub(r"[ \t\r\n']+", quoted, word) or "''" for word in words)


def _arguments_to_list(context: Context, text: str, version: int = 2) -> Value:
    if version not in (1, 2):
        return ERROR
    return [*(_words(context, text) if version == 2 else text.split())]


def _list_to_arguments(items: list[Value], version: int = 2) -> Value:
    words = [item for item in items if isinstance(item, str)]
    if version not in (1, 2) or len(words) < len(items):
        return ERROR
    if version == 2:
        return _joined(words)
    return ERROR if any(re.search(r"\s", word) for word in words) else " ".join(words)


def _environment(entries: Iterable[str]) -> Value:
    """Join entries into an environment string. The last entry for each variable wins."""
    variables = {}
    for entry in entries:
        name, equals, _ = entry.partition("=")
        if not name or not (equals or "$$" in entry):
            return ERROR
        variables[name] = entry
    return _joined(variables[name] for name in sorted(variables))


def _upgrade_environment(context: Context, text: str) -> Value:
    context.spend(len(text) // 4)
    delimiter = text[0] if text.startswith(tuple("!#$%&*+,-/:;<>?@^`|~\x1f")) else ";"
    entries = (entry.lstrip() for entry in text.replace("\n", delimiter).split(delimiter))
    return _environment(filter(None, entries))


def _merge_environments(context: Context, *values: Value) -> Value:
    entries = []
    for value in values:
        if isinstance(value, str):
            entries += _words(context, value)
        elif value is not UNDEFINED:
            return ERROR
    return _environment(entries)


@lru_cache(maxsize=1024)  # A directory server may stand behind the look-up.
def _home_of(user: str) -> str:
    return system.home_of(user)


def _user_home(context: Context, user: Value, default: Value = UNDEFINED) -> Value:
    context.spend(_STEPS_TO_FIND_USER)
    if isinstance(user, str) and (home := _home_of(user)):
        return home
    if isinstance(default, str) and default:
        return default
    return UNDEFINED if isinstance(user, str) or user is UNDEFINED else ERROR


USER_MAPS: dict[str, Callable[[str], str | None]] = {}  # The manager fills it; keys in lower case.


def _user_map(name: Value, user: Value, *optional: Value) -> Value:
    """Implement userMap. A third argument is the preferred item, and a fourth the default."""
    if name is ERROR or user is ERROR:
        return ERROR
    look_up = USER_MAPS.get(name.lower()) if isinstance(name, str) else None
    mapped = look_up(user) if look_up and isinstance(user, str) else None
    if not mapped:
        return optional[1] if len(optional) > 1 else UNDEFINED
    if not optional:
        return mapped
    items = [item.strip() for item in mapped.split(",")]
    preferred = optional[0].lower() if isinstance(optional[0], str) else None
    return next((item for item in items if item.lower() == preferred), items[0])


FUNCTIONS = {
    "argsToList": Function(_arguments_to_list, "s|i", context=True),
    "listToArgs": Function(_list_to_arguments, "l|i"),
    "envV1ToV2": Function(_upgrade_environment, "s", STRICT, context=True),
    "mergeEnvironment": Function(_merge_environments, "*", context=True),
    "userHome": Function(_user_home, "a|a", context=True),
    "userMap": Function(_user_map, "aa|aa"),
}
