"""Finds the rows of a table that are most likely not meant as jobs, such as units and totals."""

import math
import re
from collections.abc import Iterator, Sequence

from kuntur.submit.queue.rows import NUMBER

TOTAL = re.compile(
    r"(?i)(?:grand |sub[- ]?)?(?:totals?|totale|totaal|gesamt|summe|suma)( .{0,20}|:)?"
)
LAST_ROWS = 3  # Summaries and notes are looked for among so many.

_LINE = re.compile(r"(?=.*(?:---|===|```))[-=:` ]+")
_SUMMARY = re.compile(r"(?i)(?:sum|average|avg|mean|median|count):?|(?:source|notes?):.*")
_UNIT = re.compile(
    r"\(.*\)|\[.*\]|[-%#]|units?:?|°[CF]"
    r"|[nµumckKMGT]?(?:[smgLlVWKJNB]|Hz|Pa|iB|mol)(?:/\w+)?|sec|min|h|days?"
)
# Cells that a program seldom reads as the spreadsheet showed them, by what to say of their row.
_ODD_CELLS = {
    "has a spreadsheet's error value": r"#(?:N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|####*)",
    "has a spreadsheet's formula": r'=(?:"[^\0]*"|[A-Z]+\([^\0]*\))',
    "has a number with a comma, which the job gets as it is": r"[-+]?\d[\d.]*,\d+(?:\.\d+)?",
    "looks like a total": r"(?i:(?:grand |sub[- ]?)?total:?)",
}
_ODD_CELL = re.compile(rf"\0(?:{'|'.join(f'({one})' for one in _ODD_CELLS.values())})(?=\0)")

Cells = Sequence[str]


def odd_rows(
    headings: Cells, rows: Sequence[Cells], has_heading: bool
) -> Iterator[tuple[int, str, bool]]:
    """Yield the index of each suspect row, what it looks like, and whether that is certain."""
    found: dict[int, tuple[str, bool]] = {}
    names = [heading.lower() for heading in headings]
    for index, row in enumerate(rows):
        if row[0].lower() == names[0] and [cell.lower() for cell in row] == names:
            found[index] = "looks like a heading", has_heading and len(names) > 1
        elif row[0].startswith("#") and not any(row[1:]):
            found[index] = "looks like a comment", False
        elif row[0][:1] in "-=:`" and _LINE.fullmatch("".join(row)):
            found[index] = "is only a separator line", len(names) > 1
    body = [index for index in range(len(rows)) if index not in found]
    for _ in range(min(LAST_ROWS, len(body) - 1)):
        first, *above = (rows[index] for index in body[:-1])
        if not (verdict := _classify_last_row(rows[body[-1]], first, above)):
            break
        found[body.pop()] = verdict
    if len(body) > 1 and (
        verdict := _classify_first_row(rows[body[0]], [rows[index] for index in body[1:]])
    ):
        found[body.pop(0)] = verdict
    text = "\0".join(["", *("\0".join(rows[index]) for index in body), ""])
    for cell in _first_of_each_kind(text):
        index = body[text.count("\0", 0, cell.start()) // len(names)]
        found.setdefault(index, (list(_ODD_CELLS)[(cell.lastindex or 1) - 1], False))
    return ((index, *found[index]) for index in sorted(found))


def _first_of_each_kind(text: str) -> Iterator[re.Match[str]]:
    seen = set()
    for cell in _ODD_CELL.finditer(text):
        if cell.lastindex not in seen:
            seen.add(cell.lastindex)
            yield cell


def _classify_first_row(row: Cells, below: Sequence[Cells]) -> tuple[str, bool] | None:
    """Say what the first row looks like, if it seems to hold units or headings."""
    if any(map(NUMBER.fullmatch, row)):
        return None
    filled = list(filter(None, row))
    if _has_word_among_numbers(row, below):
        return "looks like a row of units or a heading", all(map(_UNIT.fullmatch, filled))
    if all(map(_UNIT.fullmatch, filled)) and any(cell[0] in "([" for cell in filled):
        return None if below[0][row.index(filled[0])][:1] in "([" else ("looks like units", False)
    return None


def _classify_last_row(row: Cells, first: Cells, above: Sequence[Cells]) -> tuple[str, bool] | None:
    """Say what a last row looks like, if it seems to be a total or a note.

    `above` are the rows between `first`, which may hold units, and `row`.
    """
    others = above or [first]
    label = next(filter(None, row))
    has_gap = any(not cell and all(other[n] for other in others) for n, cell in enumerate(row))
    is_odd = _has_word_among_numbers(row, others)
    is_total = TOTAL.fullmatch(label)
    is_summary = _SUMMARY.fullmatch(label)
    if not (is_total or is_summary or is_odd or has_gap):
        return None
    is_sum = bool(above) and _has_sum(row, [first, *above])
    if is_total:
        is_bare = not (is_total[1] or "").strip(":")  # "Total RNA" may well be a sample.
        return "looks like a total", len(row) > 1 and (is_sum or (is_bare and (is_odd or has_gap)))
    if is_summary and (is_odd or is_sum or has_gap or ":" in label):
        return "looks like a total or a note", False
    is_note = has_gap and not any(row[1:]) and not NUMBER.fullmatch(label)
    if is_note or (is_odd and (has_gap or is_sum)) or (is_sum and has_gap):
        return "looks like a total or a note", False
    return None


def _has_word_among_numbers(row: Cells, others: Sequence[Cells]) -> bool:
    return any(
        cell
        and not NUMBER.fullmatch(cell)
        and any(other[n] for other in others)
        and all(NUMBER.fullmatch(other[n]) for other in others if other[n])
        for n, cell in enumerate(row)
    )


def _has_sum(row: Cells, above: Sequence[Cells]) -> bool:
    def value(cell: str) -> float:
        return float(cell.replace(",", ".")) if NUMBER.fullmatch(cell) else 0

    return any(
        value(cell) and math.isclose(value(cell), sum(value(one[n]) for one in above))
        for n, cell in enumerate(row)
    )
