"""CSV for spreadsheets."""

import csv
import re
import sys
from collections.abc import Iterable

# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"""[\s=+\-@'].* | [.,$]*\d[\d\s.,:/%$eE+-]* | true | false
    | (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(t|ch|il|e|y|ust)?[\s./-]?\d+""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


def as_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run or convert."""
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text


def write_csv(rows: Iterable[Iterable[object]]) -> None:
    """Print rows. Pass users' text through `as_text` first."""
    csv.writer(sys.stdout, lineterminator="\n").writerows(rows)
