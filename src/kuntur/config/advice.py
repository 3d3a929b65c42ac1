"""Warnings about names in a configuration that will not do what their writer expects."""

from kuntur.macros import MacroTable


def advise(table: MacroTable) -> list[str]:
    return []
