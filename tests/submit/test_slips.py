"""Valid submit files that most likely hold a slip."""

import pytest


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("arguments = $Process", "$Process is left as it is; write $(Process)"),
        ("error = e.${cluster}", "${cluster} is left as it is; write $(cluster)"),
        ("arguments = $(Proces)", "$(Proces) is not defined, so it is empty; write $(Process)"),
        ("arguments = $(HOME)/data", "write $ENV(HOME)"),
        ("arguments = $(Process) > out", "the program gets > as an argument"),
        ("output = out\nqueue 2", "several jobs have the output out,"),
        ("output = out\nqueue\nqueue", "several jobs have the output out,"),
        ("output = $(x).out\nqueue 2 x in a b", "several jobs have the output a.out,"),
    ],
)
def test_a_slip_is_named_with_its_line(desk, lines, said):
    desk.environment["HOME"] = "/home/ana"
    desk.clusters(lines)
    (warning,) = desk.warnings
    assert warning.startswith("job.sub:2: ")
    assert said in warning


@pytest.mark.parametrize(
    "lines",
    [
        "output = $(Process).out\nqueue 2\nqueue 2\nqueue",
        "output = /dev/null\nqueue 2",
        "output = $$([ProcId]).out\nqueue 2",
        "output = out\ninitialdir = run$(Process)\nqueue 2",
        "arguments = $(extra) $$(Cpus) $INT(1 > 0)",
        "arguments = \"-c 'a > b'\"",
        "environment = CLUSTER=$(Cluster)\narguments = $CLUSTER",
    ],
)
def test_what_may_be_meant_draws_no_warning(desk, lines):
    desk.write("run0/keep")
    desk.write("run1/keep")
    desk.clusters(lines)
    assert desk.warnings == []
