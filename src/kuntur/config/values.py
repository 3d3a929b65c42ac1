"""A configuration that has been read."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

from kuntur.config import settings
from kuntur.config.detected import DETECTED
from kuntur.config.setting import Setting, verbatim, words
from kuntur.errors import KunturError
from kuntur.macros import MacroTable

T = TypeVar("T")


def default_text(key: str) -> str | None:
    if key in DETECTED:
        return DETECTED[key][0]()
    setting = settings.named(key)
    return setting.default if setting else None


class Config:
    """A configuration. `config[SETTING]` gives a setting's parsed value.

    A new one has only the defaults. `files` lists the files that were read, in order.
    """

    def __init__(self) -> None:
        self.table = MacroTable(default_text)
        self.files: list[str] = []
        self.reading_warnings: list[str] = []
        self.used_while_reading: set[str] = (
            set()
        )  # The macros that were expanded during the reading.
        self._values: dict[Setting[Any], Any] = {}

    def snapshot(self) -> dict[str, Any]:
        """Plain data, from which `restore` makes the same configuration in another process."""
        rows = [[d.name, d.text.encode(errors="replace").decode(), d.where] for d in self.table]
        return {"files": self.files, "definitions": rows}

    @classmethod
    def restore(cls, files: list[str], definitions: Sequence[Sequence[str]]) -> "Config":
        config = cls()
        config.files = files
        for name, text, where in definitions:
            config.table.define(name, text, where)
        return config

    def __getitem__(self, setting: Setting[T]) -> T:
        if setting not in self._values:
            self._values[setting] = self.parse(setting, setting.name)
        value: T = self._values[setting]
        return value

    def family(self, setting: Setting[T]) -> dict[str, T]:
        """The family's members that have a value, by the part of the name that varies."""
        members = {}
        for name in filter(setting.member, self.names()):
            if settings.find(name) in (setting, None) and self.text(name):
                try:
                    members[setting.member(name)] = self.parse(setting, name)
                except KunturError:
                    # A macro of the site's own may well end as `<name>_LIMIT` does.
                    if setting.prefix or name.lower() not in self.mentioned:
                        raise
        return members

    def member(self, family: Setting[T], name: str) -> T | None:
        """The value of the family's member for `name`, if it has one."""
        full_name = family.name.replace("<name>", name)
        return self.parse(family, full_name) if self.text(full_name) else None

    def text(self, name: str) -> str | None:
        """Return a macro's expanded text, or None if it is not defined."""
        found = self.table.get(name)
        if found and "$" in found.text and getattr(settings.find(name), "parse", 0) is verbatim:
            return found.text
        text = self.table.value(name)
        return None if text is None else text.strip()

    def where(self, name: str) -> str:
        definition = self.table.get(name)
        return definition.where if definition else ""

    def path(self, name: str) -> str:
        """Resolve a relative path against the main file's directory, not the working directory."""
        return os.path.join(self.text("CONFIG_ROOT") or "", name)

    def names(self) -> list[str]:
        """The names that files or the environment define."""
        return [definition.name for definition in self.table]

    def attribute_names(self) -> list[str]:
        """The settings whose values go into ads."""
        listed = " ".join(self.text(name) or "" for name in settings.ATTRIBUTE_LISTS)
        return words(listed.replace("+", ""))

    @cached_property
    def mentioned(self) -> set[str]:
        """Return the names, in lower case, that a condition, value or macro function may read."""
        calls = (re.findall(r"\$\w*\(([\w., ]+)", found.text) for found in self.table)
        named = {word.lower() for bodies in calls for body in bodies for word in words(body)}
        return named | self.used_while_reading

    @cached_property
    def local_names(self) -> dict[str, str]:
        """The entry of DAEMON_LIST that each local name stands for, both in upper case."""
        names = {name: name for name in words((self.text("DAEMON_LIST") or "").upper())}
        for found in self.table:
            daemon, _, suffix = found.name.upper().rpartition("_")
            given = suffix == "ARGS" and re.search(r"-local-name\s+(\S+)", found.text)
            names |= {self.table.expand(given[1], found.where).upper(): daemon} if given else {}
        return names

    def parse(self, setting: Setting[T], name: str) -> T:
        """Parse the value of `name` as `setting` declares. An error names the file and line."""
        definition = self.table.get(name) if name in self.table else None
        text = self.text(name) if definition else self.table.expand(setting.default, "")
        try:
            if text and not text.isascii() and re.search("[\ud800-\udfff]", text):
                raise KunturError("its value is not UTF-8 text", "set the variable in UTF-8")
            try:
                return setting.parse(text or "")
            except (KunturError, ValueError):
                if text:
                    raise
                return setting.parse(self.table.expand(setting.default, ""))
        except (KunturError, ValueError) as error:
            cause = error.cause if isinstance(error, KunturError) else str(error)
            fix = getattr(error, "fix", "") or f"change it, or remove it. {setting.help}"
            # A default can only be wrong because of a macro that it uses.
            used = [name, *re.findall(r"\$\((\w+)", setting.default)]
            where = next(filter(None, map(self.where, used)), "")
            raise KunturError(
                f"{definition.name if definition else name}: {cause}", fix, where
            ) from None
