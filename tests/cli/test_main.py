"""What every command has in common: its options, and how it fails."""

import os
import signal
import subprocess

import platformdirs
import pytest
from pools import BIN

from kuntur.cli.arguments.options import Command, Option
from kuntur.cli.registry import COMMANDS
from kuntur.errors import KunturError
from kuntur.host.home import Home

SAMPLE = Command(
    "sample",
    "",
    [
        Option("long", "", "", aliases=("l",)),
        Option("limit", "N", ""),
        Option("autoformat", "EXPR...", "", aliases=("af",)),
        Option("verbose", "", ""),
        Option("grid", "", "", implemented=False),
    ],
)
QUERIES = ["q", "q -af ProcId", "q -json", "history", "status", "rm -all", "vacate"]


@pytest.mark.parametrize(
    ("line", "uses", "words"),
    [
        ("--long -lo -l", [("long", "", [])] * 3, []),
        ("1 --lim -5 2", [("limit", "", ["-5"])], ["1", "2"]),
        ("-af:j, A -1 -v -", [("autoformat", "j,", ["A", "-1"]), ("verbose", "", [])], ["-"]),
    ],
)
def test_one_dash_or_two_and_unique_prefixes(line, uses, words):
    arguments = SAMPLE.parse(line.split())
    assert [(use.name, use.letters, use.values) for use in arguments.uses] == uses
    assert arguments.words == words


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-limt 1", "did you mean -limit"),
        ("-limit", "needs N"),
        ("-af -long", "needs EXPR"),
        ("-g", "-grid is not implemented"),
        ("\u2013long", "retype the dash"),
    ],
)
def test_faulty_options_are_named(line, message):
    with pytest.raises(KunturError, match=message):
        SAMPLE.parse(line.split())


def test_an_ambiguous_prefix_lists_its_meanings(command):
    assert "-compact" in command("condor_status", "-co").err


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(command, name):
    status, out, _ = command("kuntur", name, "--help")
    assert status == 0
    assert out.startswith("Usage: ")
    assert f"\n  {name} " in command("kuntur", "help").out


def test_version_is_an_option_too(command):
    assert command("condor_q", "-version") == command("condor_version")


def test_missing_commands_are_named(command):
    assert "did you mean status?" in command("kuntur", "stauts").err


@pytest.mark.parametrize("line", QUERIES)
def test_a_pool_out_of_reach_is_an_error_and_not_an_empty_answer(command, monkeypatch, line):
    assert command("kuntur", *line.split(), "-pool", "far.invalid")[:2] == (1, "")
    monkeypatch.setenv("_CONDOR_CONDOR_HOST", "far.invalid")
    status, out, err = command("kuntur", *line.split())
    assert (status, out) == (1, "")
    assert "cannot reach the pool on far.invalid" in err


def test_a_pool_that_cannot_start_is_an_error(pool):
    pool.home.write_text("a file, where a directory should be")
    result = pool.attempt("condor_q")
    pool.home.unlink()
    assert (result.returncode, result.stdout) == (1, "")
    assert str(pool.home) in result.stderr


def start(*words, **options):
    buffered = {name: text for name, text in os.environ.items() if name != "PYTHONUNBUFFERED"}
    words = [BIN / "kuntur", *words]
    return subprocess.Popen(words, env=buffered, stderr=subprocess.PIPE, text=True, **options)


def ending(process):
    complaint = process.communicate()[1]
    return process.returncode, complaint


def test_a_closed_pipe_ends_a_command_in_silence():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        assert ending(start("q", "-help", stdout=pipe)) == (141, "")


def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        assert ending(start("help", stdout=full)) == (1, "ERROR: No space left on device\n")


def test_ctrl_c_ends_a_command_in_silence(tmp_path):
    (tmp_path / "log").write_text("000 (001.000.000) 2026-01-02 03:04:05 Job submitted\n...\n")
    waiter = start("wait", "-status", "-wait", "60", tmp_path / "log", stdout=subprocess.PIPE)
    waiter.stdout.readline()
    waiter.send_signal(signal.SIGINT)
    assert ending(waiter) == (130, "")


@pytest.mark.parametrize("home", ["/home/ana", "/home/ana/", "/", "", "ana"])
@pytest.mark.parametrize("state", ["", " ", "/state/", "state"])
def test_the_usual_state_folder_is_that_of_platformdirs(monkeypatch, home, state):
    monkeypatch.setenv("HOME", home)
    monkeypatch.setenv("XDG_STATE_HOME", state)
    theirs = os.path.join(platformdirs.user_state_dir("kuntur"), "pools", "host")
    assert Home.visited("host").root == os.path.abspath(theirs)
