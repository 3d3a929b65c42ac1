"""Options whose value is a date or a Unix time."""

import re
import time

from kuntur.errors import KunturError


def parse_time(text: str, option: str) -> int | None:
    """Return the Unix time that `text` names, or None if it is not a date or a time."""
    from kuntur.classad.dates import read_date

    try:
        found = read_date(text, time.time())
    except KunturError as error:
        raise error.at(option) from None
    is_seconds = found is None and re.fullmatch(r"[-+]?[0-9]{1,18}", text.strip())
    return int(text) if is_seconds else found


def require_time(text: str, option: str) -> int:
    if (found := parse_time(text, option)) is None:
        fix = "write one such as 2026-12-24, '2026-12-24 14:30' or '3 days ago'"
        raise KunturError(f"{option} takes a date or a Unix time, not {text!r}", fix)
    return found
