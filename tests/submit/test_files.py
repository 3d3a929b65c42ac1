"""The files that a job names, and submit files and item lists as people save them."""

import subprocess

import pytest

from kuntur.errors import KunturError

SUBMIT = (
    "executable = job.sh\nlog = é x.log\narguments = $(a) \\\n  $(b)\nqueue a, b from list.txt\n"
)
LIST = "né 1\nb 2 3\n"
SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "trailing blanks": lambda text: text.replace("\n", " \t\n"),
    "indented": lambda text: "\t" + text.replace("\n", "\n  "),
    "tabs": lambda text: text.replace(" = ", "\t=\t").replace("é 1", "é\t1"),
    "empty rows": lambda text: "\n \n" + text.replace("1\n", "1\n\n,\n") + "\n\n",
    "no last newline": lambda text: text.rstrip("\n"),
    "letter case": lambda text: text.replace("log =", "LOG =").replace("queue a", "Queue A"),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_file_gives_the_same_jobs_however_it_was_saved(desk, save):
    desk.write("job.sub", save(SUBMIT))
    desk.write("list.txt", save(LIST))
    ((block,),) = [cluster["blocks"] for cluster in desk.read()]
    assert block["columns"] == {"Args": ['"né 1"', '"b 2 3"']}
    assert block["shared"]["UserLog"] == f'"{desk.folder}/é x.log"'
    assert desk.warnings == []


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("job.sub", SUBMIT.encode("latin-1"), "job.sub:2: this file is not UTF-8"),
        ("job.sub", SUBMIT.encode("utf-16"), "job.sub:1: this file is not UTF-8"),
        ("job.sub", SUBMIT.replace("$(a)", "\u201ca\u201d"), "job.sub:3: this line has a curly"),
        ("job.sub", SUBMIT.replace("log =", "log\u00a0="), "job.sub:2: this line has a no-break"),
        ("list.txt", LIST.encode("latin-1"), "list.txt:1: this file is not UTF-8"),
        ("list.txt", LIST.replace("b ", "b\u00a0"), "list.txt:2: this line has a no-break"),
    ],
)
def test_pasted_or_misencoded_text_is_named_with_its_line(desk, name, content, said):
    desk.write("job.sub", SUBMIT)
    desk.write("list.txt", LIST)
    desk.write(name, content)
    with pytest.raises(KunturError, match=said):
        desk.read()


@pytest.mark.parametrize(
    ("script", "mode"),
    [
        (b"#!/bin/sh\r\ntrue\r\n", 0o755),
        (b"#!/bin/sh\ntrue\n", 0o644),
        (b"\xef\xbb\xbf#!/bin/sh\r\ntrue\r\n", 0o644),
    ],
)
def test_the_command_offered_for_a_script_mends_it(desk, script, mode):
    desk.write("it's mine.sh", script)
    (desk.folder / "it's mine.sh").chmod(mode)
    fix = desk.refusal("executable = it's mine.sh").partition("fix: ")[2]
    subprocess.run(fix, shell=True, check=True)
    assert desk.clusters("executable = it's mine.sh")
    subprocess.run([desk.folder / "it's mine.sh"], check=True)


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("executable = sh", "PATH is not searched"),
        ("executable = folder", "is a directory"),
        ("executable = in.0\ninitialdir = folder", "initialdir does not apply"),
        ("initialdir = run.$(Process)\nqueue 2", "run.0 does not exist"),
        ("input = folder/in.$(Process)\nqueue 3", "in.1 does not exist (job 1)"),
        ("transfer_input_files = job.sh job.sub", "put commas between them"),
        ("transfer_input_files = *.sh", "wildcards are not expanded"),
        ("output = logs/out.$(Process)\nqueue 2", "mkdir -p"),
        ("log = folder", "is a directory"),
    ],
)
def test_a_file_that_would_fail_the_job_fails_the_submit(desk, lines, said):
    desk.write("folder/in.0", "0")
    desk.write("folder/in.2", "2")
    refusal = desk.refusal(lines)
    assert refusal.startswith("job.sub:2: ")
    assert said in refusal


@pytest.mark.parametrize(
    "lines",
    [
        "input = later\nskip_filechecks = true",
        "transfer_input_files = https://host/data, data.$$(Arch)",
        "executable = /only/there\ntransfer_executable = false",
    ],
)
def test_a_file_that_cannot_be_seen_yet_is_not_checked(desk, lines):
    assert desk.clusters(lines)


@pytest.mark.parametrize("line", ["hold = true", "cron_hour = 3", "skip_filechecks = warn"])
def test_a_job_that_starts_later_may_lack_its_input_for_now(desk, line):
    assert desk.clusters(f"input = later\n{line}")
    assert desk.warnings == [f"job.sub:2: the input {desk.folder}/later does not exist"]


def test_a_site_may_turn_the_checks_off(desk):
    desk.configure("SUBMIT_SKIP_FILECHECKS = true")
    assert desk.clusters("input = later")
    assert desk.warnings == []
    assert "does not exist" in desk.refusal("input = later\nskip_filechecks = false")


def test_submitting_creates_and_empties_nothing(desk):
    desk.write("data", "precious")
    desk.clusters("input = data\noutput = data\nerror = err\nlog = log")
    assert (desk.folder / "data").read_text() == "precious"
    assert {path.name for path in desk.folder.iterdir()} == {"data", "job.sh", "job.sub"}


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("output = ~/a.out", "write $ENV(HOME)/a.out,"),
        ("log = ${HOME}/a.log", "write $ENV(HOME)/a.log,"),
        ("initialdir = ~", "write $ENV(HOME),"),
        ("executable = $HOME/fit", "write $ENV(HOME)/fit,"),
        ("transfer_input_files = job.sh, ~/data", "write $ENV(HOME)/data,"),
        ('executable = "job.sh"', "write job.sh without the quotes"),
        ("executable = job.sh -n 3", "add the line: arguments = -n 3"),
        ("executable =\nExectuable = job.sh", "write executable for Exectuable"),
    ],
)
def test_a_name_written_as_for_a_shell_gets_the_right_spelling(desk, line, fix):
    assert fix in desk.refusal(line)


@pytest.mark.parametrize("command", ["output", "error", "log"])
@pytest.mark.parametrize(("name", "role"), [("job.sh", "executable"), ("./job.sub", "submit file")])
def test_a_job_may_not_write_over_its_program_or_submit_file(desk, command, name, role):
    assert f"is the {role}" in desk.refusal(f"{command} = {name}")
