"""Parses the text of an event into attributes, with the names that HTCondor's readers use."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from kuntur.model.codes import Event

_HEADING = re.compile(r"\S+ \S+ (\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d)?(?(1)\S*|\S+ \S+) ?")
_EXIT = (
    r"^\t\(1\) Normal termination \(return value (?P<ReturnValue>-?\d{1,18})\)",
    r"^\t\(0\) Abnormal termination \(signal (?P<TerminatedBySignal>\d{1,18})\)",
)
_BYTES = tuple(
    rf"^\t(?P<{prefix}{way}Bytes>\d{{1,18}})  -  {span} Bytes {way} "
    for prefix, span in (("", "Run"), ("Total", "Total"))
    for way in ("Sent", "Received")
)
_REASON = (r"\A.*\n\t(?P<Reason>.*)",)
_SUBMITTED = (r"\A.*? host: (?P<SubmitHost>.*)", r"\A.*\n    (?P<LogNotes>.*)")
_GRID = (r"^    GridResource: (?P<GridResource>.*)", r"^    GridJobId: (?P<GridJobId>.*)")
PATTERNS: dict[int, tuple[str, ...]] = {
    Event.SUBMIT: _SUBMITTED,
    Event.CLUSTER_SUBMIT: _SUBMITTED,
    Event.EXECUTE: (r"\A.*? host: (?P<ExecuteHost>.*)", r"^\tSlotName: (?P<SlotName>.*)"),
    Event.EVICTED: (*_EXIT, *_BYTES),
    Event.TERMINATED: (*_EXIT, *_BYTES),
    Event.IMAGE_SIZE: (
        r"\A.*: (?P<Size>\d{1,18})",
        r"^\t(?P<MemoryUsage>\d{1,18})  -  MemoryUsage",
        r"^\t(?P<ResidentSetSize>\d{1,18})  -  ResidentSetSize",
    ),
    Event.GENERIC: (r"\A(?P<Info>.*)",),
    Event.GRID_RESOURCE_UP: _GRID,
    Event.GRID_RESOURCE_DOWN: _GRID,
    Event.GRID_SUBMIT: _GRID,
    Event.ABORTED: _REASON,
    Event.RELEASED: _REASON,
    Event.SUSPENDED: (r"suspended: (?P<NumberOfPIDs>\d{1,18})",),
    Event.HELD: (
        r"\A.*\n\t(?P<HoldReason>.*)",
        r"^\tCode (?P<HoldReasonCode>\d{1,18}) Subcode (?P<HoldReasonSubCode>-?\d{1,18})\Z",
    ),
}
TEXTS = {"SubmitHost", "LogNotes", "ExecuteHost", "SlotName", "Info", "Reason", "HoldReason"}
TEXTS |= {"GridResource", "GridJobId"}


def read_time(text: str) -> datetime | None:
    """The time of an event. None for HTCondor's old time stamps, which have no year."""
    if (heading := _HEADING.match(text)) and heading[1]:
        with suppress(ValueError):
            return datetime.fromisoformat(heading[1])
    return None


def read_details(code: int, text: str) -> dict[str, Any]:
    body = text[heading.end() :] if (heading := _HEADING.match(text)) else ""
    details: dict[str, Any] = {}
    for pattern in PATTERNS.get(code, ()):
        if found := re.search(pattern, body, re.MULTILINE):
            details |= {k: v if k in TEXTS else int(v) for k, v in found.groupdict().items()}
    if "ReturnValue" in details or "TerminatedBySignal" in details:
        details["TerminatedNormally"] = "ReturnValue" in details
    return details
