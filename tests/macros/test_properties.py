import re

from hypothesis import given, settings
from hypothesis import strategies as st

from kuntur.classad import Ad
from kuntur.errors import KunturError
from kuntur.macros import expand_match

FUNCTIONS = "ENV INT REAL STRING EVAL CHOICE SUBSTR RANDOM_CHOICE RANDOM_INTEGER BASENAME Fpdnxq"
PIECES = [
    *"$$(())[],,::= \t\"'\\#!+-@|%.?é²\u00a0\u201c",
    *("$(", "$$(", "A", "B", "Item", "0", "1", "-1", "1e999", "9" * 30, "%d", "%s", "%c", "%5.2f"),
    *("true", "defined ", "version > ", "@end", "$(A)", "$(B)", "$(1)"),
]
STARTS = ("", "A = ", "B = ", "A += ", "B @=", "if ", "elif ", "else", "endif", "queue ", "error :")
STARTS += ("include :", "include command into ", "use t : T", "warning : ", "+A = ")
soup = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=6).map("".join)
calls = st.recursive(
    soup,
    lambda inner: st.builds(
        lambda name, parts: f"${name}({','.join(parts)})",
        st.sampled_from(["", *FUNCTIONS.split()]),
        st.lists(st.sampled_from(PIECES[-20:]) | inner, min_size=1, max_size=3),
    ),
    max_leaves=4,
)
files = st.lists(st.tuples(st.sampled_from(STARTS), calls).map("".join), max_size=5).map("\n".join)


@settings(max_examples=400)
@given(files, st.booleans())
def test_any_file_gives_macros_or_a_located_error(read, text, submit):
    try:
        reading = read(text, submit=submit, templates={"t": "B = $(1:x) $(2+)"})
        assert all(isinstance(reading[one.name], str) for one in reading.table)
    except KunturError as error:
        assert 1 <= int(re.match(r"f:(\d+)", error.where)[1]) <= text.count("\n") + 1


@settings(max_examples=400)
@given(calls, soup, soup)
def test_any_value_expands_for_a_job_or_gives_a_located_error(read, text, other, item):
    table = read("B = 1").table
    try:
        table.define("A", other, "f:1")
        assert isinstance(table.compile(text, "f:2", ["item"]).expand({"item": item}), str)
    except KunturError as error:
        assert error.where in ("f:1", "f:2")


@given(soup, soup)
def test_any_text_expands_at_match_time_or_says_why_not(before, inside):
    try:
        assert isinstance(expand_match(f"{before}$$({inside})", Ad(), Ad({"A": 1})), str)
    except KunturError as error:
        assert error.fix


USES = [
    "$(Item)",
    "$(Item:d)",
    "$(A)",
    "$Fn(Item)",
    "$SUBSTR(A,1)",
    "$(No:$(Item))",
    "$(B$(N))",
    "-",
]


@given(st.lists(st.sampled_from(USES), max_size=40), st.text("ab/. ", max_size=6), st.booleans())
def test_a_job_s_variable_acts_as_a_macro_would(read, uses, item, nested):
    text, item = "".join(uses), item + "$(B1)" * nested
    table = read("A = <$(Item)>\nB1 = one\nN = 1").table
    for_job = table.compile(text, "", ["item"]).expand({"item": item})
    table.define("Item", item, "")
    assert for_job == table.expand(text, "")


@given(st.text() | calls)
def test_text_with_its_dollars_escaped_expands_to_itself(read, text):
    assert read("A = 1").table.expand(text.replace("$", "$(DOLLAR)"), "") == text
