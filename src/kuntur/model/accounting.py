"""What each user has used on each day, as the store keeps it and the API gives it."""

from datetime import date
from typing import TypedDict

from msgspec import Struct

Key = tuple[int, str, str]
"""A day, a user and an accounting group."""


def day_number(day: date) -> int:
    """Write a day as a number, such as 20270131."""
    return day.year * 10_000 + day.month * 100 + day.day


class Charge(Struct, array_like=True, gc=False):
    """The runs that ended on a day, and the time that runs took on it, in milliseconds."""

    runs: int = 0
    cores: int = 0
    gpus: int = 0
    wasted_cores: int = 0
    wasted_gpus: int = 0


class Days(TypedDict, total=False):
    """The first and the last day to report on, as numbers such as 20270131."""

    first: int
    last: int


class DayOfUse(TypedDict):
    """What one user has used on one day, in one accounting group."""

    day: int
    user: str
    group: str
    runs: int
    core_hours: float
    gpu_hours: float
    wasted_core_hours: float
    wasted_gpu_hours: float


class Accounting(TypedDict):
    """The answer to `accounting`. A day may have several rows for the same user and group."""

    first_day: int  # The first that has any record, or 0.
    rows: list[DayOfUse]
