"""Layouts follow HTCondor's, since its readers and users' scripts parse them."""

import re
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.classad import quote
from kuntur.eventlog.formats import describe, heading
from kuntur.model.access_protocol import LogEvent
from kuntur.model.codes import Event

WHEN = time.mktime((2030, 1, 2, 3, 4, 5, 0, 0, -1))
UTC = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(WHEN))
USAGE = {
    "RunUserCpu": 3661.9,
    "TotalUserCpu": 90000,
    "TotalSysCpu": 2,
    "SentBytes": 5,
    "ReceivedBytes": 100,
    "TotalSentBytes": 5,
    "TotalReceivedBytes": 5_000_000_000,
    "Resources": {"Memory": [5, 1, 128], "Cpus": [0.021, 1, 1], "GPUs": [None, None, 0]},
}
RUN_CPU = [
    "\t\tUsr 0 01:01:01, Sys 0 00:00:00  -  Run Remote Usage",
    "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage",
]
RUN_BYTES = ["\t5  -  Run Bytes Sent By Job", "\t100  -  Run Bytes Received By Job"]
TABLE = [
    "\tPartitionable Resources :    Usage  Request Allocated ",
    "\t   Cpus                 :     0.02        1         1 ",
    "\t   GPUs                 :                           0 ",
    "\t   Memory (MB)          :        5        1       128 ",
]
SAMPLES = {
    Event.SUBMIT: (
        {"SubmitHost": "<a>", "LogNotes": "DAG Node: x", "UserNotes": "mine"},
        ["Job submitted from host: <a:0>", "    DAG Node: x", "    mine"],
    ),
    Event.EXECUTE: (
        {"ExecuteHost": "<b>", "SlotName": "slot1_1@b", "Attributes": {"Z": '"z"', "Cpus": "1"}},
        ["Job executing on host: <b:0>", "\tSlotName: slot1_1@b", "\tCpus = 1", '\tZ = "z"'],
    ),
    Event.GRID_RESOURCE_UP: (
        {"GridResource": "batch slurm"},
        ["Grid Resource Back Up", "    GridResource: batch slurm"],
    ),
    Event.GRID_RESOURCE_DOWN: (
        {"GridResource": "batch slurm"},
        ["Detected Down Grid Resource", "    GridResource: batch slurm"],
    ),
    Event.GRID_SUBMIT: (
        {"GridResource": "slurm", "GridJobId": "a 7"},
        ["Job submitted to grid resource", "    GridResource: slurm", "    GridJobId: a 7"],
    ),
    Event.EVICTED: (
        USAGE | {"Reason": "why"},
        ["Job was evicted.", "\t(0) CPU times", *RUN_CPU, *RUN_BYTES, "\twhy", *TABLE],
    ),
    Event.TERMINATED: (
        USAGE | {"ReturnValue": 3},
        [
            "Job terminated.",
            "\t(1) Normal termination (return value 3)",
            *RUN_CPU,
            "\t\tUsr 1 01:00:00, Sys 0 00:00:02  -  Total Remote Usage",
            "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Total Local Usage",
            *RUN_BYTES,
            "\t5  -  Total Bytes Sent By Job",
            "\t5000000000  -  Total Bytes Received By Job",
            *TABLE,
            "",
            f"\tJob terminated of its own accord at {UTC} with exit-code 3.",
        ],
    ),
    Event.IMAGE_SIZE: (
        {"Size": 5268, "MemoryUsage": 5, "ResidentSetSize": 4540},
        [
            "Image size of job updated: 5268",
            "\t5  -  MemoryUsage of job (MB)",
            "\t4540  -  ResidentSetSize of job (KB)",
        ],
    ),
    Event.GENERIC: ({"Info": "half way"}, ["half way"]),
    Event.ABORTED: ({"Reason": "why"}, ["Job was aborted.", "\twhy"]),
    Event.SUSPENDED: (
        {"NumberOfPIDs": 2},
        ["Job was suspended.", "\tNumber of processes actually suspended: 2"],
    ),
    Event.UNSUSPENDED: ({}, ["Job was unsuspended."]),
    Event.HELD: (
        {"HoldReason": "why", "HoldReasonCode": 13, "HoldReasonSubCode": 2},
        ["Job was held.", "\twhy", "\tCode 13 Subcode 2"],
    ),
    Event.RELEASED: ({"Reason": "why"}, ["Job was released.", "\twhy"]),
    Event.NODE_EXECUTE: (
        {"Node": 1, "ExecuteHost": "<a>", "SlotName": "slot1_1@a"},
        ["Node 1 executing on host: <a:0>", "\tSlotName: slot1_1@a"],
    ),
    Event.NODE_TERMINATED: (
        {"Node": 1, "ReturnValue": 5},
        [
            "Node 1 terminated.",
            "\t(1) Normal termination (return value 5)",
            *(
                f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} {side} Usage"
                for span in ("Run", "Total")
                for side in ("Remote", "Local")
            ),
            *(
                f"\t0  -  {span} Bytes {way} By Node"
                for span in ("Run", "Total")
                for way in ("Sent", "Received")
            ),
        ],
    ),
    Event.JOB_AD_INFORMATION: (
        {"Attributes": {"Note": "1", "TriggerEventTypeNumber": "0"}},
        [
            "Job ad information event triggered.",
            "Cluster = 5",
            'EventTime = "2030-01-02T03:04:05.000"',
            "EventTypeNumber = 28",
            'MyType = "SubmitEvent"',
            "Note = 1",
            "Proc = 0",
            "Subproc = 0",
            'TriggerEventTypeName = "ULOG_SUBMIT"',
            "TriggerEventTypeNumber = 0",
        ],
    ),
    Event.CLUSTER_SUBMIT: ({"SubmitHost": "<a>"}, ["Cluster submitted from host: <a:0>"]),
    Event.CLUSTER_REMOVE: (
        {"Materialized": 4, "Complete": True},
        ["Cluster removed", "\tMaterialized 4 jobs from 0 items.\tComplete"],
    ),
    Event.FILE_TRANSFER: (
        {"Direction": "input", "Finished": False, "Host": "<b>"},
        ["Started transferring input files", "\tTransferring to host: <b:0>"],
    ),
}
FORGED = "...\n005 (005.000.000) 2030-01-02 03:04:05 Job terminated."
BREAKS = ["\n", "\r", "\r\n", "\x0b", "\x85", "\u2028", "\0", "\x1b[2J", "\udcff"]


def lines(code, details):
    text = describe(LogEvent("log", code, 5, 0, WHEN, details)).decode()
    assert text.startswith("2030-01-02 03:04:05 ")
    *body, end = text[20:].splitlines()
    assert end == "..."
    return body


@pytest.mark.parametrize("code", Event, ids=lambda code: code.name)
def test_the_layout_of_each_event(code):
    details, expected = SAMPLES[code]
    assert lines(code, details) == expected


def test_headings():
    assert heading(5, 12, 3) == b"005 (012.003.000) "
    assert heading(35, 12345, -1) == b"035 (12345.-01.000) "


def test_a_signal_and_a_rerun():
    killed = ["\t(0) Abnormal termination (signal 9)", "\t(0) No core file"]
    details = USAGE | {"TerminatedBySignal": 9, "Resources": {}}
    ended = lines(Event.TERMINATED, details)
    assert (ended[1:3], ended[-1].endswith(" with signal 9.")) == (killed, True)
    assert lines(Event.EVICTED, details | {"Reason": "why"})[1:] == [
        "\t(0) Job terminated and was requeued",
        *(*RUN_CPU, *RUN_BYTES, *killed, "\twhy"),
    ]


def test_wide_numbers_stay_under_their_headings():
    resources = {"Disk": [12_345_678_901, 1, 2], "A_resource_with_a_long_name": [1, 2, 3]}
    table = lines(Event.EVICTED, {"Resources": resources})[-3:]
    ends = {tuple(word.end() for word in re.finditer(r"\S+", line))[-4:] for line in table}
    assert len(ends) == 1


@given(
    code=st.sampled_from(Event),
    pieces=st.lists(st.sampled_from([*BREAKS, FORGED, "...", "x" * 9000]), min_size=1, max_size=5),
)
def test_a_users_text_adds_no_line_to_any_event(code, pieces):
    details, plain = SAMPLES[code]
    text = "".join(pieces)
    hostile = {
        k: text if isinstance(v, str) and k != "Direction" else v for k, v in details.items()
    }
    if attributes := details.get("Attributes"):
        hostile["Attributes"] = attributes | {next(iter(attributes)): quote(text), f"\n{text}": "1"}
    found = lines(code, hostile)
    assert len(found) == len(plain)
    assert "..." not in found
    assert not any(re.match(r"\d{3} \(", line) for line in found[1:])
    assert attributes or max(len(line.encode()) for line in found) < 8191  # Values stay whole.
