"""The formats for scripts. The expected texts are what HTCondor 23.9 prints, unless noted."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

AD = r"""
Name = "a"
Text = "say \"hé\" \b"
Real = 2.5
Flag = true
List = {1, "a"}
N = 1
Sum = N + 1
Test = Name =?= "b" && Real > 0.5
Broken = error
"""
TWO = 'Name = "a"\nN = 1\n\nName = "b c"\nN = 22\n'


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("-af", "a 1\nb c 22\n"),
        ("--autoformat", "a 1\nb c 22\n"),
        ("-af:V", '"a" 1\n"b c" 22\n'),
        ("-af:t", "a\t1\nb c\t22\n"),
        ("-af:,", "a, 1\nb c, 22\n"),
        ("-af:t,", "a,\t1\nb c,\t22\n"),
        ("-af:n", "a\n 1\nb c\n 22\n"),
        ("-af:n,", "a, 1\nb c, 22\n"),
        ("-af:g", "\na1\n\nb c22\n"),
        ("-af:l", "Name = a n = 1\nName = b c n = 22\n"),
        ("-af:lng", "\nName = a\nn = 1\n\nName = b c\nn = 22\n"),
        ("-af:h", "Name n \na    1 \nb c  22\n"),
        ("-af:lh,", "Name, n \na   , 1 \nb c , 22\n"),
    ],
)
def test_autoformat_letters(status, option, expected):
    assert status(TWO, option, "Name", "n") == expected


@pytest.mark.parametrize(
    ("column", "bare", "quoted", "raw"),
    [
        ("Text", r'say "hé" \b', r'"say \"hé\" \b"', r'"say \"hé\" \b"'),
        ("Real", "2.5", "2.5", "2.5"),
        ("List", '{ 1,"a" }', '{ 1,"a" }', '{ 1,"a" }'),
        ("Sum", "2", "2", "N + 1"),
        ("Test", "false", "false", 'Name =?= "b" && Real > 0.5'),
        ("Broken", "error", "error", "error"),
        ("Absent", "undefined", "undefined", "undefined"),
        ("N*3.0", "3.0", "3.0", "N * 3.0"),
        ("TRUE", "true", "true", "true"),
        (r'"a\b"', r"a\b", r'"a\b"', r'"a\b"'),
    ],
)
def test_a_value_bare_quoted_and_unevaluated(status, column, bare, quoted, raw):
    printed = [status(AD, option, column) for option in ("-af", "-af:V", "-af:r")]
    assert printed == [f"{bare}\n", f"{quoted}\n", f"{raw}\n"]


@pytest.mark.parametrize(
    ("form", "column", "expected"),
    [
        ("<%03d>", "Sum", "<002>"),
        ("<%ld>", "Real", "<2>"),
        ("<%d>", "Flag", "<1>"),
        ("<%5.2f>", "N", "< 1.00>"),
        ("<%d>", "Name", ""),
        ("<%4d>", "Absent", "    "),
        ("<%s>", "Absent", ""),
        ("<%-3s>", "Name", "<a  >"),
        ("<%.3s>", "Text", "<say>"),
        ("<%s>", "Real", "<2.5>"),
        ("<%s>", "Sum", "<N + 1>"),
        ("<%s>", 'strcat(Name, "!")', "<a!>"),
        ("<%v>", "Sum", "<2>"),
        ("<%v>", "Absent", "<undefined>"),
        ("<%V>", "Name", '<"a">'),
        ("<%r>", "Sum", "<N + 1>"),
        ("%T", "90061", "  1+01:01:01"),
        ("%d%%", "N", "1%"),
        ("always", "Absent", "always"),
        (r"%d\t\\\q\n", "N", "1\t\\\\q\n"),
        (r"\101\x42", "N", "AB"),  # As in C. HTCondor miscounts these.
    ],
)
def test_format(status, form, column, expected):
    assert status(AD, "-format", form, column) == expected


def test_format_and_autoformat_share_a_row(status):
    assert status(TWO, "-format", "%d;", "N", "-af", "Name") == "1; a\n22; b c\n"


def test_long_is_sorted_and_keeps_the_chosen_attributes(status):
    chosen = status(AD, "-long", "-attributes", "text, SUM,Absent")
    assert chosen == 'Sum = N + 1\nText = "say \\"hé\\" \\b"\n\n'


def test_json_marks_expressions_and_separates_ads(status):
    assert status(TWO, "-json", "-attributes", "N") == '[\n{\n  "N": 1\n}\n,\n{\n  "N": 22\n}\n]\n'
    assert r'"Sum": "\/Expr(N + 1)\/"' in status(AD, "-long:json")
    [ad] = json.loads(status(AD, "-json", "-long"))
    assert (ad["Text"], ad["List"], ad["Flag"]) == ('say "hé" \\b', [1, "a"], True)
    assert [json.loads(line)["N"] for line in status(TWO, "-jsonl").splitlines()] == [1, 22]


@pytest.mark.parametrize("form", ["-long", "-json", "-long:new"])
def test_whole_ads_can_be_read_back(status, form):
    assert status(status(AD, form), "-long") == status(AD, "-long")


def test_xml_keeps_types_and_text(status):
    ad = '[S = "<a & \\1>"; L = {1, 2.5, true, x < 1}; A = [u = undefined]]'
    [found] = ElementTree.fromstring(status(ad, "-xml"))
    assert [part.get("n") for part in found.iter("a")] == ["A", "u", "L", "S"]
    assert [part.tag for part in found.find("a/l")] == ["i", "r", "b", "e"]
    assert (found.find("a/l/e").text, found.find("a/s").text) == ("x < 1", "<a & \ufffd>")


def test_no_ads_print_nothing_but_headings(status):
    for options in ((), ("-json",), ("-long",), ("-af", "N")):
        assert status(TWO, "-constraint", "false", *options) == ""
    assert status(TWO, "-constraint", "false", "-af:h", "A", "B") == "A B\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-af:z", "N"], "no letter z"),
        (["-af", "(("], "-af"),
        (["-constraint", "N ="], "-constraint"),
        (["-constraint", ""], "-constraint"),
        (["-format", "%d %d", "N"], "more than one value"),
        (["-limit", "some"], "whole number"),
        (["-wide:very"], "not a width"),
        (["-long:yaml"], "no format"),
        (["-schedd"], "not implemented"),
    ],
)
def test_mistakes_are_named(status, options, message):
    assert message in status(TWO, *options, fails=True)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text('ab "\\/Expr()é\n\t', max_size=12))
def test_any_string_survives_json(status, text):
    ad = json.dumps([{"Pair": [f"x{text}", "/Expr(a + 1)/"]}]).replace(
        "/Expr(a + 1)/", r"\/Expr(a + 1)\/"
    )
    assert json.loads(status(ad, "-json")) == json.loads(ad)
