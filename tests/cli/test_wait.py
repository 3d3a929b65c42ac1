"""condor_wait, on logs that the tests write."""

import subprocess
import sys
from pathlib import Path

import pytest
from pools import BIN, PATIENCE

CODES = {
    "submit": 0,
    "run": 1,
    "evict": 4,
    "end": 5,
    "abort": 9,
    "hold": 12,
    "open": 35,
    "shut": 36,
}
DONE, EXPIRED = (0, "All jobs done.\n"), (1, "Time expired.\n")


def events(story):
    """A log from a story such as "submit 1.0, end 1.0"."""
    told = (step.replace(".", " ").split() for step in story.split(",") if step)
    return "".join(
        f"{CODES[what]:03} ({int(cluster):03}.{int(proc):03}.000) 2026-01-02 03:04:05 {what}\n...\n"
        for what, cluster, proc in told
    )


@pytest.mark.parametrize(
    ("story", "options", "expected"),
    [
        ("submit 1.0, submit 1.1, end 1.1, abort 1.0", "", DONE),
        ("submit 1.0, run 1.0, evict 1.0, hold 1.0", "", EXPIRED),
        ("submit 1.0, end 1.0, submit 2.0", "", EXPIRED),
        ("submit 1.0, end 1.0, submit 2.0", "1", DONE),
        ("submit 1.0, submit 1.1, end 1.1", "1.1", DONE),
        ("submit 1.0, submit 1.1, end 1.1", "1.0", EXPIRED),
        ("submit 1.0, submit 1.1, end 1.1", "-num 1", (0, "Specified number of jobs (1) done.\n")),
        ("submit 1.0, end 1.0", "-num 2", EXPIRED),
        ("submit 1.0, end 1.0", "-allevents", EXPIRED),
        ("open 1.-1, submit 1.0, end 1.0", "", EXPIRED),
        ("open 1.-1, submit 1.0, end 1.0", "1.5", EXPIRED),
        ("open 1.-1, submit 1.0, end 1.0", "1.0", DONE),
        ("open 1.-1, submit 1.0, end 1.0, shut 1.-1", "", DONE),
        ("submit 1.0, abort 1.0", "-status", (0, f"1.0.0 submitted\n1.0.0 aborted\n{DONE[1]}")),
        ("end 1.0, end 2.0", "2 -echo", (0, events("end 2.0") + DONE[1])),
    ],
)
def test_when_the_jobs_count_as_done(command, story, options, expected):
    Path("log").write_text(events(story))
    assert command("condor_wait", "-wait", "0", "log", *options.split())[:2] == expected


def test_an_empty_log_is_done_with_a_warning(command):
    Path("log").touch()
    assert command("condor_wait", "log") == (*DONE, "WARNING: log has no jobs in it\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.log", "cannot open absent.log"),
        ("job.sub", "job.sub is not an event log"),
        (".", "is not an event log"),
        ("log 7", "log has no job 7"),
        ("log 1.x", "not a job id"),
        ("log -num 0", "from 1 up"),
        ("log -echo:json", "not implemented"),
        ("", "give one log file"),
    ],
)
def test_a_mistake_is_an_error_and_not_an_endless_wait(command, words, message):
    Path("log").write_text(events("submit 1.0"))
    Path("job.sub").write_text("executable = sim\nqueue\n")
    status, out, err = command("condor_wait", *words.split())
    assert (status, out) == (1, "")
    assert message in err


def append(log, text):
    with log.open("a") as file:
        file.write(text)


def replace(log, text):
    log.unlink()
    log.write_text(text)


@pytest.mark.parametrize("write", [append, replace])
def test_it_follows_a_log_as_it_is_written(tmp_path, write):
    log = tmp_path / "log"
    ending = events("end 1.0")
    log.write_text(events("submit 1.0, submit 1.1") + ending[:20])
    words = [BIN / "condor_wait", "-status", "-wait", str(PATIENCE), log]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as waiter:
        assert [waiter.stdout.readline() for _ in "01"] == [f"1.{n}.0 submitted\n" for n in "01"]
        append(log, ending[20:])
        assert waiter.stdout.readline() == "1.0.0 completed\n"
        write(log, events("abort 1.1"))
        assert waiter.stdout.read() == f"1.1.0 aborted\n{DONE[1]}"
    assert waiter.returncode == 0


def test_it_starts_without_the_slower_libraries():
    modules = "kuntur.cli.main, kuntur.cli.commands.wait, kuntur.host.watch"
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "kuntur.cli.commands.wait" in loaded
    assert {"typing", "json", "kuntur.config"}.isdisjoint(loaded)
