"""Promise 5: each event reaches its log exactly once, in order, whatever is sent again."""

import fcntl
import os
import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pools import until

from kuntur.access.courier import appends, logs
from kuntur.access.courier.appends import Append, Entry, OpenLog
from kuntur.eventlog.reader import LogReader
from kuntur.host import placement
from kuntur.model.access_protocol import LogEvent
from kuntur.model.codes import Event

FOREIGN = b"008 (099.000.000) 2030-01-01 00:00:00 another program's\n...\n"


def notes(path, *ids, count=1):
    """Errands whose events each say their errand's id."""
    return {id: LogEvent(str(path), Event.GENERIC, 1, 0, 0, {"Info": id}, count) for id in ids}


def said(text):
    return [int(number) for number in re.findall(rb"^008 \(001\S+ \S+ \S+ (\d+)$", text, re.M)]


@pytest.fixture
def log(tmp_path):
    return tmp_path / "new/folder/log"


def test_a_log_on_nfs_is_written_only_under_its_lock(access, tmp_path, monkeypatch):
    monkeypatch.setattr(placement, "file_system", lambda path: "nfs4")
    monkeypatch.setattr(appends, "_is_on_network", {})
    monkeypatch.setattr(appends, "LOCK_TRIES", 2)
    with open(log := tmp_path / "log", "ab") as other_host:
        fcntl.flock(other_host, fcntl.LOCK_EX)
        access.post(notes(log, 1))
        assert "keeps it locked" in access.stall(1)
        other_host.write(FOREIGN)
    access.do(notes(log, 1, 2))
    assert log.read_bytes().startswith(FOREIGN)
    assert said(log.read_bytes()) == [1, 2]


def test_errands_that_come_again_are_answered_and_not_done_again(access, log):
    access.post(notes(log, 1, 2))
    access.do(notes(log, 1, 2, 3))
    access.do(notes(log, 2, 3, 4), settled=2)
    access.do(notes(log, 1))  # From a store that was restored.
    assert said(log.read_bytes()) == [1, 2, 3, 4]


def test_a_new_courier_repeats_nothing_even_if_the_log_has_been_moved(access, log):
    access.do(notes(log, 1, 2))
    old = log.rename(log.with_name("old"))
    access.do(notes(log, 3))
    access.crash()
    access.do(notes(log, 1, 2, 3, 4))
    assert (said(old.read_bytes()), said(log.read_bytes())) == ([1, 2], [3, 4])


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.99])
def test_a_new_courier_finishes_what_a_crash_tore(access, log, share):
    access.do(notes(log, 1))
    before = log.stat().st_size
    access.do(notes(log, 2, 3, count=2))
    whole = log.read_bytes()
    os.truncate(log, before + int((len(whole) - before) * share))
    access.crash()
    access.do(notes(log, 1, 2, 3, count=2))
    assert log.read_bytes() == whole


def test_two_events_with_the_same_text_are_both_logged_across_a_crash(access, log):
    [event] = notes(log, 7).values()
    access.do({1: event})
    access.do({2: event})
    os.truncate(log, log.stat().st_size // 2)
    access.crash()
    access.do({1: event, 2: event})
    assert said(log.read_bytes()) == [7, 7]


@given(cut=st.integers(0, 200), after=st.sampled_from([b"", b"\0" * 50, FOREIGN]))
def test_wherever_a_write_is_torn_readers_find_each_event_once(tmp_path_factory, cut, after):
    path = tmp_path_factory.getbasetemp() / "torn.log"
    entries = [Entry(id, 8, 1, 0, 2, b"2030-01-01 00:00:00 %d\n...\n" % id) for id in (1, 2)]
    append = Append(str(path), entries, len(FOREIGN))
    path.write_bytes(FOREIGN + b"".join(append.events())[:cut] + after)
    log = OpenLog(append)
    log.write()
    os.close(log.descriptor)
    with closing(LogReader(str(path))) as reader:
        found = [text + b"\n...\n" for *_, text in reader.events()]
    assert [event for event in found if event != FOREIGN] == list(append.events())
    assert found.count(FOREIGN) == 1 + (after == FOREIGN)


def test_a_pipe_with_no_reader_stalls_only_its_own_events(access, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    access.post(notes(pipe, 1, count=3000) | notes(pipe, 2))  # More than a pipe holds.
    assert access.stall(1) == f"cannot write the event log {pipe}: it is a pipe that nothing reads"
    access.do(notes(tmp_path / "log", 3))
    assert access.done() == [3]
    with open(os.open(pipe, os.O_RDWR), "rb") as reader:
        lines = [reader.readline() for _ in range(2 * 3001)]
    assert said(b"".join(lines)) == [1] * 3000 + [2]
    until(lambda: sorted(access.done()) == [1, 2, 3])


def test_events_wait_in_order_for_a_full_disk(access, tmp_path):
    (log := tmp_path / "log").symlink_to("/dev/full")
    access.post(notes(log, 1))
    assert "No space left" in access.stall(1)
    access.post(notes(log, 2))
    log.unlink()
    access.do(notes(log, 3))
    assert said(log.read_bytes()) == [1, 2, 3]


def test_events_that_can_never_be_written_end_in_the_couriers_own_log(
    access, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(logs, "GIVE_UP_SECONDS", 0.05)
    access.do(notes(tmp_path, 41))
    assert f"gave up on {tmp_path}: Is a directory" in caplog.text
    assert said(caplog.text.encode()) == [41]


def test_a_malformed_event_does_not_stop_the_others(access, log):
    access.do({1: LogEvent(str(log), Event.HELD, 1, 0, 0, {})} | notes(log, 2))
    assert said(log.read_bytes()) == [2]


def overwritten(data):
    def damage(journal):
        journal.with_name("courier.db-wal").unlink()
        journal.write_bytes(data)

    return damage


def edited(statement):
    def damage(journal):
        with closing(sqlite3.connect(journal)) as database, database:
            database.execute(statement)

    return damage


def with_bad_pages(journal):
    edited("DELETE FROM taken WHERE last < 0")(journal)  # Closing it empties the write-ahead log.
    data = journal.read_bytes()
    journal.write_bytes(data[:4096] + b"\xff" * (len(data) - 4096))


def as_a_directory(journal):
    journal.unlink()
    journal.mkdir()


@pytest.mark.parametrize(
    ("damage", "is_kept"),
    [
        (overwritten(b"garbage\n" * 1024), True),
        (overwritten(bytes(8192)), True),
        (overwritten(b""), False),
        (with_bad_pages, True),
        (edited("UPDATE taken SET ids = 'text'"), True),
        (edited("UPDATE latest SET append = x'c1'"), True),
        (edited("ALTER TABLE latest RENAME COLUMN append TO other"), True),
        (as_a_directory, True),
    ],
)
def test_a_damaged_journal_is_set_aside_and_no_event_is_repeated(access, log, damage, is_kept):
    access.do(notes(log, 1, 2))
    access.crash(damage)
    access.do(notes(log, 1, 2, 3))
    access.crash()
    access.do(notes(log, 3, 4))
    assert said(log.read_bytes()) == [1, 2, 3, 4]
    assert access.journal.with_name("courier.db.damaged").exists() == is_kept
