"""Dates as people type them, and the expressions that are refused for a date or a pattern."""

import time
from datetime import datetime

import pytest

from kuntur.classad import ERROR, Ad, evaluate, parse, parse_typed
from kuntur.classad.dates import read_date
from kuntur.errors import KunturError

NOW = 1_798_200_000  # 25 December 2026, 13:00 in Berlin.


@pytest.fixture(autouse=True)
def berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


SPELLINGS = {
    "2026-12-24T00:00+01": [
        *("2026-12-24", "2026/12/24", "2026.12.24", "20261224", "24.12.2026", "24/12/2026"),
        *("12/24/2026", "24-12-2026", "24 Dec 2026", "24-DEC-2026", "December 24th, 2026"),
        *("Thursday, 24 December 2026", '"2026-12-24"', "yesterday", "2026-12-24 12am"),
    ],
    "2026-12-24T14:00+01": [
        *("2026-12-24 14:00", "2026-12-24T14:00:00", "2026-12-24T13:00:00.5Z", "24 Dec 2026 2pm"),
        *("2026-12-24 08:00 -0500", "Thu Dec 24 13:00:00 UTC 2026", "yesterday at 2:00 PM"),
        *("23 hours ago", "1380m ago"),
    ],
    "2027-07-05T00:00+02": ["2027-7-5", "2027-07-05", "5.7.2027", "Jul 5 2027"],
    "2026-10-25T02:30+01": ["2026-10-25 02:30+01:00"],
}


@pytest.mark.parametrize(
    ("text", "moment"), [(text, moment) for moment, all in SPELLINGS.items() for text in all]
)
def test_a_date_is_read_in_each_spelling(text, moment):
    assert read_date(text, NOW) == datetime.fromisoformat(moment).timestamp()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("3/4/2026", "the day or the month"),
        ("12/24/26", "four digits"),
        ("12/24 14:30", "needs a year"),
        ("Dec 24", "needs a year"),
        ("monday", "needs a year"),
        ("2026-12", "needs a year"),
        ("2026-02-30", "day"),
        ("2026-12-24 25:00", "hour"),
        ("2026-10-25 02:30", "daylight saving"),
        ("2027-03-28 02:30", "daylight saving"),
    ],
)
def test_a_date_that_is_unclear_or_impossible_is_refused(text, cause):
    with pytest.raises(KunturError, match=cause):
        read_date(text, NOW)


@pytest.mark.parametrize("text", ["", "12", "12.3", "1798200000", "time() + 60", "QDate", "a?1:20"])
def test_other_text_is_no_date(text):
    assert read_date(text, NOW) is None


@pytest.mark.parametrize(
    "date",
    [
        *("2026-12-24", "(2026 - 12 - 24)", "12/24/2026", "24.12.2026", "2026/12/24", "20261224"),
        *('"2026-12-24"', '"24 Dec 2026"', "2026-12-24T00:00"),
    ],
)
def test_a_date_in_a_constraint_is_refused_with_forms_that_work(date):
    with pytest.raises(KunturError) as refusal:
        parse_typed(f"JobStatus == 4 && MY.QDate >= {date}")
    forms = ("1798066800", 'int(absTime("2026-12-24 00:00"))')
    assert " or ".join(forms) in refusal.value.fix
    for form in forms:
        assert evaluate(parse_typed(f"QDate == {form}"), Ad({"QDate": 1798066800})) is True


@pytest.mark.parametrize(
    "text",
    [
        *("2027-01-05", "x > 1 + 2027-1-5", "12/24 < CompletionDate", "time() > 12/24/26"),
        *('QDate > absTime("2026-12-24")', 'a && !regexp("*.sh", Cmd)', 'REGEXP(("("), x, "i")'),
        *('regexpMember("[", {x})', 'stringList_regexpMember("[", x)', 'replaceAll("(", x, "")'),
    ],
)
def test_other_dates_and_wrong_patterns_are_refused(text):
    with pytest.raises(KunturError) as refusal:
        parse_typed(text)
    assert "absTime" in refusal.value.fix or "regular expression" in refusal.value.cause


@pytest.mark.parametrize(
    "text",
    [
        *("(2026 - 12) - 24", "2048/4/2", "4096-12-24", "QDate > time() - 3600", "QDate > 0"),
        *('Day == "2026-12-24"', 'regexp("a # (", x, "x")', "regexp(p, x)", "regexp()"),
    ],
)
def test_sound_expressions_pass(text):
    assert parse_typed(text) == parse(text)


def test_in_the_language_itself_a_wrong_pattern_is_the_value_error():
    assert evaluate(parse('regexp("(", "a")')) is ERROR
