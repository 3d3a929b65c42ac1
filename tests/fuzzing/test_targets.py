"""The fuzzer's targets, on their samples and on odd values. These tests need no atheris."""

import odd_values
import pytest
from fuzzing.targets import FUNCTIONS, MACRO_CALLS, TARGETS, attempt
from odd_values import drawn

from kuntur.submit.table import BY_SPELLING


def tried(target, text):
    try:
        return attempt(TARGETS[target], text.encode(errors="surrogateescape"))
    except Exception as error:
        error.add_note(f"The input: {text[:300]!r}")
        raise


@pytest.mark.parametrize("target", TARGETS)
def test_a_target_takes_its_first_sample_and_survives_the_rest(target):
    verdicts = [tried(target, sample) for sample in TARGETS[target].samples]
    assert verdicts[0]


def arguments(name, values):
    columns = [drawn(values, f"{name} {place}", 2) for place in range(3)]
    return [",".join(row[:count]) for row in zip(*columns, strict=True) for count in (1, 2, 3)]


def test_odd_arguments_of_classad_functions():
    calls = [f"{f}({one})" for f in FUNCTIONS for one in arguments(f, odd_values.EXPRESSIONS)]
    assert sum(tried("expression", call) for call in calls) > len(calls) / 2


def test_odd_arguments_of_macro_functions():
    calls = [f"{f}{one})" for f in MACRO_CALLS for one in arguments(f, odd_values.SETTING_TEXTS)]
    assert {tried("macros", f"A = {call}\n") for call in calls} == {True, False}


def test_odd_values_of_submit_commands():
    verdicts = {
        tried("submit_file", f"executable = x\n{command.name} = {text}\nqueue\n")
        for command in dict.fromkeys(BY_SPELLING.values())
        for text in drawn(odd_values.SETTING_TEXTS, command.name, 2)
    }
    assert verdicts == {True, False}


def test_odd_values_of_settings():
    verdicts = {
        tried("configuration", f"{name} = {text}\n")
        for name in odd_values.setting_names()
        for text in drawn(odd_values.SETTING_TEXTS, name, 1)
    }
    assert verdicts == {True, False}
