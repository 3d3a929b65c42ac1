"""The commands, on a real pool."""

import json
import re

import pytest
from pools import Pool, until

from kuntur.cli.commands.usage import RESOURCES, PeakUsage

CONFIG = """
NUM_CPUS = 4
MEMORY = 4096
UID_DOMAIN = lab
GROUP_NAMES = chem
GROUP_QUOTA_chem = 3
"""


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("sharing"), CONFIG)
    yield pool
    pool.close()


def test_userprio_sets_a_factor_and_shows_use_by_group(real):
    said = real.run("condor_userprio", "-setfactor", "chem.eve", "2000")
    assert said == "The priority factor of chem.eve@lab was set to 2000.000000\n"
    who = "accounting_group = chem\naccounting_group_user = eve"
    job = real.submit(f"executable = /bin/sleep\narguments = 60\n{who}\nrequest_cpus = 3\nqueue")
    real.wait_status(job, 2)
    real.kill("manager")
    flat = real.run("condor_userprio", "-flat").splitlines()
    assert flat[1].split() == [
        "Effective",
        "Priority",
        "Wghted",
        "Total",
        "Usage",
        "Time",
        "Since",
        "Submitter",
    ]
    assert re.fullmatch(r"chem.eve@lab +100\d\.\d\d +2000.00 +3 +0\.\d\d +<now> +", flat[4])
    assert len({len(line) for line in flat[1:]}) == 1
    grouped = real.run("condor_userprio", "-all")
    assert re.search(r"\nchem +3.00 +3.00 +no +3.00 .*\n  eve@lab ", grouped), grouped
    assert real.run("condor_userprio", "chem.eve", "-af", "WeightedResourcesUsed") == "3.0\n"
    real.run("condor_rm", job)


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("-setfactor eve 0.5", "0.5 is not a priority factor"),
        ("-setfactor eve nan", "takes a number"),
        ("-setfactor eve@lap 5", "write eve@lab"),
        ("-setfactor chem 5", "chem is a group, not a user"),
        ("-delete nobody", "there is no account nobody@lab"),
    ],
)
def test_userprio_refuses_what_would_have_no_effect(real, words, error):
    result = real.attempt("condor_userprio", *words.split())
    assert result.returncode == 1 and error in result.stderr


def test_submit_why_and_better_analyze_agree(real):
    real.write("big.sub", "executable = /bin/true\nrequest_memory = 9G\nqueue 3")
    result = real.attempt("condor_submit", "-terse", "big.sub")
    job = result.stdout.split()[0]
    fix = f"condor_qedit {job} RequestMemory 4096"
    assert fix in result.stderr
    told = real.run("kuntur", "why", job.partition(".")[0]).splitlines()
    assert told[0].endswith("2 more are like it.") and told[-1] == f"What to do: {fix}"
    assert "not implemented" in real.attempt("condor_q", job, "-better-analyze:reverse").stderr
    table = real.run("condor_q", job, "-better-analyze")
    assert re.search(r"\n\[\d\] +0  TARGET.Memory >= RequestMemory\n", table) and fix in table
    assert "      1 are rejected by your job's requirements" in table
    assert json.loads(real.run("kuntur", "why", job, "-json"))[0]["cause"] == "no_machine"
    assert "there is no job 999" in real.attempt("kuntur", "why", "999").stderr


def test_usage_suggests_less_memory_for_a_batch_that_asked_for_too_much(real):
    job = real.submit(
        "executable = /bin/sleep\narguments = 60\nrequest_memory = 2G\nbatch_name = fat\nqueue 2"
    )
    used = lambda: real.run("condor_q", job, "-af", "MemoryUsage").split()  # noqa: E731
    until(lambda: "undefined" not in used(), "the jobs to be measured")
    real.run("condor_rm", f"{job}.0")
    report = real.run("kuntur", "usage", job)
    assert re.search(r" fat +2 +0\+00:00:\d\d +1 +\S+ +2G +\d+M +- +\d+M\n", report), report
    assert report.endswith("try:\n  request_memory = 128M\n")


@pytest.mark.parametrize(
    ("resource", "asked", "used", "stopped", "suggested"),
    [
        (0, 8, 1.1, False, "1"),
        (0, 1, 3.9, False, "4"),
        (0, 4, 3.5, False, None),
        (1, 16384, 900, False, "1152M"),
        (1, 1024, 900, False, None),
        (1, None, 100, False, None),
        (1, None, 5000, False, "6G"),
        (1, 1024, 1024, True, "2G"),
        (2, 4096, None, False, None),
    ],
)
def test_suggestions(resource, asked, used, stopped, suggested):
    tally = PeakUsage(RESOURCES[resource])
    tally.asked, tally.used, tally.stopped = asked, used, stopped
    assert tally.suggestion() == suggested
