"""`queue from table`: cells arrive as typed, and a spreadsheet's file is read as it was meant."""

import csv
import io
import random
import subprocess

import pytest

from kuntur.classad import Ad
from kuntur.macros import expand_match
from kuntur.submit.words import job_arguments, job_environment

PIECES = [*" \t\n'\"\\$(),;|#*`=&<{}é“a1", "$(n)", "$$(Name)", "$ENV(HOME)", "$(exit 3)", "''"]


def as_started(job):
    """The job once `$$(...)` has been filled in."""
    names = ("Args", "Arguments", "Environment", "Out", "Note")
    return Ad({name: expand_match(job.string(name), job, Ad()) for name in names})


def started(desk, lines, table, statement="queue from table t.csv"):
    desk.write("t.csv", table)
    return list(map(as_started, desk.jobs(f"{lines}\n{statement}")))


def words(desk, lines, table, *statement):
    return list(map(job_arguments, started(desk, lines, table, *statement)))


def random_table(seed, count):
    rng = random.Random(seed)
    cells = ["", *("".join(rng.choices(PIECES, k=rng.randint(1, 6))) for _ in range(count))]
    quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
    if quoting == csv.QUOTE_MINIMAL:  # Outer blanks count only in quotes.
        cells = [cell.strip(" \t") for cell in cells]
    writer = csv.writer(text := io.StringIO(), delimiter=",;\t"[seed % 3], quoting=quoting)
    writer.writerows([["The cell", "n"], *((cell, n) for n, cell in enumerate(cells))])
    return cells, text.getvalue()


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "lines",
    [
        "arguments = $(The_cell) x$(the cell)$(the_cell) $(n)\nenvironment = A=$(The_cell);B=$(n)",
        "arguments = '$(The_cell)' x$(The_cell)$(The_cell) \"$(n)\"\nenv = A='$(The_cell)';B=$(n)",
        'c = $(The_cell)\narguments = "$(c) \'x$(c)\'$(c) $(n)"\nenvironment = "A=$(c) B=$(n)"',
        "c = $STRING(The_cell)\nd = $(The_cell)\narguments = \"'$(d)' 'x$(d)$(d)' '$(n)'\"\n"
        "environment = \"A='$(d)' B='$INT(n)'\"",
    ],
)
def test_any_cell_arrives_unchanged(desk, seed, lines):
    cells, table = random_table(seed, 60)
    jobs = started(desk, f"{lines}\noutput = o$(The_cell).txt\nskip_filechecks = true", table)
    for n, (cell, job) in enumerate(zip(cells, jobs, strict=True)):
        assert job_arguments(job) == [cell, f"x{cell}{cell}", str(n)]
        assert job_environment(job) == {"A": cell, "B": str(n)}
        assert job.string("Out") == f"o{cell}.txt"


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "lines",
    [
        "shell = printf '<%s>' $(c) \"$(c)\" 'a $(c)'",
        "executable = /bin/sh\narguments = \"-ec 'printf ''<%s>'' $(c) \"\"$(c)\"\" ''a $(c)'''\"",
    ],
)
def test_any_cell_is_text_to_a_shell(desk, seed, lines):
    cells, table = random_table(seed, 25)
    for cell, given in zip(cells, words(desk, f"c = $(The_cell)\n{lines}", table), strict=True):
        printed = subprocess.check_output(["/bin/sh", *given], text=True)
        assert printed == f"<{cell}><{cell}><a {cell}>"


def test_functions_and_defaults_see_the_cell_and_keep_it_whole(desk):
    lines = (
        'more_fast = -a -b\narguments = "$Fn(file) $Fqa(file) $INT(n,%03d) $(flag:) $(flag:-x -y) '
        '$(more_$(kind)) $(flag) $CHOICE(0,$(file),x) $CHOICE(1,$(file),-c -d)"'
    )
    assert words(desk, lines, "file,n,flag,kind\nin/Bo's a.dat,1 + 2,,fast") == [
        ["Bo's a", "in/Bo's a.dat", "003", "-x", "-y", "-a", "-b", "", "in/Bo's a.dat", "-c", "-d"]
    ]


def test_a_cell_is_text_inside_a_string_of_an_expression(desk):
    desk.write("t.csv", 'name,n,+Own\n"a "" || ""b",2,7')
    job = desk.job('+Note = "$(name)"\n+N = $(n)\nqueue from table t.csv')
    assert (job["Note"], job["N"], job["Own"]) == ('a " || "b', 2, 7)


def test_a_column_sets_a_command_only_on_request(desk):
    table = "input,output,arguments\na.in,a.json,-x -y"
    [job] = started(desk, "arguments = $(input) $(output) $(arguments)", table)
    assert job_arguments(job) == ["a.in", "a.json", "-x -y"]
    assert (job["Out"], desk.warnings) == ("/dev/null", [])
    [job] = started(desk, "output = $(output)\noutput = $(output).log", table)
    assert (job["Out"], job_arguments(job)) == ("a.json.log", [])
    assert any("add the line `arguments = $(arguments)`" in text for text in desk.warnings)
    [job] = started(desk, "", table, "queue output, arguments from table t.csv")
    assert (job["Out"], job_arguments(job)) == ("a.json", ["-x", "-y"])


SHOW = "arguments = $(name) $(Time_s)"
ROWS = "a b,1\nc,2\nd\\,4\n"
JOBS = [["a b", "1"], ["c", "2"], ["d\\", "4"]]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    ("table", "named"),
    [
        (f"\ufeffName,Time (s)\r\n{ROWS},\n", ""),
        (f"sep=,\nName,Time (s),,\n\n{ROWS}", ""),
        ('"Name" , "Time (s)"\n"a b" , 1\n c ,"2"\nd\\,4,,', ""),
        (f"Runs of May\nName,Time (s)\n{ROWS}", "t.csv:1: the row 'Runs of May'"),
        (f"Name,\n,\nName,Time (s)\n{ROWS}", "t.csv:1: the row 'Name"),
        (f"Exported:,2026-05-01\nName,Time (s)\n{ROWS}", "t.csv:1: the row 'Exported:"),
        (f"Name,Time (s)\n,[s]\n{ROWS}", "t.csv:2: the row"),
        (f"Name,Time (s)\n---,---\n{ROWS}", "t.csv:2: the row '---"),
        (f"Name,Time (s)\n{ROWS}name,time (s)", "t.csv:5: the row 'name"),
        (f"Name,Time (s)\n{ROWS},\nTotal,7", "t.csv:6: the row 'Total"),
    ],
)
def test_a_table_is_read_however_it_was_saved(desk, separator, table, named):
    assert words(desk, SHOW, table.replace(",", separator)) == JOBS
    assert [text.startswith(named) for text in desk.warnings] == [True] * bool(named)


@pytest.mark.parametrize(
    "row",
    [
        "total,5",
        "Total RNA,5,",
        "Average,2.3,",
        "Source: a book",
        "# e,",
        "e,#N/A",
        'e,"1,5"',
        "e,=SUM(B2)",
    ],
)
def test_a_row_that_may_be_meant_makes_a_job_and_is_named(desk, row):
    table = f"Name,Time (s),Kind\na,1,x\nb,2,x\n{row}{',x' * (row == 'total,5')}"
    assert len(words(desk, f"{SHOW} $(kind)", table)) == 3
    assert desk.warnings and all(text.startswith("t.csv:4: the row") for text in desk.warnings)


def test_a_slice_decides_which_rows_count(desk):
    table = f"Name,Time (s)\n,s\n{ROWS}Total,7"
    assert words(desk, SHOW, table, "queue from table [1:-1] t.csv") == JOBS
    assert desk.warnings == []
    assert len(words(desk, SHOW, table, "queue from table [:] t.csv")) == 5


def test_separators_inside_cells_do_not_decide(desk):
    assert words(desk, "arguments = $(line)", "line\na; b\nc; d") == [["a; b"], ["c; d"]]
    assert words(desk, SHOW, "name;Time (s)\na,b,c;1\nd,e,f;2") == [["a,b,c", "1"], ["d,e,f", "2"]]
    assert words(desk, "arguments = $(column1) $(x)", ",x\n0,a\n1,b") == [["0", "a"], ["1", "b"]]
    headless = "queue name, time_s from table(csv) t.csv"
    assert words(desk, SHOW, ROWS.replace(",", ";"), headless) == JOBS


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("name,Time (s)\na,1,5", "t.csv:2: the row 'a,1,5' has more cells"),
        ('name,Time (s)\n"a,1\nb,2', "t.csv:2: cannot read the row"),
        ('name,Time (s)\n"a,1\n"b",2', "t.csv:2: cannot read the row"),
        ('name,Time (s)\na,1\n"big" cat,2', "t.csv:3: cannot read the row"),
        ("a,1\nb,2", "t.csv:1: the heading '1' is a number"),
        ("name time_s\na 1", "t.csv:1: the heading 'name time_s' is only one cell"),
        ("name,Time (s),time s\na,1,2", "named twice"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_its_line(desk, table, said):
    desk.write("t.csv", table)
    assert said in desk.refusal(f"{SHOW}\nqueue from table t.csv")


def test_a_fault_in_the_users_own_quotes_names_their_line(desk):
    refusal = desk.refusal('arguments = "\'$(x)"\nqueue from table (\nx\n1\n)')
    assert refusal.startswith("job.sub:2: a single quote is never closed in '$(...)")


def test_a_row_of_cells_that_are_named_like_built_in_macros_is_not_the_heading(desk):
    lines = "arguments = $(name)\noutput = $(Cluster).$(Process)"
    table = "name,kind\na,b\ncluster,process\nc,d\n"
    assert words(desk, lines, table) == [["a"], ["cluster"], ["c"]]
