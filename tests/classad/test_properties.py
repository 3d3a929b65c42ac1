"""What holds for every expression, value and text."""

import json
from importlib import import_module

from hypothesis import given, settings
from hypothesis import strategies as st

from kuntur.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    Ad,
    ClassAdSyntaxError,
    RelTime,
    evaluate,
    from_json,
    from_old,
    load,
    parse,
    quote,
    read_ads,
    to_json,
    to_old,
    unparse,
)
from kuntur.classad.functions import SUBJECTS
from kuntur.classad.operators import BINARY, UNARY

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)

FUNCTIONS = {
    name: function
    for subject in SUBJECTS
    for name, function in import_module(f"kuntur.classad.functions.{subject}").FUNCTIONS.items()
}
MY = Ad.from_texts({"A": "3", "S": '"a,b"', "L": "{A, [P = A]}", "Loop": "Loop + 1"})
TARGET = Ad.from_texts({"B": "TARGET.A * 2", "N": "[P = B]"})

strings = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8)
scalars = st.one_of(
    st.sampled_from([UNDEFINED, ERROR, True, False]),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(),
    strings,
    st.builds(AbsTime, st.integers(-(2**33), 2**33), st.integers(-720, 840).map(lambda m: m * 60)),
)
lengths = st.integers(-(10**9), 10**9).map(lambda quarters: RelTime(quarters / 4))
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(strings.filter(bool), inner, max_size=3).map(Ad)
    ),
    max_leaves=5,
)
names = st.sampled_from(["A", "S", "L", "Loop", "B", "N", "P", "MY", "TARGET", "parent", ".A"])


def _combined(inner):
    signs = st.sampled_from([*BINARY, "&&", "||", "?:", "? :", "is"])
    shapes = ["({})", "({}).P", "{}[{}]", "{} ? {} : {}", "{{{}, {}}}", "[P = {}; A = {}]"]
    return st.one_of(
        st.builds("{} {} {}".format, inner, signs, inner),
        st.builds("{} {}".format, st.sampled_from(list(UNARY)), inner),
        st.builds(str.format, st.sampled_from(shapes), inner, inner, inner),
        st.builds(
            "{}({})".format,
            st.sampled_from(list(FUNCTIONS)),
            st.lists(inner, max_size=3).map(", ".join),
        ),
    )


expressions = st.recursive(
    names | scalars.map(unparse) | st.just("relTime(90)"), _combined, max_leaves=8
)
FRAGMENTS = [*"()[]{}\"'\\.,;:?=!<>&|+-*/ \n0e", "a", "is", "1.5", "/*", "é", "\0", '{"', "A = "]
noise = st.text(max_size=20) | st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join)


def shape(expr):
    return expr.kind, repr(expr.label), [shape(part) for part in expr.parts]


@seeded
@given(expressions)
def test_a_printed_expression_parses_to_the_same_tree(text):
    expr = parse(text)
    assert shape(parse(expr.text)) == shape(expr)


@seeded
@given(values)
def test_a_value_survives_text_and_json(value):
    text = unparse(value)
    assert unparse(evaluate(load(text))) == text
    assert unparse(from_json(json.loads(json.dumps(to_json(value), allow_nan=False)))) == text


@seeded
@given(lengths)
def test_a_printed_length_of_time_reads_back_as_its_seconds(length):
    assert evaluate(load(unparse(length))) == length.seconds


@seeded
@given(st.text("a\\\"' é\t"))
def test_a_string_survives_the_old_syntax(text):
    assert load(from_old(to_old(quote(text)))) == text


@seeded
@given(noise, st.booleans())
def test_any_text_gives_an_expression_or_a_located_error(text, old):
    try:
        expr = parse(text, old=old)
    except ClassAdSyntaxError as error:
        assert error.fix
        assert 0 <= error.offset <= len(text)
    else:
        assert parse(expr.text) == expr


@seeded
@given(noise)
def test_any_file_gives_ads_or_a_located_error(text):
    try:
        assert all(isinstance(ad, Ad) for ad in read_ads(text, "some.ads"))
    except ClassAdSyntaxError as error:
        assert error.where.startswith("some.ads:")


def assert_storable(value):
    assert unparse(load(unparse(value))) == unparse(value)


@seeded
@given(expressions)
def test_evaluation_always_gives_a_value(text):
    assert_storable(evaluate(parse(text), MY, TARGET))


@settings(seeded, max_examples=60)
@given(
    st.lists(values | lengths, min_size=4, max_size=4), st.lists(strings, min_size=4, max_size=4)
)
def test_no_function_raises_on_any_arguments(anything, texts):
    for arguments in (anything, texts, [texts[0], *anything[1:]]):
        ad = Ad(zip("wxyz", arguments, strict=True))
        for name, function in FUNCTIONS.items():
            for count in filter(function.takes, range(5)):
                assert_storable(evaluate(parse(f"{name}({','.join('wxyz'[:count])})"), ad))
