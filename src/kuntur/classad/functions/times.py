"""ClassAd functions for the clock, dates and lengths of time."""

import re
import time
from datetime import date

from kuntur.classad.context import Context
from kuntur.classad.functions import STRICT, Function
from kuntur.classad.functions.numbers import to_integer
from kuntur.classad.operators import absolute_time, relative_time
from kuntur.classad.printing import clock_fields
from kuntur.classad.values import ERROR, UNDEFINED, AbsTime, Ad, RelTime, Value

_DAY = 86_400
_FIELDS = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
_LONGEST_TEXT = 1_000
_ZONE = r"(?:[zZ]|([-+])(\d\d):?(\d\d))$"
_DATE = r"(?a)\D*+(\d{4})" + r"(?:\D*+(\d\d))?" * 5 + r"\D*+"
_DURATION = (
    r"(?ai)(-)?(?:(\d*)[d+])?(?:(\d*)(?:h|:(?=\d*[m:])))?(?:(\d*)[m:])?(?:(\d*\.\d+|\d+)s?)?"
)


def _local(seconds: int) -> AbsTime:
    moment = absolute_time(seconds, 0)
    if not isinstance(moment, AbsTime):
        raise ValueError
    return AbsTime(seconds, time.localtime(seconds).tm_gmtoff)


def _as_if_utc(year: int, month: int, day: int, hours: int, minutes: int, seconds: int) -> int:
    """Convert date fields to Unix time. Fields past their range carry over, as they do in C."""
    years, month = divmod(month - 1, 12)
    days = (date(year + years, month + 1, 1) - date(1970, 1, 1)).days + day - 1
    return days * _DAY + hours * 3600 + minutes * 60 + seconds


def _parse_date(text: str) -> Value:
    """Parse a date as an absolute time. Without a zone it is in local time."""
    zone = re.search(_ZONE, text)
    match = re.fullmatch(_DATE, text[: zone.start()] if zone else text)
    if not match:
        return ERROR
    defaults = (0, 1, 1, 0, 0, 0)
    fields = [
        int(given or default) for given, default in zip(match.groups(), defaults, strict=True)
    ]
    wall = _as_if_utc(*fields)
    if zone:
        offset = int(zone[2] or 0) * 3600 + int(zone[3] or 0) * 60
        offset = -offset if zone[1] == "-" else offset
    else:
        offset = _local(wall - _local(wall).offset).offset
    return absolute_time(wall - offset, offset)


def _absolute(context: Context, value: Value | None = None, zone: Value | None = None) -> Value:
    if zone is not None and type(zone) not in (int, float, RelTime):
        return ERROR
    if value is None:
        return _local(context.now())
    if isinstance(value, str):
        return _parse_date(value.strip()) if len(value) < _LONGEST_TEXT else ERROR
    if value is UNDEFINED or isinstance(value, AbsTime):
        return value
    if isinstance(value, bool):
        return ERROR
    seconds = to_integer(value)
    return _local(seconds) if zone is None else absolute_time(seconds, to_integer(zone))


def _relative(value: Value) -> Value:
    if isinstance(value, AbsTime | RelTime):
        return RelTime(value.seconds)
    if type(value) is int or type(value) is float:
        return relative_time(value)
    if not isinstance(value, str) or len(value) > _LONGEST_TEXT:
        return ERROR
    match = re.fullmatch(_DURATION, "".join(value.split()))
    if not match:
        return ERROR
    days, hours, minutes, seconds = (float(field or 0) for field in match.groups()[1:])
    total = days * _DAY + hours * 3600 + minutes * 60 + seconds
    return -total if match[1] else total  # Of text, HTCondor makes a plain number of seconds.


def _moment(value: Value) -> AbsTime:
    if isinstance(value, AbsTime):
        return value
    if type(value) not in (int, float):
        raise ValueError
    return _local(to_integer(value))


def _split_time(value: Value) -> Value:
    if isinstance(value, RelTime):
        fields: list[float] = list(clock_fields(float(value.seconds)))
        if value.seconds < 0:
            fields[next(index for index, field in enumerate(fields) if field)] *= -1
        named = zip(("Days", *_FIELDS[3:]), fields, strict=True)
        return Ad([("Type", "RelativeTime"), *named])
    moment = _moment(value)
    named = zip(_FIELDS, time.gmtime(moment.seconds + moment.offset), strict=False)
    return Ad([("Type", "AbsoluteTime"), *named, ("Offset", moment.offset)])


def _format_time(context: Context, value: Value | None = None, layout: str = "%c") -> Value:
    if isinstance(value, Ad):
        place = context.place_of(value)
        fields = (context.run_at(value.get(name, 0), place) for name in _FIELDS)
        wall = _as_if_utc(*(field if type(field) is int else 0 for field in fields))
        value = absolute_time(wall, 0)
    moment = _moment(context.now() if value is None else value)
    if len(layout) > _LONGEST_TEXT:
        return ERROR
    shown = time.localtime(moment.seconds)
    if shown.tm_gmtoff != moment.offset:
        shown = time.gmtime(moment.seconds + moment.offset)
    return time.strftime(layout, shown)


def _interval(value: Value) -> Value:
    total = to_integer(value)
    days, hours, minutes, seconds = clock_fields(total)
    text = f"{days}+{hours:02}:{minutes:02}:{seconds:02}"
    return "-" * (total < 0) + (text.lstrip("0+:") or "0")


def _day_time(context: Context) -> Value:
    now = _local(context.now())
    return RelTime((now.seconds + now.offset) % _DAY)


def _field(of_date: str | None, of_length: int | None = None, shift: int = 0) -> Function:
    """Reads the attribute `of_date` of a struct_time, or item `of_length` of the clock fields."""

    def apply(value: Value) -> Value:
        if isinstance(value, AbsTime) and of_date:
            number: int = getattr(time.localtime(value.seconds), of_date) + shift
            return number % 7 if of_date == "tm_wday" else number
        if isinstance(value, RelTime) and of_length is not None:
            return int(clock_fields(value.seconds)[of_length]) * (-1 if value.seconds < 0 else 1)
        return ERROR

    return Function(apply, "a")


FUNCTIONS = {
    "time": Function(Context.now, "", context=True),
    "currentTime": Function(_absolute, "", context=True),
    "dayTime": Function(_day_time, "", context=True),
    "timeZoneOffset": Function(lambda c: RelTime(_local(c.now()).offset), "", context=True),
    "absTime": Function(_absolute, "|aa", context=True),
    "relTime": Function(_relative, "a", STRICT),
    "splitTime": Function(_split_time, "a", STRICT),
    "formatTime": Function(_format_time, "|as", context=True),
    "interval": Function(_interval, "a"),
    "getYear": _field("tm_year"),
    "getMonth": _field("tm_mon"),
    "getDayOfYear": _field("tm_yday", shift=-1),
    "getDayOfMonth": _field("tm_mday"),
    "getDayOfWeek": _field("tm_wday", shift=1),
    "getDays": _field(None, 0),
    "getHours": _field("tm_hour", 1),
    "getMinutes": _field("tm_min", 2),
    "getSeconds": _field("tm_sec", 3),
}
