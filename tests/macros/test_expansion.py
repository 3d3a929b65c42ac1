import pytest

from kuntur.classad import parse_ad
from kuntur.errors import KunturError
from kuntur.macros import expand_match

MACROS = """
Empty =
One = 1
Pi = 3.7
Sum = $(One) + 2
Name = One
Word = abcdef
List = a, b ,,d
Path = /a/b/c.tar.gz
Hidden = d/.rc
Quoted = "a b/c.d"
Windows = a\\b\\c.d
Joined = strcat("a", "b")
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$(one)$(ONE)|$(Absent)|$(Sum)", "11||1 + 2"),
        ("$(Absent:d) $(Empty:d) $(One:d) $(Absent:$(Absent:a(b)c:d))", "d d 1 a(b)c:d"),
        ("$($(Name)) $(O$(Absent:n)e)", "1 1"),
        (
            "$(DOLLAR)(One) $One $( One ) $(date +%s) $(One",
            "$(One) $One $( One ) $(date +%s) $(One",
        ),
        ("$$(One) $$($(Name)) $$([$(One) + 1])", "$$(One) $$(One) $$([1 + 1])"),
        ("$env(SHOWN) $Foo(One)", "$env(SHOWN) $Foo(One)"),
        ("$ENV(SHOWN) $ENV(NOT_SHOWN) $ENV(NOT_SHOWN:d)", "$(One) UNDEFINED d"),
        ("$INT(Pi) $INT(Sum) $INT(7/2) $INT(true) $INT(-007) $INT(1e3)", "3 3 3 1 -7 1000"),
        ("$INT(Pi,%03d) $INT(Pi,n%-3dx) $INT(-3,%x) $INT(65,%c)", "003 n3  x fffffffd A"),
        ("$INT(-3,%lx) $INT(5000000000,%d)", "fffffffffffffffd 5000000000"),
        ("$REAL(One) $REAL(One,%g) $REAL(Pi,%.2f) $REAL(5.) $REAL(1e20)", "1 1.0 3.70 5 1E+20"),
        ("$STRING(Joined) $STRING(Sum) $STRING(Word,%.2s)", "ab 1 + 2 ab"),
        (
            "$EVAL(Sum) $EVAL(Joined) $EVAL(1 > 2) $EVAL(1.5 * 2)",
            "3 ab false 3.000000000000000E+00",
        ),
        ("$CHOICE(One,List)|$CHOICE(2,List)|$CHOICE(Sum,p,q,r, s )", "b||s"),
        (
            "$SUBSTR(Word,2) $SUBSTR(Word,-2) $SUBSTR(Word,1,-1) $SUBSTR(Word,-9,2)",
            "cdef ef bcde ab",
        ),
        ("$RANDOM_INTEGER(4,5,9) $RANDOM_CHOICE(z)", "4 z"),
        ("$Fp(Path) $Fpb(Path) $Fd(Path) $Fdd(Path) $Fdb(Path)", "/a/b/ /a/b b/ a/b/ b"),
        ("$Fn(Path) $Fx(Path) $Fxb(Path) $Fdnx(Path)", "c.tar .gz gz b/c.tar.gz"),
        ("$Fn(Hidden)|$Fx(Hidden)|$Fn(x/y.z)", ".rc||y"),
        ("$F(Quoted) $Fqn(Quoted) $Fqa(Quoted)", "a b/c.d \"c\" 'a b/c.d'"),
        ("$Fu(Windows) $Fw(Hidden) $Ff(Hidden)", "a/b/c.d d\\.rc /d/.rc"),
        ("$BASENAME(Path) $BASENAME(Path,.tar.gz) $DIRNAME(Path)", "c.tar.gz c /a/b/"),
    ],
)
def test_expansion(read, monkeypatch, text, expected):
    monkeypatch.setenv("SHOWN", "$(One)")
    monkeypatch.chdir("/")
    assert read(f"{MACROS}X = {text}")["X"] == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("$INT(Word)", "'abcdef' is not a number"),
        ("$INT(One,%s)", "is not a valid format"),
        ("$REAL(One,%d)", "is not a valid format"),
        ("$INT(One,%99999d)", "is not a valid format"),
        ("$CHOICE(4,List)", "no item 4 in a list of 4"),
        ("$CHOICE(0,Absent)", "no macro Absent"),
        ("$SUBSTR(Word)", "place to start"),
        ("$RANDOM_INTEGER(5,1)", "MIN may not exceed MAX"),
        ("$RANDOM_CHOICE()", "nothing to choose"),
    ],
)
def test_a_faulty_call_is_named_with_its_line(refusal, text, cause):
    error = refusal(f"X = $(Y)\nY = {text}{MACROS}")
    assert cause in error.cause
    assert text in error.cause
    assert (error.where, bool(error.fix)) == ("f:2", True)


def test_a_macro_sees_the_last_value_of_others_and_its_own_earlier_one(read):
    assert read("X = a\nX = $(X) $(Y) $(x)\nY = 1\nY = 2")["X"] == "a 2 a"
    assert read("X = $(X:first) second")["X"] == "first second"
    assert read("X = dir/name.txt\nX = $Fn(X)")["X"] == "name"


def test_each_job_gets_a_draw_of_its_own(read):
    table = read("Seed = $RANDOM_INTEGER(0,10,5)\nRoll = random(3)").table
    seeds, rolls = table.compile("$(Seed)", ""), table.compile("$INT(Roll)", "")
    assert {seeds.expand({}) for _ in range(200)} == {"0", "5", "10"}
    assert {rolls.expand({}) for _ in range(200)} == {"0", "1", "2"}


def test_a_template_is_filled_in_for_each_job(read):
    table = read("Next = $(Process) + 1\nTag = t").table
    template = table.compile("$INT(Next,%02d) $(Item:none)", "", ["process", "item"])
    assert template.variables == {"process", "item"}
    assert template.expand({"process": "4", "item": "$(Tag)x"}) == "05 tx"
    assert template.expand({"process": "9", "item": ""}) == "10 none"


JOB, SLOT = parse_ad('Cpus = 1\nTag = "j"'), parse_ad('Cpus = 4\nOpSys = "LINUX"')


def test_match_time_macros_read_the_slot_first():
    text = "$$(OpSys) $$(cpus) $$(Tag) $$(No:a(b)) $$([TARGET.Cpus * 2 + MY.Cpus]) $$(DOLLARDOLLAR)"
    assert expand_match(text, JOB, SLOT) == "LINUX 4 j a(b) 9 $$"


@pytest.mark.parametrize("text", ["$$(Absent)", "$$([Absent + 1])"])
def test_a_match_time_macro_with_no_value_is_named(text):
    with pytest.raises(KunturError, match=r"cannot expand.*Absent"):
        expand_match(text, JOB, SLOT)
