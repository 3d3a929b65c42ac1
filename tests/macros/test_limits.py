import tracemalloc

import pytest

MANY = 100_000


def chain(step, length, first="x"):
    """Each macro is made of the one before, whose name stands for @ in `step`."""
    lines = (f"M{n + 1} = {step.replace('@', f'M{n}')}" for n in range(length))
    return "\n".join([f"M0 = {first}", *lines, f"X = $(M{length})"])


HOSTILE = {
    "doubling": (chain("$(@)$(@)", 40), "limit on size"),
    "doubling itself": ("X = x\n" + "X = $(X)$(X)\n" * 40, "limit on size"),
    "doubling draws": (chain("$(@)$(@)", 40, "$RANDOM_CHOICE(a,b)"), "limit on size"),
    "doubling calls": (chain("$F(@)$F(@)", 40, "$RANDOM_CHOICE(a,b)"), "limit on size"),
    "a long chain": (chain("$(@)", 1000), "nested more than 100"),
    "nested macros": ("X = " + "$(" * MANY + ")" * MANY, "nested more than"),
    "nested in a call": ("X = $INT(" + "(" * MANY + "1" + ")" * MANY + ")", "nested more than"),
    "nested in a condition": ("if " + "(" * MANY + "1" + ")" * MANY + "\nendif", "nest"),
    "nested in a number": ("N = " + "(" * MANY + "1" + ")" * MANY + "\nX = $INT(N)", "nest"),
    "nested in a value": ("N = " + "(" * MANY + "1" + ")" * MANY + "\nX = $EVAL(N)", "nest"),
    "nested ifs": ("if true\n" * MANY, "nested more than 100"),
    "a file in itself": ("include : itself", "nested in more than 20"),
    "files that double": ("include : 0", "more than 10,000 files"),
}
FILES = {"itself": "include : itself", "18": ""} | {
    str(n): f"include : {n + 1}\n" * 2 for n in range(18)
}


@pytest.mark.parametrize("name", HOSTILE)
def test_input_past_a_limit_is_refused_in_little_memory(refusal, name):
    text, cause = HOSTILE[name]
    tracemalloc.start()
    try:
        error = refusal(text, FILES)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert cause in error.cause
    assert error.where and error.fix and len(str(error)) < 500
    assert peak < 100 << 20


@pytest.mark.parametrize("back", ["$(A)", "$(No:$(A))", "$INT(A)", "$($(Name))"])
def test_a_cycle_is_named(refusal, back):
    error = refusal(f"X = $(A)\nA = $(B)\nB = {back}\nName = A")
    assert "A -> B -> A" in error.cause
    assert error.where == "f:2"


def test_what_people_bring_is_within_the_limits(read):
    assert len(read(chain("$(@)$(@)", 22))["X"]) == 1 << 22
    assert read(chain("$(@)$(@)", 40, ""))["X"] == ""
    assert read(chain("$(@)", 90))["X"] == "x"
    assert read("A = a\nX = " + "$(A) " * 50_000)["X"].count("a") == 50_000
    assert len(read("".join(f"X = $(X) host{n}\n" for n in range(3000)))["X"].split()) == 3000
