"""kuntur accounting: core-hours, GPU-hours and wasted time, by period, user and group."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Any

from kuntur.cli.arguments.connect import POOL, connect
from kuntur.cli.arguments.dates import require_time
from kuntur.cli.arguments.options import JSON, Arguments, Command, Option, printed_json, warn
from kuntur.cli.render.spreadsheet import as_text, write_csv
from kuntur.cli.render.tables import Column, lay_out
from kuntur.errors import KunturError
from kuntur.model.accounting import day_number

PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: "{}-W{:02}".format(*day.isocalendar()),
    "month": lambda day: f"{day.year}-{day.month:02}",
    "quarter": lambda day: f"{day.year}-Q{(day.month + 2) // 3}",
    "year": lambda day: str(day.year),
    "all": lambda day: "all",
}
NAMES = ("user", "group")
FIGURES = ("runs", "core_hours", "gpu_hours", "wasted_core_hours", "wasted_gpu_hours")
COMMAND = Command(
    "kuntur accounting [-since DATE] [-until DATE] [-period PERIOD] [-by NAMES] [-csv | -json]",
    "Show the core-hours and GPU-hours that jobs have taken, and how many of them were wasted.",
    [
        Option("since", "DATE", "Begin with this day."),
        Option("until", "DATE", "End with this day, which is included."),
        Option("period", "PERIOD", f"One of {', '.join(PERIODS)}. The default is month."),
        Option("by", "NAMES", "Give a row to each user, group, or (the default) user,group."),
        Option("user", "NAME", "Count only this user. May be repeated."),
        Option("group", "NAME", "Count only this group and its subgroups. May be repeated."),
        Option("csv", "", "Print CSV, for a spreadsheet."),
        JSON,
        POOL,
    ],
)

Row = dict[str, Any]


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    period, names, days = _period(arguments), _names(arguments), _days(arguments)
    if arguments.words or (arguments.has("csv") and arguments.has("json")):
        unexpected = arguments.words[0] if arguments.words else "-csv with -json"
        raise KunturError(f"{unexpected!r} was not expected", f"usage: {COMMAND.usage}")
    answer = connect(arguments, POOL).call("accounting", days)
    rows = _totals((row for row in answer["rows"] if _is_wanted(row, arguments)), period, names)
    if days.get("first", answer["first_day"]) < answer["first_day"]:
        warn(f"the pool's records of usage begin on {_date(answer['first_day'])}")
    headings = ("period", *names, *FIGURES)
    if arguments.has("csv"):
        cells = ([as_text(row[n]) if n in NAMES else row[n] for n in headings] for row in rows)
        write_csv([headings, *cells])
    elif not printed_json(arguments, rows):
        print(_table(rows, headings) if rows else "No job has run in that time.")
    return 0


def _period(arguments: Arguments) -> Callable[[date], str]:
    if (word := (arguments.last("period") or "month").lower()) not in PERIODS:
        raise KunturError(f"-period {word} is not a period", f"name one of {', '.join(PERIODS)}")
    return PERIODS[word]


def _names(arguments: Arguments) -> list[str]:
    given = " ".join(arguments.all("by")).lower().replace(",", " ").split()
    if unknown := set(given) - set(NAMES):
        raise KunturError(f"-by {min(unknown)} is not possible", "name user, group, or user,group")
    return list(dict.fromkeys(given or NAMES))


def _days(arguments: Arguments) -> dict[str, int]:
    days = {}
    for field, option in (("first", "since"), ("last", "until")):
        if (text := arguments.last(option)) is not None:
            try:
                days[field] = day_number(date.fromtimestamp(require_time(text, f"-{option}")))
            except (ValueError, OverflowError, OSError):
                cause = f"-{option} {text} is too far from today"
                raise KunturError(cause, "write a date such as 2026-12-24") from None
    if len(days) == 2 and days["first"] > days["last"]:
        raise KunturError("-since is later than -until", "swap them")
    return days


def _date(number: int) -> date:
    return date(number // 10_000, number // 100 % 100, number % 100)


def _is_wanted(row: Row, arguments: Arguments) -> bool:
    users = arguments.all("user")
    groups = tuple(f"{one.lower()}." for one in arguments.all("group"))
    is_in_group = not groups or f"{row['group'].lower()}.".startswith(groups)
    return is_in_group and (not users or row["user"] in users)


def _totals(rows: Iterable[Row], period: Callable[[date], str], names: list[str]) -> list[Row]:
    """Add up the days of each period, for each value of `names`."""
    totals: dict[tuple[str, ...], dict[str, float]] = {}
    for row in rows:
        key = period(_date(row["day"])), *(row[name] for name in names)
        total = totals.setdefault(key, dict.fromkeys(FIGURES, 0))
        for figure in FIGURES:
            total[figure] += row[figure]
    return [
        dict(zip(("period", *names), key, strict=True))
        | {figure: round(amount, 6) for figure, amount in totals[key].items()}
        for key in sorted(totals)
    ]


def _table(rows: list[Row], headings: tuple[str, ...]) -> str:
    def text(row: Mapping[str, Any], name: str) -> str:
        if name in FIGURES:
            return str(row[name]) if name == "runs" else f"{row[name]:.2f}"
        return str(row.get(name, " ") or "-")

    total = {"period": "Total"} | {name: sum(row[name] for row in rows) for name in FIGURES}
    columns = [Column(name.upper(), right=name in FIGURES) for name in headings]
    cells = ([text(row, name) for name in headings] for row in (*rows, total))
    return "\n".join(lay_out(columns, cells))
