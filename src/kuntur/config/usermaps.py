"""The tables that the ClassAd function userMap looks names up in."""

import re

from kuntur.classad import Regex, compile_regex
from kuntur.config.settings import site
from kuntur.config.values import Config
from kuntur.errors import KunturError
from kuntur.macros import check_typography
from kuntur.macros.lines import Lines
from kuntur.macros.syntax import excerpt, with_groups
from kuntur.text import read_text

_ROW = r'(\S+)\s+(?:/((?:\\.|[^/\\])*)/(\w*)|"([^"]*)"|(\S+))\s+"?(\S.*?)"?'


class UserMap:
    """A table from names to values. The first row that matches a name gives its value."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._patterns: list[tuple[Regex, str]] = []

    def add(self, key: str | Regex, value: str) -> None:
        if isinstance(key, Regex):
            self._patterns.append((key, value))
        elif key not in self._names and self(key) is None:
            self._names[key] = value

    def __call__(self, name: str) -> str | None:
        if name in self._names:
            return self._names[name]
        for pattern, value in self._patterns:
            if match := pattern.search(name):
                return with_groups(value, [match[0], *match.groups()])
        return None


def user_maps(config: Config) -> dict[str, UserMap]:
    """Read the configured maps, by lower-case name.

    Rows that start with PART in place of * form the map NAME.PART.
    """
    maps: dict[str, UserMap] = {}
    for name in config[site.SCHEDD_CLASSAD_USER_MAP_NAMES]:
        lines = _lines(config, name)
        while taken := lines.take_joined():
            try:
                part, key, value = _row(*taken)
            except KunturError as error:
                raise error.at(taken[1]) from None
            full_name = name if part == "*" else f"{name}.{part}"
            maps.setdefault(full_name.lower(), UserMap()).add(key, value)
    return maps


def _lines(config: Config, name: str) -> Lines:
    if path := config.member(site.CLASSAD_USER_MAPFILE, name):
        try:
            return Lines(read_text(config.path(path), "user map"), config.path(path))
        except KunturError as error:
            raise error.at(config.where(f"CLASSAD_USER_MAPFILE_{name}")) from None
    if rows := config.member(site.CLASSAD_USER_MAPDATA, name):
        setting = f"CLASSAD_USER_MAPDATA_{name}"
        return Lines(rows, f"{config.where(setting)}: {setting}")
    raise KunturError(
        f"the user map {name} has no rows",
        f"set CLASSAD_USER_MAPFILE_{name} or CLASSAD_USER_MAPDATA_{name}",
        config.where(site.SCHEDD_CLASSAD_USER_MAP_NAMES.name),
    )


def _row(line: str, where: str) -> tuple[str, str | Regex, str]:
    check_typography(line, where)
    found = re.fullmatch(_ROW, line)
    if not found:
        raise KunturError(f"cannot read {excerpt(line)}", "write * NAME VALUE, or * /REGEX/ VALUE")
    part, pattern, options, quoted, bare, value = found.groups()
    return part, bare or quoted or "" if pattern is None else compile_regex(pattern, options), value
