"""A configuration that has been read."""

from functools import cached_property
from typing import Any, TypeVar

from kuntur.config import settings
from kuntur.config.detected import DETECTED
from kuntur.config.setting import Setting
from kuntur.errors import KunturError
from kuntur.macros import MacroTable

T = TypeVar("T")


def default_text(key: str) -> str | None:
    if key in DETECTED:
        return DETECTED[key][0]()
    setting = settings.by_name().get(key)
    return setting.default if setting else None


class Config:
    """With no arguments, the defaults. `files` are those that were read, in order."""

    def __init__(self) -> None:
        self.table = MacroTable(default_text)
        self.files: list[str] = []
        self.reading_warnings: list[str] = []
        self._values: dict[Setting[Any], Any] = {}

    def snapshot(self) -> dict[str, Any]:
        """Plain data, from which `restore` makes the same configuration in another process."""
        return {"files": self.files, "definitions": [[d.name, d.text, d.where] for d in self.table]}

    @classmethod
    def restore(cls, files: list[str], definitions: list[list[str]]) -> "Config":
        config = cls()
        config.files = files
        for name, text, where in definitions:
            config.table.define(name, text, where)
        return config

    def __getitem__(self, setting: Setting[T]) -> T:
        if setting not in self._values:
            self._values[setting] = self._parse(setting, setting.name)
        value: T = self._values[setting]
        return value

    def family(self, setting: Setting[T]) -> dict[str, T]:
        """The family's members that have a value, by the part of the name that varies."""
        return {
            setting.member(name): self._parse(setting, name)
            for name in self.names()
            if setting.member(name) and settings.find(name) in (setting, None) and self.text(name)
        }

    def member(self, family: Setting[T], name: str) -> T | None:
        """The value of the family's member for `name`, if it has one."""
        full_name = family.name.replace("<name>", name)
        return self._parse(family, full_name) if self.text(full_name) else None

    def text(self, name: str) -> str | None:
        text = self.table.value(name)
        return None if text is None else text.strip()

    def names(self) -> list[str]:
        """The names that files or the environment define."""
        return [definition.name for definition in self.table]

    @cached_property
    def warnings(self) -> list[str]:
        from kuntur.config.advice import advise

        return [*self.reading_warnings, *advise(self.table)]

    def check(self) -> None:
        """Raise for the first setting whose value is not of its kind."""
        for setting in settings.by_name().values():
            if setting.is_family:
                self.family(setting)
            else:
                self[setting]

    def _parse(self, setting: Setting[T], name: str) -> T:
        definition = self.table.get(name) if name in self.table else None
        text = self.text(name) if definition else self.table.expand(setting.default, "")
        try:
            try:
                return setting.parse(text or "")
            except (KunturError, ValueError):
                if text:
                    raise
                return setting.parse(self.table.expand(setting.default, ""))
        except (KunturError, ValueError) as error:
            cause = error.cause if isinstance(error, KunturError) else str(error)
            fix = getattr(error, "fix", "") or setting.help
            where = definition.where if definition else ""
            raise KunturError(f"{name}: {cause}", fix, where) from None
