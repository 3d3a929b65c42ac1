from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.errors import KunturError
from kuntur.eventlog import reader
from kuntur.eventlog.reader import LogReader

LOG = (
    b"035 (007.-01.000) 2030-01-02 03:04:05 Cluster submitted from host: <a>\n...\n"
    b"012 (007.000.000) 01/02 03:04:05 Job was held.\n\t005 (009.000.000) ...\n...\n"
    b"005 (1234.5678.000) 2030-01-02 03:04:05 Job terminated.\n\n\tcaf\xe9\n...\n"
)
EVENTS = [(35, 7, -1), (12, 7, 0), (5, 1234, 5678)]


def new(log):
    return [event[:3] for event in log.events()]


@given(
    cuts=st.lists(st.integers(0, len(LOG)), max_size=5),
    start=st.sampled_from([b"", b"\xef\xbb\xbf", b"\n\n", b"a line of notes\n"]),
    newline=st.sampled_from([b"\n", b"\r\n"]),
)
def test_each_whole_event_is_read_once_however_the_log_grows(
    tmp_path_factory, cuts, start, newline
):
    path, text = tmp_path_factory.getbasetemp() / "growing.log", start + LOG.replace(b"\n", newline)
    found = []
    with path.open("wb", buffering=0) as file, closing(LogReader(str(path))) as log:
        for cut in [*sorted(cuts), len(text)]:
            file.write(text[file.tell() : cut])
            found += new(log)
    assert found == EVENTS


@pytest.mark.parametrize("removed", [False, True])
def test_a_log_that_is_emptied_or_replaced_is_read_from_its_start(tmp_path, removed):
    (path := tmp_path / "log").write_bytes(LOG * 2)
    with closing(LogReader(str(path))) as log:
        assert (new(log), log.follow_replacement()) == (EVENTS * 2, False)
        if removed:
            path.unlink()
        path.write_bytes(LOG * 3 if removed else LOG)
        assert (log.follow_replacement(), new(log)[:3]) == (True, EVENTS)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gone", "No such file"), (".", "not an event log"), ("data", "not an event")],
)
def test_what_is_no_log_is_refused(tmp_path, monkeypatch, name, cause):
    monkeypatch.setattr(reader, "MAX_EVENT_BYTES", 100)
    (tmp_path / "data").write_bytes(bytes(200))
    with pytest.raises(KunturError, match=cause), closing(LogReader(str(tmp_path / name))) as log:
        new(log)
