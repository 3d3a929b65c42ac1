"""What expressions are worth, alone and against a second ad."""

import random
import time

import pytest

from kuntur.classad import (
    ERROR,
    UNDEFINED,
    AbsTime,
    Ad,
    RelTime,
    conjuncts,
    evaluate,
    is_true,
    parse,
    parse_ad,
)

JOB = parse_ad("""[
    Side = "job"; Wanted = 8; Echo = TARGET.Sides; Loop = TARGET.Loop; Sum = Wanted + Spare;
    RequireGPUs = Capability >= 7 && GlobalMemoryMb >= TARGET.Wanted;
    Inner = [Wanted = 1; near = Wanted; far = parent.Wanted; side = TARGET.Side];
]""")
SLOT = parse_ad("""[
    Side = "slot"; Cpus = 4; Sides = strcat(MY.Side, "/", TARGET.Side, "/", Wanted);
    Loop = TARGET.Loop; AvailableGPUs = {Old, Big, Small};
    Old = [Capability = 6.1; GlobalMemoryMb = 24];
    Big = [Capability = 8.0; GlobalMemoryMb = 10 * Cpus];
    Small = [Capability = 7.5; GlobalMemoryMb = 4];
]""")

OPERATORS = [
    ("2 + 3 * 4 - 1", 13),
    ("20 - 5 - 3", 12),
    ("-9 / 2", -4),
    ("-9 % 4", -1),
    ("9 / 2.0", 4.5),
    ("9.0 % 2", ERROR),
    ("3 / 0", ERROR),
    ("true + true", 2),
    ("9223372036854775807 + 2", -(2**63) + 1),
    ("-8 >>> 62", 3),
    ("6 & 3 | 8 ^ 1", 11),
    ('"Linux" == "LINUX"', True),
    ('"Linux" =?= "LINUX"', False),
    ('"É" == "é"', False),
    ('"5" == 5', ERROR),
    ("2 == 2.0", True),
    ("2 is 2.0", False),
    ("1 =?= true", False),
    ("Absent isnt undefined", False),
    ("Absent < 3", UNDEFINED),
    ("Absent + error", ERROR),
    ("Absent && false", False),
    ("Absent && 2", UNDEFINED),
    ("Absent || 0.5", True),
    ("false && error", False),
    ("error || true", ERROR),
    ('true && "yes"', ERROR),
    ("!0", True),
    ("Absent ? 1 : 2", UNDEFINED),
    ("0 ? 1 : 0.0 ? 2 : 3", 3),
    ("4 ?: 1 + 1", 5),
    ("4 ? : 1 + 1", 4),
    ("{5, {6, 7}}[1][0]", 6),
    ("{5}[1]", ERROR),
    ("{[n = 1], [n = 2]}.N", [1, 2]),
    ("['odd name' = 3; b = 'odd name' * 2].b", 6),
    (r'"\101\tb" "c"', "A\tbc"),
    (r'"\303\251"', "é"),
    ("absTime(50, 0) + relTime(10)", AbsTime(60)),
    ("relTime(90) / 4", RelTime(22.5)),
]
FUNCTIONS = [
    ('INT("  41.9 kg")', 41),
    ("int(1e30)", ERROR),
    ('real("kg")', ERROR),
    ('bool("TRUE")', True),
    ("string(0.5)", "5.000000000000000E-01"),
    ("round(4.5)", 4),
    ("floor(Absent)", ERROR),
    ("pow(-3, 3)", -27),
    ("pow(4, -1)", 0.25),
    ("quantize(700, {100, 300})", 900),
    ("ifThenElse(2, 1, 1 / 0)", 1),
    ("noSuchFunction(1)", ERROR),
    ("size()", ERROR),
    ('size("é")', 2),
    ('strcat("n", 1, true)', "n1true"),
    ('strcat("n", Absent)', UNDEFINED),
    ('join("+", {1, Absent, "b"})', "1+b"),
    ('substr("kuntur", -4, -1)', "ntu"),
    ('toUpper("año")', "AñO"),
    ('split("x, y,,z")', ["x", "y", "", "z"]),
    ('splitSlotName("node")', ["", "node"]),
    ('versionGT("3.10", "3.9")', True),
    ('versionLT("3.010", "3.09")', True),
    ('version_in_range("3.11.2", "3.9", "3.12")', True),
    ('member("B", {"a", "b"})', True),
    ('identicalMember("B", {"a", "b"})', False),
    ('allCompare("<", {1, 2}, 3)', True),
    ("avg({1, Absent, 2})", 1.5),
    ("max({7, 0.5})", 7.0),
    ('stringListSize("a b, c")', 3),
    ('stringListSum("1:2.5", ":")', 3.5),
    ('stringListMax("-4, -2")', -2),
    ('stringListIMember("B", "a, b")', True),
    ('stringListSubsetMatch("a, z", "a, b")', False),
    ('stringListsIntersect("a, z", "z")', True),
    ('regexp("^GPU-[0-9]+$", "gpu-12", "i")', True),
    ('regexp("a)(b", "ab")', ERROR),
    ('regexp("b # a comment", "abc", "x")', True),
    (r'regexp("\\Qa+", "a+")', True),
    ('regexp(".*x|b", "abc")', True),
    (r'regexps("(.*)-(.)", "one\nup-x", "\\2\\1")', "xup"),
    (r'replace("(a)", "a", "\\2")', ERROR),
    ('replaceAll("-*", "a--b", "_")', "_a__b_"),
    ('regexpMember("z", {"a", Absent})', UNDEFINED),
    ("interval(90061)", "1+01:01:01"),
    ('absTime("1970-01-02T00:00:00-03:00")', AbsTime(97200, -10800)),
    ('absTime("soon")', ERROR),
    ('relTime("-1d 2h 3m 4.5s")', -93784.5),
    ('relTime("2:03") + 1', 124.0),
    ('formatTime(absTime(0, 7200), "%F %H")', "1970-01-01 02"),
    ("splitTime(relTime(-3700)).Hours", -1),
    ("getMinutes(relTime(3700))", 1),
    ("argsToList(\"a 'b c' 'it''s'\")", ["a", "b c", "it's"]),
    ('listToArgs({"a", "b c"})', "a b' 'c"),
    ('mergeEnvironment("B=1 A=2", envV1ToV2("B=3;C=4"))', "A=2 B=3 C=4"),
    ('userMap("groups", "ana", "g", "none")', "none"),
]
IN_A_MATCH = [
    ("Side", "job"),
    ("TARGET.Side", "slot"),
    ("other.Side", "slot"),
    ("TARGET.TARGET.Side", "job"),
    ('TARGET["cpus"]', 4),
    ("Cpus", 4),
    ("MY.Cpus", UNDEFINED),
    ("TARGET.Wanted", UNDEFINED),
    ("Echo", "slot/job/8"),
    ("strcat(Sides, Side)", "slot/job/8job"),
    ("{Inner.near, Inner.far, Inner.side}", [1, 8, "slot"]),
    ("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)", 1),
    ("countMatches(RequireGPUs, TARGET.Absent)", 0),
    ("evalInEachContext(GlobalMemoryMb, AvailableGPUs)", [24, 40, 4]),
    ('eval(strcat("TARGET.", "Cpus"))', 4),
    ("unparse(Sum)", "Wanted + Spare"),
    ("unresolved(Sum)", "Spare"),
    ("Loop", ERROR),
    ("true || Loop", True),
]


def same(actual, expected):
    return type(actual) is type(expected) and actual == expected


@pytest.mark.parametrize(("text", "expected"), OPERATORS + FUNCTIONS)
def test_value(text, expected):
    assert same(evaluate(parse(text)), expected)


@pytest.mark.parametrize(("text", "expected"), IN_A_MATCH)
def test_value_against_a_second_ad(text, expected):
    assert same(evaluate(parse(text), JOB, SLOT), expected)


def test_anything_with_lookup_is_a_scope():
    class Machine:
        def lookup(self, key):
            return {"memory": 64, "half": parse("MY.Memory / 2")}.get(key)

    assert evaluate(parse('Half + TARGET["Memory"]'), None, Machine()) == 96


@pytest.mark.parametrize("held", [2, 2.0, True, 9, "2", UNDEFINED, ERROR, [2]])
def test_a_run_of_equalities_is_worth_what_its_terms_are(held):
    ad = Ad({"Id": held})
    run, terms = "Id == 1 || Id == 2 || Id == 3", "1 == Id || 2 == Id || 3 == Id"
    assert evaluate(parse(run), ad) is evaluate(parse(terms), ad)


def test_the_caller_gives_the_clock_and_the_dice():
    assert evaluate(parse("{time(), CurrentTime, MY.CurrentTime}"), now=12.9) == [12, 12, 12]
    throws = parse("{random(1000000), random()}")
    assert evaluate(throws, rng=random.Random(1)) == evaluate(throws, rng=random.Random(1))
    assert evaluate(throws, rng=random.Random(1)) != evaluate(throws, rng=random.Random(2))


def test_dates_follow_the_local_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "PET5")
        time.tzset()
        values = evaluate(parse('{formatTime(0, "%d %H %Z"), absTime("1970-01-01T00:00:00")}'))
    time.tzset()
    assert values == ["31 19 PET", AbsTime(18000, -18000)]


def test_only_true_and_numbers_other_than_zero_hold():
    values = [True, -1, 0.5, False, 0, 0.0, "true", [1], UNDEFINED, ERROR]
    assert list(filter(is_true, values)) == values[:3]


def test_an_expression_knows_what_it_reads():
    expr = parse("MY.Wanted <= TARGET.Cpus && size(Files) > Gpu.Memory")
    assert expr.references == {"wanted", "cpus", "files", "gpu", "memory"}
    assert not expr.reads_clock


@pytest.mark.parametrize(
    "text", ["time() > 1", "MY.CurrentTime", "{random()}", "eval(A)", "formatTime()", "MY[A]"]
)
def test_an_expression_knows_that_it_can_change_by_itself(text):
    assert parse(text).reads_clock


def test_conjuncts_look_through_parentheses():
    clauses = conjuncts(parse("((A && (B || C)) && (D)) && E"))
    assert [clause.text for clause in clauses] == ["A", "(B || C)", "(D)", "E"]
