import pytest

from kuntur.macros import MacroTable
from kuntur.submit import files

SHOW = "arguments = $(x)/$(y)\n"


@pytest.fixture(autouse=True)
def data(desk):
    for name in ("b.dat", "a.dat", ".hidden.dat", "run1/in.txt", "run2/in.txt"):
        desk.write(name)
    desk.write("list.txt", "a 1\nb,2 and more\n\nc\t3\n")
    desk.write("table.csv", "x,Y\nbig cat , 1\n,\ndog,2\n")
    desk.write("quoted.csv", '"x","y",\n"a, b","1",\n')
    desk.write("tabs.tsv", "x\ty\n\ta b\n1,2\t\n")
    desk.write("semicolons.csv", "x;y\n1,5;a\n;\n")
    desk.write("make.sh", '#!/bin/sh\necho "$1 1"; echo "$2 2"\n')


@pytest.mark.parametrize(
    ("statement", "made"),
    [
        ("queue", ["/"]),
        ("QUEUE 1 + 1", ["/", "/"]),
        ("n = 3\nqueue $(n) - 1", ["/", "/"]),
        ("queue x in a,b c", ["a/", "b/", "c/"]),
        ("queue 2 x in(a, b)", ["a/", "a/", "b/", "b/"]),
        ("queue x in (a\n# no item\n b,\n)", ["a/", "b/"]),
        ("queue x in [1::2] (a b c d)", ["b/", "d/"]),
        ("queue x in [-1] a b c", ["c/"]),
        ("queue x, y from list.txt", ["a/1", "b/2 and more", "c/3"]),
        ("queue x from list.txt", ["a 1/", "b,2 and more/", "c 3/"]),
        ("queue x y from [:1] list.txt", ["a/1"]),
        ("queue x, y from (\n a 1\n b\n)", ["a/1", "b/"]),
        ("z = 7\nqueue x, y from (\n$(z) $(Process)\n$(y) 2\n)", ["7/0", "2/2"]),
        ("queue x, y from ./make.sh p q |", ["p/1", "q/2"]),
        ("queue x from *.dat", ["a.dat/", "b.dat/"]),
        ("queue from table table.csv", ["big cat/1", "dog/2"]),
        ("queue y from TABLE [1:] table.csv", ["dog/2"]),
        ("queue x, y from table(csv) table.csv", ["x/Y", "big cat/1", "dog/2"]),
        ("queue from table(sep=;) semicolons.csv", ["1,5/a"]),
        ("queue from table semicolons.csv", ["1,5/a"]),
        ("queue from table quoted.csv", ["a, b/1"]),
        ("queue from table(sep=tab) tabs.tsv", ["/a b", "1,2/"]),
        ("queue from table (\ny,x\n1,2\n)", ["2/1"]),
        ("queue x matching *.dat a.*", ["a.dat/", "b.dat/"]),
        ("queue x matching dirs *", ["run1//", "run2//"]),
        ("queue x matching files [1:] run*/* run1", ["run2/in.txt/"]),
    ],
)
def test_each_form_makes_its_jobs(desk, statement, made):
    assert desk.arguments(SHOW + statement) == made


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("queue lots", "'lots' after queue is not a number"),
        ("queue -1", "not a number of jobs"),
        ("queue x in", "no items follow"),
        ("queue x in (a\nb", "never closed"),
        ("queue x in [::-1] (a b)", "not a slice"),
        ("queue x, X in (a)", "named twice"),
        ("queue x from nothing.txt", "nothing.txt does not exist"),
        ("queue x from false |", "false failed with status 1"),
        ("queue x from ls | sort |", "no pipes"),
        ("queue z from table table.csv", "no column z"),
        ("queue from table(wide) table.csv", "no option 'wide'"),
        ("queue 1000000000", "more than the 2,000,000"),
        ("queue 4000000 x in (a b c)", "12,000,000 jobs"),
        ("qeue 2\nqueue", "did you mean queue?"),
    ],
)
def test_a_faulty_statement_is_refused_at_its_line(desk, statement, said):
    refusal = desk.refusal(statement)
    assert refusal.startswith("job.sub:2: ")
    assert said in refusal


def test_a_program_that_never_ends_its_list_is_stopped(desk, monkeypatch):
    monkeypatch.setattr(files, "MAX_OUTPUT_BYTES", 2 << 20)
    assert "prints more than 2 MiB" in desk.refusal("queue x from yes |")


@pytest.mark.parametrize("statement", ["queue 0", "queue x in ()", "queue x matching *.none"])
def test_no_items_make_no_jobs_and_a_warning(desk, statement):
    assert desk.clusters(statement) == []
    assert desk.warnings == ["job.sub:2: this queue statement makes no jobs"]


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("x y\n1 2", "looks like a heading"),
        ("1;2", "too few values"),
        ('x"a b" 1', "quotes"),
        ("# a note", "no comments"),
        ("sep=,\n1,2", "spreadsheet"),
        ("a; 1\nb; 2", "semicolons"),
        ("a,1,p\nb,2,q", "more values than"),
        ("a,1\nTotal,1", "like a total"),
        ("file,n\na,1\nb,2\nc,3", "like a heading"),
        ("a,1,", "ends with a comma"),
        ("a,1\nbig cat,2", "split at a blank"),
    ],
)
def test_a_list_that_is_likely_misread_draws_a_warning(desk, rows, said):
    desk.write("list.txt", rows)
    desk.clusters("description = $(x) $(y)\nqueue x, y from list.txt")
    assert [said in warning for warning in desk.warnings] == [True]


def test_a_variable_that_the_shell_lacks_draws_a_warning(desk):
    desk.clusters("arguments = $ENV(PATH) $ENV(NO_SUCH:x) $ENV(NO_SUCH)")
    assert desk.warnings == [
        "job.sub:2: NO_SUCH is not set, so $ENV(NO_SUCH) is the word UNDEFINED"
    ]


def test_commas_in_the_last_value_draw_no_warning(desk):
    assert desk.arguments(SHOW + "queue x, y from (\n1 -k a,b\n2 -q\n)") == ["1/-k a,b", "2/-q"]
    assert desk.warnings == []


def test_rows_keep_their_numbers_through_a_slice(desk):
    lines = "arguments = $(Item) $(Row) $(Step) $(JobId)\nqueue 2 in [1:] (a b)\nqueue"
    assert desk.arguments(lines) == ["b 1 0 1.0", "b 1 1 1.1", "0 0 1.2"]


def test_a_new_executable_starts_a_new_cluster(desk):
    lines = "queue 2\nexecutable = make.sh\nqueue"
    numbers = [(job["ClusterId"], job["ProcId"]) for job in desk.texts(lines)]
    assert numbers == [("1", "0"), ("1", "1"), ("2", "0")]
    assert "second cluster" in desk.refusal(lines, single_cluster=True)


def test_jobs_that_differ_by_their_number_take_no_room_each(desk):
    (cluster,) = desk.clusters("arguments = $(Process)\noutput = o.$(JobId)\nqueue 2000000")
    assert cluster["blocks"][0]["count"] == 2_000_000
    assert len(repr(cluster)) < 3000


def test_many_bare_statements_repeat_only_what_differs(desk):
    lines = "".join(f"arguments = {n // 2}\nqueue\n" for n in range(50))
    ((block,),) = [cluster["blocks"] for cluster in desk.clusters(lines)]
    assert list(block["columns"]) == ["Args"]
    assert desk.arguments(lines) == [str(n // 2) for n in range(50)]


def test_a_clusters_limits_hold_for_all_its_jobs(desk):
    jobs = desk.texts("max_idle = 1\nqueue\nmax_idle = 5\nqueue\nmax_materialize = 9\nqueue 2")
    limits = {(job["JobMaterializeMaxIdle"], job["JobMaterializeLimit"]) for job in jobs}
    assert limits == {("5", "9")}
    assert "differs from job to job" in desk.refusal("queue max_idle in (1 2)")


def test_a_limit_of_nothing_is_no_limit(desk):
    assert desk.job("max_materialize = 0").integer("JobMaterializeLimit") > 10_000_000


def test_macros_are_not_gone_through_at_each_queue_statement(desk, monkeypatch):
    passes, go_through = [], MacroTable.__iter__
    monkeypatch.setattr(MacroTable, "__iter__", lambda self: passes.append(1) or go_through(self))

    def count_passes(statements):
        passes.clear()
        lines = "".join(f"m{n} = {n}\narguments = $(m{n})\nqueue\n" for n in range(statements))
        assert desk.arguments(lines) == [str(n) for n in range(statements)]
        return len(passes)

    assert count_passes(50) <= count_passes(2)
