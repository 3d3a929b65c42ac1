"""Command lines and job set files as jobs, and the arithmetic of progress."""

import itertools
import subprocess
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kuntur.batches import job_sets, one_line
from kuntur.classad import Ad
from kuntur.cli.render.progress import BAR_WIDTH, STATES, CompletionRate, bar
from kuntur.config import Config
from kuntur.errors import KunturError
from kuntur.macros import expand_match
from kuntur.submit.context import Context
from kuntur.submit.files import Files
from kuntur.submit.submission import Submission
from kuntur.submit.words import job_arguments, split_words


def context(folder="/"):
    return Context(
        config=Config(),
        files=Files(str(folder)),
        environment={},
        user="ada",
        now=0,
        new_cluster=itertools.count(1).__next__,
        extended_commands=dict,
        dry_run=True,
    )


def ads(clusters):
    for cluster in clusters:
        procs = itertools.count()
        for block in cluster["blocks"]:
            for row, proc in zip(range(block["count"]), procs, strict=False):
                texts = {name: str(proc).join(parts) for name, parts in block["numbered"].items()}
                texts |= {
                    name: cells[row] for name, cells in block["columns"].items() if cells[row]
                }
                yield Ad.from_texts(block["shared"] | texts)


def words_given(*arguments):
    text = one_line.describe(*arguments, [])
    jobs = ads(Submission(own := context()).read(text, "text", is_file=False))
    assert not [warning for warning in own.warnings if "the row" in warning]
    return [split_words(expand_match(job.string("Arguments"), job, Ad())) for job in jobs]


PIECES = [*"'\"\\$()#, \t\n\rx=\u00e9\u201c\u00a0\x1f", "$(x)", "$$(", "$ENV(HOME)", "  # ", "''"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


@settings(max_examples=300)
@given(st.lists(TEXTS, max_size=3), TEXTS)
def test_words_and_lines_reach_the_job_as_they_were_typed(words, line):
    command = ["/bin/sh", *words]
    assert words_given(command, "logs", [], {}) == [words]
    assert words_given([*command, "a{}"], "logs", ["3", "07"], {}) == [
        [*words, "a3"],
        [*words, "a07"],
    ]
    assert words_given(command, "logs", [], {1: line, 4: "b"}) == [[*words, line], [*words, "b"]]


LINES = ["a.txt", "2", "a  b", 'Bo\'s "x"', "$(exit 1); `exit 2` $HOME * \\", "'; exit 3; '", "{}"]


def printed(command):
    for words in words_given(command, "logs", [], dict(enumerate(LINES))):
        yield subprocess.check_output([command[0], *words], text=True)


@pytest.mark.parametrize(
    "shell", ["sh -c", "/bin/sh -ec", "bash -euo pipefail -c", "env A=1 bash --norc -c -e --"]
)
@pytest.mark.parametrize(
    "script",
    [
        "printf '<%s>' {}",
        "printf '<%s>' '{}'",
        'printf "<%s>" "{}"',
        'printf %s "<$(printf %s {})>"',
        "printf %s \"<`printf %s '{}'`>\"",
        "# Bo's {}\nx=; printf '<%s>' $x{} $((1 + (2))) | sed 's/<3>$//'",
        "printf '<%s>' {}>&1",
        "tr -d '\\n' <<END\n<{}>\nEND",
        "tr -d '\\n' <<'END'\n<{}>\nEND\n: {}",
    ],
)
def test_a_line_is_text_wherever_it_stands(shell, script):
    assert list(printed([*shell.split(), script])) == [f"<{line}>" for line in LINES]


@pytest.mark.parametrize("line", ["a,b", "a; b", "total"])
def test_lines_are_not_taken_for_a_spreadsheet(line):
    assert words_given(["echo"], "logs", [], {1: line, 2: line}) == [[line], [line]]


def test_words_after_the_script_are_plain_arguments():
    assert list(printed(["sh", "-c", 'printf %s "$1"', "sh", "{}"])) == LINES


def test_a_script_that_is_only_the_line_runs_it():
    assert words_given(["sh", "-c", "{}"], "logs", [], {1: "a | b"}) == [["-c", "a | b"]]


@pytest.mark.parametrize("command", ["bash -c :$(({}+1))", "env tcsh -c wc<{}"])
def test_a_line_that_cannot_be_kept_as_text_is_refused(command):
    assert "12" in words_given(command.split(), "logs", [], {1: "12"})[0][-1]
    with pytest.raises(KunturError, match="would be read as code"):
        words_given(command.split(), "logs", [], {1: "a[$(exit)]"})


def test_ranges_and_times():
    assert one_line.task_numbers("1-3, 10-20:5,7", 100) == ["1", "2", "3", "10", "15", "20", "7"]
    assert one_line.task_numbers("0-1,009-010", 100) == ["0", "1", "009", "010"]
    assert [*map(one_line.seconds, ("90s", "1H30m", "1:30:00", "0.5d"))] == [90, 5400, 5400, 43200]
    for text, message in [
        *((bad, "is not a range") for bad in ("5-1", "1-", "a", "1,,2", "1-5:0", "")),
        ("1-5,5-9", "names 5 twice"),
        ("1-999999999", "more than the 100"),
    ]:
        with pytest.raises(KunturError, match=message):
            one_line.task_numbers(text, 100)
    for text in ("30", "m", "1x", "0s", "1:30"):
        with pytest.raises(KunturError, match="not a length of time"):
            one_line.seconds(text)


def read_set(folder, text):
    (folder / "my.set").write_text(text)
    (folder / "rows.csv").write_text("in a.txt,1\r\n\r\nb.txt, 2\r\n")
    (folder / "my rows.csv").write_text('"File","n"\nin a.txt,1\nb.txt,2')
    (folder / "old one.sub").write_text(
        "executable = /bin/sh\narguments = $(x)\nqueue a in (\n1\n)"
    )
    own = context(folder)
    return job_sets.clusters(job_sets.read("my.set", own), own)


@pytest.mark.parametrize(
    "rows", ["rows.csv", "my rows.csv", '"my rows.csv"', "{\n in a.txt,1\n b.txt,2\n }"]
)
def test_each_job_of_a_set_is_queued_for_each_row(tmp_path, rows):
    inline = "JOB {\nexecutable = /bin/sh\narguments = $(file):$(n)\n}"
    text = f"# A set\nname = My set\niterator = table file, n {rows}\njob x=n old one.sub\n{inline}"
    jobs = list(ads(read_set(tmp_path, text)))
    assert list(map(job_arguments, jobs)) == [["1"], ["2"], ["in a.txt:1"], ["b.txt:2"]]
    assert {job["JobSetName"] for job in jobs} == {"My set"}


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("", "my.set: the job set has no job"),
        ("name = b", "my.set:3: a job set has one name"),
        ("executable = x", "my.set:3: 'executable = x' is not a valid line of a job set"),
        ("job gone.sub", "my.set:3: the submit file .*gone.sub does not exist"),
        ("job {\nexecutable = x", "my.set:3: this block never ends"),
        ("job x=typo old one.sub", "my.set:3: x=typo does not give a new name"),
        ("job {\nexecutable = x\nrequest_cpus = 1 2\n}", "my.set:3: its description:2"),
    ],
)
def test_faults_in_a_set_are_named_with_their_line(tmp_path, lines, message):
    with pytest.raises(KunturError, match=message):
        read_set(tmp_path, f"name = a\niterator = table file,n rows.csv\n{lines}")


def test_the_rate_is_that_of_the_last_minutes():
    pace = CompletionRate()
    assert pace.words(Counter(succeeded=50, idle=950), 0) == ""
    assert pace.words(Counter(succeeded=240, failed=10, idle=750), 100) == "2.0/s, 0:06:15 left"
    pace.words(Counter(succeeded=400, idle=600), 1000)
    assert pace.words(Counter(succeeded=460, idle=540), 1120) == "30.0/min, 0:18:00 left"


@given(st.dictionaries(st.sampled_from(list(STATES)), st.integers(1, 10**6), min_size=1))
def test_a_bar_has_one_width_and_is_full_only_at_the_end(counts):
    text = "".join(piece for piece, _ in bar(Counter(counts)))
    assert len(text) == BAR_WIDTH
    assert (text == "#" * BAR_WIDTH) == (list(counts) == ["succeeded"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [("gone.csv", "my.set:2: the table .*gone.csv does not"), ("{\n1\n\u201c2\n}", "my.set:4: ")],
)
def test_faults_in_a_table_are_not_blamed_on_a_job(tmp_path, rows, message):
    with pytest.raises(KunturError, match=message):
        read_set(tmp_path, f"name = a\niterator = table x {rows}\njob old one.sub")
