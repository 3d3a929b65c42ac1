import pytest


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\tx\t=\ta  b \t", "a  b"),
        ("X==1", "=1"),
        ("X = a \\\n   b\\  \nc", "a bc"),
        ("X = a \\\n# left out \\\n b", "a b"),
        ("X = a \\\n\nY = b", "a"),
        ("X = 1\n# no continuation \\\nX = 2", "2"),
        ("X @=end\n  a\n\n# c\n  b \\\n c\n@END\n  @end", "a\nb c\n@END"),
        ("X += 1\nX += 2\nX +,= 3\nX +&&= 4", "1 2,3 && 4"),
        ("N = X\n$(N) = 2", "2"),
        ("if = 1\nuse = 2\ninclude = 3\nX = $(if)$(use)$(include)", "123"),
        ("X = a   # why", "a"),
        ('X = "a # b" c#d #e', '"a # b" c#d #e'),
        ('X = "\u201cquoted\u201d" it\u2019s', '"\u201cquoted\u201d" it\u2019s'),
    ],
)
def test_lines(read, text, expected):
    assert read(text)["X"] == expected


def test_dropped_comments_get_one_note(read):
    [note] = read("A = 1\nB = 2 # two\nC = 3 # three").reader.warnings
    assert note.startswith("f:2: dropped the comments")


def test_a_command_line_needs_two_spaces_before_a_comment(read):
    assert read("arguments = a # b  # c", submit=True)["arguments"] == "a # b"


def test_a_plus_names_an_attribute_in_submit_files_only(read, refusal):
    assert read("+Tag = 1\nX = $(My.Tag)", submit=True)["X"] == "1"
    assert "cannot be a name" in refusal("+Tag = 1").cause


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("True", True),
        ("no", False),
        ("0", False),
        ("0.5", True),
        ("$(Absent)", False),
        ("! $(Absent)", True),
        ("defined N", True),
        ("defined Empty", False),
        ("!defined Absent", True),
        ("defined $(Absent)", False),
        ("defined $(N)", True),
        ("defined use ROLE:Known", True),
        ("defined use ROLE:Unknown", False),
        ("version >= 8.1.6", True),
        ("version == 25.7", True),
        ("version > 25.7.2", False),
        ("$(N) > 3 && $(N) < 5", True),
    ],
)
def test_conditions(read, condition, holds):
    text = f"N = 4\nEmpty =\nif {condition}\nX = yes\nelse\nX = no\nendif"
    assert read(text, templates={"known": ""})["X"] == ("yes" if holds else "no")


def test_only_the_first_true_branch_is_obeyed(read):
    text = """
        if false
            error : no
            not a setting
            if nonsense
            endif
            A @=end
                endif
            @end
        ELIF true
            X = 1
        elif nonsense
            X = 2
        else
            X = 3
        endif
    """
    reading = read(text)
    assert (reading["X"], reading["A"], reading.statements) == ("1", None, [])


def test_includes_are_read_in_place(read):
    files = {"a b.inc": "X = file\nqueue", "make 2 |": "X = $(X) command"}
    text = """Name = a b
        include : $(Name).inc
        include ifexist : absent
        include : make 2 |
        include command : make 2
        include output : make 2
        warning : X is $(X)"""
    reading = read(text, files)
    assert reading.statements == [("queue", "a b.inc:2")]
    assert reading.reader.warnings == ["f:7: X is file command command command"]


def test_a_command_s_output_can_be_kept(read):
    files, text = {"make |": "X = 1"}, "include command into kept : make"
    assert read(text, files)["X"] == "1"
    files["make |"] = "X = 2"
    assert read(text, files)["X"] == "1"


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("T(a, f(b, c),d)", "a|f(b, c)|3|1|f(b, c),d"),
        ("t", "|none|0|0|"),
        ("T(a), T(b)", "b|none|1|0|"),
    ],
)
def test_templates_take_arguments(read, use, expected):
    templates = {"t": "X = $(1)|$(2:none)|$(0#)|$(3?)|$(2+)"}
    assert read(f"use template : {use}", templates=templates)["X"] == expected


@pytest.mark.parametrize(
    ("text", "where", "cause"),
    [
        ("\nif true\nX = 1", "f:2", "no endif"),
        ("endif", "f:1", "no if before it"),
        ("if true\nelse\nelif true\nendif", "f:3", "comes after else"),
        ("if true\nelse if true\nendif", "f:2", "else takes no condition"),
        ("if maybe\nendif", "f:1", "neither true nor false"),
        ("\nX @=end\na", "f:2", "never ends"),
        ("a-b = \\\n1", "f:1", "cannot be a name"),
        ("N = 3\nerror : N is $(N)", "f:2", "N is 3"),
        ("include : absent", "f:1", "does not exist"),
        ("include ifexits : absent", "f:1", "no option 'ifexits'"),
        ("include : faulty", "faulty:2", "no if before it"),
        ("use template : Absent", "f:1", "no template template:Absent"),
        ("\nX = \u201ca\u201d", "f:2", "curly quote"),
        ("X\u00a0= 1", "f:1", "no-break space"),
        ("X @=end\n\u200ba\n@end", "f:2", "invisible character"),
    ],
)
def test_a_mistake_names_its_line(refusal, text, where, cause):
    error = refusal(text, {"faulty": "\nelse"})
    assert (error.where, cause in error.cause) == (where, True), error
