"""Expressions and ads as text: printing, reading, and the messages for mistakes."""

import json
import subprocess
import sys

import pytest

from kuntur.classad import (
    ERROR,
    UNDEFINED,
    Ad,
    ClassAdSyntaxError,
    RegexError,
    compile_regex,
    format_value,
    from_old,
    load,
    parse,
    parse_ad,
    quote,
    read_ads,
    to_json,
    to_old,
    unparse,
)
from kuntur.errors import KunturError


@pytest.mark.parametrize(
    ("typed", "printed"),
    [
        ("(a>=1)&&((b))", "(a >= 1) && ((b))"),
        ("a IS Undefined||!b", "a =?= undefined ||  !b"),
        ("f(1, {2.50, 1e20}, [x=-1;])", "f(1,{ 2.5,1E+20 },[ x = -1 ])"),
        ("a?b:c?:d // why", "a ? b : c ?: d"),
        ("'true'.'a b'[0]", "'true'.'a b'[0]"),
    ],
)
def test_printing_keeps_parentheses_and_evens_out_spaces(typed, printed):
    assert parse(typed).text == printed


def test_in_the_old_syntax_a_backslash_escapes_only_a_quote():
    old = r'"C:\new \"x\" \"'
    assert load(from_old(old)) == 'C:\\new "x" \\'
    assert to_old(from_old(old)) == old


def test_whatever_is_quoted_loads_again():
    assert load(quote("a\0b\udcff\n\x01")) == "a\ufffdb\ufffd\n\x01"


@pytest.mark.parametrize(
    ("text", "cause", "fix"),
    [
        ('OpSys = "LINUX"', "'=' at character 7", "=="),
        ("Owner == \u201cana\u201d", "U+201C", "curly quotes"),
        ("Cpus >\u00a02", "no-break space", "plain space"),
        ('Owner == "ana', 'unclosed " starts at character 10', 'closing "'),
        ("a && (b || f(c)", "unclosed ( starts at character 6", "closing )"),
        ("{1, 2", "unclosed {", "closing }"),
        ("(a))", "')' at character 4", "remove this )"),
        ("Memory > 4GB", "'4GB'", "no units"),
        ("Memory > 4 GB", "'GB'", "no units"),
        ("a and b", "'and'", "&&"),
        ("a => 2", "character 3", ">="),
        ("a <> 2", "'>'", "!="),
        ("007", "'007'", "leading zero"),
        ("/data/in", "'/'", "double quotes"),
        ("99999999999999999999", "64 bits", "quotes"),
        ("a &&", "ends too soon", "a value"),
        ("  ", "empty", "a value"),
    ],
)
def test_a_mistake_gets_its_place_and_a_fix(text, cause, fix):
    with pytest.raises(ClassAdSyntaxError) as caught:
        parse(text, old=True)
    assert cause in caught.value.cause
    assert fix in caught.value.fix


def test_an_ad_ignores_case_and_keeps_spelling_and_order():
    ad = Ad.from_texts({"Cpus": "2", "Twice": "cpus*2", "Gone": "1", "Broken": "1 +"})
    ad["CPUS"] = 3
    del ad["gone"]
    assert ad.texts() == {"CPUS": "3", "Twice": "cpus*2", "Broken": "1 +"}
    assert (ad.integer("TWICE"), ad.string("Twice", "-"), ad.boolean("Gone", True)) == (
        6,
        "-",
        True,
    )
    ad["Uses"] = parse("Broken")
    assert ad.value("Uses") is ERROR
    assert ad.value("Broken") is ERROR


FILES = {
    "old": '# two ads\nA = 1\nB = A + 1\n\n\nS = "é"\n',
    "history": 'A = 1\nB = A + 1\n*** ProcId = 0\nS = "é"\n*** ProcId = 1\n',
    "new": '[\n A = 1;\n B = A + 1\n]\n[S = "é"]\n',
    "listed": '{\n[A = 1; B = A + 1]\n,\n[S = "é"]\n}\n',
    "json": '[\n{"A": 1, "B": "\\/Expr(A + 1)\\/"}\n,\n{"S": "é"}\n]\n',
    "json lines": '{"A": 1, "B": "/Expr(A + 1)/"}\n{"S": "\\u00e9"}\n',
}
SAVED_AS = {
    "clean": str,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "marked": lambda text: "\ufeff" + text,
    "padded": lambda text: "\n" + text.replace("\n", " \t\n  "),
    "unended": str.rstrip,
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("syntax", FILES)
def test_a_file_of_ads_reads_the_same_in_any_form(syntax, saved):
    ads = read_ads(SAVED_AS[saved](FILES[syntax]), "pool.ads")
    assert [ad.texts() for ad in ads] == [{"A": "1", "B": "A + 1"}, {"S": '"é"'}]


@pytest.mark.parametrize(
    "text",
    [
        "A = 1\n\nB = (2\n",
        "A = 1\n\nB 2\n",
        "[A = 1]\n\n[B = 2 3]",
        '[{"A": 1},\n\n{"B" 2}]',
        '{"A": 1}\n\n{"B": "/Expr(2 +)/"}',
        '{"A": 1}\n\n7',
    ],
)
def test_a_mistake_in_a_file_names_its_line(text):
    with pytest.raises(ClassAdSyntaxError) as caught:
        list(read_ads(text, "pool.ads"))
    assert caught.value.where == "pool.ads:3"


def test_json_has_plain_data_where_it_can():
    ad = parse_ad('[L = {1, x}; N = [u = undefined]; E = error; S = "/Expr(1)/"]')
    data = {
        "L": [1, "/Expr(x)/"],
        "N": {"u": None},
        "E": "/Expr(error)/",
        "S": '/Expr("/Expr(1)/")/',
    }
    assert to_json(ad) == data
    assert unparse(parse_ad(json.dumps(data))) == unparse(ad)


@pytest.mark.parametrize(
    ("layout", "value", "printed"),
    [
        ("run%03d.dat", 7.9, "run007.dat"),
        ("%6.2f%%", 2, "  2.00%"),
        ("%llx", -1, "f" * 16),
        ("%-3s|", "a", "a  |"),
        ("%v %V", "a", 'a "a"'),
        ("%v", UNDEFINED, "undefined"),
        ("%d", "a", ""),
    ],
)
def test_printf_formats(layout, value, printed):
    assert format_value(layout, value) == printed


@pytest.mark.parametrize("layout", ["%n", "%999999999d"])
def test_a_bad_format_is_refused(layout):
    with pytest.raises(KunturError, match=layout):
        format_value(layout, 1)


def test_a_regex_serves_other_packages_too():
    assert compile_regex("(É)?GPU(.+)", "i").search("a gpu-ñ").groups() == (None, "-ñ")
    with pytest.raises(RegexError, match="parenthesis"):
        compile_regex("(")


def test_importing_the_package_loads_nothing_heavy():
    script = "import sys; old = {*sys.modules}; import kuntur.classad; print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "kuntur.classad" in loaded
    assert not {"pcre2", "json", "random", "dataclasses", "datetime"}.intersection(loaded)
