"""Reads a date or time as people type it, in the local time zone unless it names another."""

import re
from datetime import date, datetime, time, timedelta

from kuntur.errors import KunturError

HOW_TO_WRITE = "write the year first, as in 2026-12-24 or 2026-12-24 14:30"
MONTHS = "january february march april may june july august september october november december"
WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
DAYS_AHEAD = {"yesterday": -1, "today": 0, "tomorrow": 1}
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
LONGEST_TEXT = 60

_AGO = r"(\d{1,6}) ?(s|m|h|d|w|(?:sec|second|min|minute|hour|day|week)s?) ago"
_CLOCK = (
    r"(?:(?<=\d)t| |^)(?:at )?(?P<hour>\d\d?)(?=:| ?[ap]m)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?(?= |$)"
)


def read_date(text: str, now: float) -> int | None:
    """The Unix time that `text` names, or None if it does not look like a date at all.

    Raises KunturError for a date that does not exist, or that can be read in two ways.
    """
    if len(text) > LONGEST_TEXT or not text.isascii():
        return None
    words = " ".join(text.strip().strip("\"'").lower().replace(",", " ").split())
    if words == "now":
        return int(now)
    if ago := re.fullmatch(_AGO, words):
        return int(now) - int(ago[1]) * UNITS[ago[2][0]]
    clock = re.search(_CLOCK, words)
    rest = (words[: clock.start()] + words[clock.end() :] if clock else words).strip()
    try:
        if not (day := _day(rest, now)):
            return None
        moment = datetime.combine(day, _time(clock) if clock else time())
        if clock and moment.timestamp() != moment.replace(fold=1).timestamp():
            raise ValueError("daylight saving skips or repeats that time; add a zone, as in +01:00")
        return int(moment.timestamp())
    except (ValueError, OverflowError) as error:
        raise KunturError(f"cannot use the date {text}: {error}", HOW_TO_WRITE) from None


def _time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    zone = "Z" if (clock["zone"] or "").isalpha() else clock["zone"] or ""
    return time.fromisoformat(
        f"{hour:02}:{clock['minute'] or '00'}:{clock['second'] or '00'}{zone}"
    )


def _day(text: str, now: float) -> date | None:
    if text in DAYS_AHEAD:
        return date.fromtimestamp(now) + timedelta(days=DAYS_AHEAD[text])
    if re.fullmatch(r"20\d\d(0[1-9]|1[0-2])[0-3]\d", text):
        return date.fromisoformat(text)
    if numbers := re.fullmatch(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})", text):
        return _from_numbers(*numbers.groups())
    if re.fullmatch(r"\d\d?/\d\d?|20\d\d-\d\d", text):
        raise ValueError("it needs a year, a month and a day")
    return _from_names(text)


def _from_numbers(first: str, sign: str, second: str, third: str) -> date:
    if len(first) == 4:
        return date(int(first), int(second), int(third))
    if len(third) != 4:
        raise ValueError("its year needs four digits")
    day, month = int(first), int(second)
    if month > 12:
        day, month = month, day
    elif day <= 12 and day != month and sign != ".":  # With dots, the day always comes first.
        raise ValueError("either the day or the month may come first")
    return date(int(third), month, day)


def _from_names(text: str) -> date | None:
    """A date with the name of its month, such as `24 Dec 2026` or `Thu, December 24th 2026`."""
    words = re.sub(r"(?<=\d)(st|nd|rd|th)\b|[-/.]", " ", text).split()
    names = [word for word in words if not word.isdigit()]
    months = [month for name in names if (month := _place(name, MONTHS))]
    if not names or len(months) + sum(bool(_place(name, WEEKDAYS)) for name in names) < len(names):
        return None
    numbers = sorted((word for word in words if word.isdigit()), key=len)
    if len(months) != 1 or len(numbers) != 2 or len(numbers[1]) != 4:
        raise ValueError("it needs a year, a month and a day")
    return date(int(numbers[1]), months[0], int(numbers[0]))


def _place(word: str, names: str) -> int:
    """The number of the name that starts with `word`, or 0."""
    found = (n for n, name in enumerate(names.split(), 1) if name.startswith(word))
    return next(found, 0) if len(word) >= 3 else 0
