"""Large expressions work; runaway ones are refused or give error."""

import pytest

from kuntur.classad import (
    ERROR,
    Ad,
    ClassAdSyntaxError,
    RegexError,
    compile_regex,
    conjuncts,
    evaluate,
    parse,
    read_ads,
)
from kuntur.classad.limits import MAX_NESTING, MAX_TOKENS

NESTINGS = [
    ("(", ")"),
    ("{", "}"),
    ("[a = ", "]"),
    ("int(", ")"),
    ("!", ""),
    ("", ".a"),
    ("", "[0]"),
    ("a ?: ", ""),
    ("0 ? 1 : ", ""),
]


@pytest.mark.parametrize(("opener", "closer"), NESTINGS)
def test_nesting_works_up_to_its_limit_and_is_refused_beyond(opener, closer):
    def nested(depth):
        return parse(opener * depth + "Absent" + closer * depth)

    deepest = nested(MAX_NESTING - 1)
    assert parse(deepest.text) == deepest
    assert evaluate(deepest) is not ERROR
    with pytest.raises(ClassAdSyntaxError, match="nesting passes the limit") as caught:
        nested(100_000)
    assert len(str(caught.value)) < 300


def test_deep_json_is_refused():
    with pytest.raises(ClassAdSyntaxError):
        list(read_ads('{"a":' * 100_000, "deep.json"))


def test_too_many_tokens_are_refused():
    with pytest.raises(ClassAdSyntaxError, match="tokens"):
        parse("{" + ";".join(["[", *[""] * MAX_TOKENS, "]"]) + "}")


@pytest.mark.parametrize("term", ["ClusterId == {}", "(ClusterId == {} && ProcId == 0)"])
def test_a_long_list_of_jobs_is_an_ordinary_constraint(term):
    text = " || ".join(map(term.format, range(10_000)))
    expr = parse(text)
    assert expr.text == text
    assert conjuncts(expr) == [expr]
    assert evaluate(expr, Ad({"ClusterId": 9_999, "ProcId": 0})) is True
    assert evaluate(expr, Ad({"ClusterId": 10_000, "ProcId": 0})) is False


def test_a_long_sum_takes_no_depth():
    assert evaluate(parse("1" + " + 2 - 1" * 10_000)) == 10_001


def chained(step, length):
    texts = {f"A{n + 1}": step.replace("@", f"A{n}") for n in range(length)}
    return Ad.from_texts({"A0": '"xx"', **texts}).value(f"A{length}")


@pytest.mark.parametrize(
    "step",
    [
        "strcat(@, @)",
        "{@, @}",
        "isError(@) || isError(@)",
        'replace(".+", @, "\\\\0\\\\0")',
        'join(@, {"a", "b", "c"})',
        "string({@})",
    ],
)
def test_doubling_forty_times_gives_error(step):
    assert chained(step, 5) is not ERROR
    assert chained(step, 40) is ERROR


def test_attributes_may_refer_to_each_other_deeply_but_not_endlessly():
    assert chained("toLower(@)", 500) == "xx"
    assert chained("toLower(@)", 5_000) is ERROR
    assert Ad.from_texts({"A": 'eval("A")'}).value("A") is ERROR


def test_copies_of_a_whole_ad_are_paid_for():
    ad = Ad({"Big": "x" * 1_000_000})
    assert evaluate(parse("size({MY, MY})"), ad) == 2
    assert evaluate(parse("size({" + "MY," * 1_000 + "MY})"), ad) is ERROR


@pytest.mark.parametrize(
    ("pattern", "subject"),
    [
        ("(a+)+$", "a" * 40 + "!"),
        ("(*LIMIT_MATCH=4000000000)(a+)+$", "a" * 40 + "!"),
        ("a*[bc]", "a" * 200_000),  # Little work at each start, but there are many starts.
        ("(?=a*+b)", "a" * 200_000),  # Work that PCRE2 does not count.
    ],
    ids=["exponential", "own limit", "quadratic", "uncounted"],
)
def test_regex_work_is_bounded(pattern, subject):
    assert evaluate(parse("regexp(P, S)"), Ad({"P": pattern, "S": subject})) is ERROR
    with pytest.raises(RegexError):
        compile_regex(pattern).search(subject)


@pytest.mark.parametrize("pattern", ["needle", ".*needle.*", r"(\w+)=needle\b"])
def test_ordinary_patterns_search_long_strings(pattern):
    hay = "NAME=value " * 10_000
    search = parse("regexp(P, S)")
    assert evaluate(search, Ad({"P": pattern, "S": hay})) is False
    assert evaluate(search, Ad({"P": pattern, "S": hay + "LAST=needle"})) is True
