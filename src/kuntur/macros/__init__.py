"""The `$(...)` language that configuration files, submit files and job transforms share."""

from kuntur.macros.conditions import LANGUAGE_LEVEL
from kuntur.macros.lines import check_typography
from kuntur.macros.matching import expand_match
from kuntur.macros.reader import Reader, Statement, outline
from kuntur.macros.table import Definition, MacroTable
from kuntur.macros.template import Template, Variable

__all__ = [
    "LANGUAGE_LEVEL",
    "Definition",
    "MacroTable",
    "Reader",
    "Statement",
    "Template",
    "Variable",
    "check_typography",
    "expand_match",
    "outline",
]
