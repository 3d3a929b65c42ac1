import re

import pytest
from hypothesis import HealthCheck, assume, given, reject, settings
from hypothesis import strategies as st

from kuntur.cli.commands import config_val
from kuntur.errors import KunturError


@pytest.fixture
def ask(load, tmp_path, monkeypatch, capsys):
    """What condor_config_val prints, with the directory left out."""
    monkeypatch.setenv("KUNTUR_CONFIG", str(tmp_path / "main.conf"))

    def ask(text, *words, status=0):
        load(text)
        assert config_val.main(list(words)) == status
        return "".join(capsys.readouterr()).replace(f"{tmp_path}/", "")

    return ask


TEXT = "Base = 2\nMAX_JOBS_PER_SUBMISSION = $(Base) * 5\nTOOL.Base2 = 3\nSpare = 1"


@pytest.mark.parametrize(
    ("words", "printed"),
    [
        ("max_jobs_per_submission base", "2 * 5\n2\n"),
        ("-raw MAX_JOBS_PER_SUBMISSION", "$(Base) * 5\n"),
        ("--eval MAX_JOBS_PER_SUBMISSION", "10\n"),
        ("-default MAX_JOBS_PER_SUBMISSION", "2000000\n"),
        ("-macro <$INT(Base,%02d)>", "<02>\n"),
        ("Base2", "3\n"),
        (
            "use POLICY:uwcs_desktop",
            "use POLICY:uwcs_desktop is\n\tuse FEATURE : UWCS_Desktop_Policy_Values\n"
            "\tuse POLICY : Desktop\n",
        ),
    ],
)
def test_values(ask, words, printed):
    assert ask(TEXT, *words.split()) == printed


def test_verbose_says_where_a_value_came_from(ask, monkeypatch):
    assert ask(TEXT, "-v", "MAX_JOBS_PER_SUBMISSION").splitlines() == [
        "MAX_JOBS_PER_SUBMISSION = 2 * 5",
        " # at: main.conf, line 2",
        " # raw: MAX_JOBS_PER_SUBMISSION = $(Base) * 5",
        " # default: 2000000",
        "",
    ]
    assert "at: <Default>" in ask("", "-v", "MAX_JOBS_PER_SUBMISSION")
    assert "at: <Detected>" in ask("", "-v", "DETECTED_CPUS")
    used = ask("\nuse POLICY : Always_Run_Jobs", "-v", "START")
    assert "at: main.conf, line 2, use POLICY:Always_Run_Jobs, line 1" in used
    monkeypatch.setenv("_CONDOR_BASE", "7")
    assert "BASE = 7\n # at: <Environment>" in ask(TEXT, "-v", "Base")


def test_an_unknown_name_fails_with_a_guess(ask):
    assert ask("", "num_cpu", status=1) == "Not defined: NUM_CPU\n  fix: did you mean NUM_CPUS?\n"


def test_dumps(ask):
    assert "\nMAX_JOBS_PER_SUBMISSION = 2 * 5\n" in ask(TEXT, "-dump", "-expand", "per_sub")
    unused = ask(TEXT, "-unused")
    assert "SPARE = 1" in unused
    assert "MAX_JOBS" not in unused


PIECES = [*"ab=:#@\\\"'() \t\n", "@end", "$(Other)", "$$(x)", "if ", "endif", "é", " # "]
values = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
forms = st.sampled_from(["{} = {}", "{} += {}", "{} @=tag\n{}\n@tag"])


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(forms, st.sampled_from(["A", "b_2", "C.d", "use"]), values), max_size=3))
def test_a_printed_configuration_reads_back_the_same(ask, load, lines):
    def texts(text):
        return {one.name: one.text for one in load(text).table if one.text}

    # Appending can make a value with " # " in it, which no line could give with comments on.
    text = "TRAILING_COMMENTS = false\n" + "\n\n".join(
        form.format(name, value if "@" in form else value.replace("\n", ""))
        + "\n" * value.endswith("\\")
        for form, name, value in lines
    )
    try:
        expected = texts(text)
    except KunturError:
        reject()
    # Only a continuation onto a blank line leaves a line empty, or a backslash at its end.
    assume(not any(re.search(r"(?m)^$|\\$", value) for value in expected.values()))
    assert texts(ask(text, "-summary")) == expected
