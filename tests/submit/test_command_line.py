"""condor_submit as a program. Most runs are dry, and need no pool."""

import subprocess
import sys

import pytest
from pools import Pool

from kuntur.classad import parse_ad
from kuntur.cli.commands.submit import main
from kuntur.errors import KunturError


def dry_run(desk, lines, *words):
    """The first job's ad."""
    desk.write("job.sub", f"executable = job.sh\n{lines}\n")
    assert main(["-dry-run", "jobs.ads", *words]) == 0
    return parse_ad((desk.folder / "jobs.ads").read_text().partition("\n\n")[0])


@pytest.mark.parametrize(
    ("lines", "words", "attribute", "value"),
    [
        ("arguments = $(n)\nqueue", ["n=1", "job.sub"], "Args", "1"),
        ("n = 2\narguments = $(n)\nqueue", ["job.sub", "n=1"], "Args", "2"),
        ("arguments = a\nqueue", ["-a", "arguments = $(arguments) b", "job.sub"], "Args", "a b"),
        ("arguments = $(x)", ["job.sub", "-queue", "x", "in", "p", "q"], "Args", "p"),
        ("arguments = $(x)", ["-file", "job.sub", "--append", "queue x in p"], "Args", "p"),
        ("batch_name = a\nqueue", ["job.sub", "-batch-n", 'my "b"s'], "JobBatchName", 'my "b"s'),
        ("queue", ["job.sub", "-batch-id", "7.x"], "JobBatchId", "7.x"),
        ("queue 2", ["job.sub", "-factory", "-maxjobs", "2"], "JobMaterializeLimit", 2**31 - 1),
        ("", ["executable=job.sh", "priority=3", "-queue", "1"], "JobPrio", 3),
    ],
)
def test_the_command_line_adds_to_the_file(desk, lines, words, attribute, value):
    assert dry_run(desk, lines, *words).value(attribute) == value


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["job.sub", "-maxjobs", "1"], "more than -maxjobs 1"),
        (["job.sub", "-queue", "3"], "both here and on the command line"),
        (["job.sub", "n", "=", "1"], "no blanks around ="),
        (["job.sub", "-dry-run", "job.sub"], "would overwrite job.sub"),
        (["none.sub"], "does not exist"),
    ],
)
def test_a_faulty_command_line_writes_nothing(desk, words, said):
    with pytest.raises(KunturError, match=said):
        dry_run(desk, "queue 2", *words)
    assert not (desk.folder / "jobs.ads").exists()
    assert (desk.folder / "job.sub").read_text().endswith("queue 2\n")


def test_a_dry_run_loads_no_heavy_library(desk):
    desk.write("job.sub", "executable = job.sh\nrequest_memory = 1G\nlog = log\nqueue")
    script = (
        "import sys, kuntur.cli.commands.submit as s; s.main(sys.argv[1:]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, "-dry-run", "jobs.ads", "job.sub"]
    loaded = set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())
    assert "kuntur.submit.table" in loaded
    heavy = {"aiohttp", "asyncio", "dataclasses", "http", "msgspec", "psutil", "subprocess"}
    assert not loaded & heavy


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("submit"))
    pool.configure("""
        EXTENDED_SUBMIT_COMMANDS = LongJob = false
        EXTENDED_SUBMIT_HELPFILE = https://example.org/help
    """)
    yield pool
    pool.close()


def test_a_fault_in_the_last_statement_queues_nothing(pool):
    text = "executable = /bin/true\nbatch_name = half\nqueue 2\nrequest_memory = 1X\nqueue\n"
    result = pool.attempt("condor_submit", stdin=text)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("ERROR: <stdin>:4: request_memory")
    chosen = ("-constraint", 'JobBatchName == "half"')
    assert pool.ads("condor_q", *chosen) == pool.ads("condor_history", *chosen) == []


def test_a_factory_makes_its_jobs_as_room_comes(pool):
    pool.write("items.txt", "a\nb\nc\nd\n")
    cluster = pool.submit("""
        shell = echo $(word) $(Process) > $(word).out
        hold = $(Process) < 2
        max_idle = 2
        queue word from items.txt
    """)
    pool.write("items.txt", "changed\n")
    assert [ad["ProcId"] for ad in pool.ads("condor_q", cluster)] == [0, 1]
    pool.run("condor_release", cluster)
    assert len(pool.wait_gone(cluster)) == 4
    assert [pool.read(f"{word}.out") for word in "ad"] == ["a 0\n", "d 3\n"]


def test_bare_statements_run_each_with_its_own_values(pool):
    lines = "".join(f"arguments = {n}\noutput = bare.{n}\nqueue\n" for n in range(3))
    pool.wait_gone(pool.submit(f"executable = /bin/echo\n{lines}"))
    assert [pool.read(f"bare.{n}") for n in range(3)] == ["0\n", "1\n", "2\n"]


def test_capabilities_lists_what_the_site_adds(pool):
    text = pool.run("condor_submit", "-capabilities")
    assert "LongJob  value is boolean true/false" in text
    assert "https://example.org/help" in text
