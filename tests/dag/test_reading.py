"""DAG files, read into a graph or refused."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.dag import keywords
from kuntur.dag.graph import Dot, StatusFile, Var, descendants
from kuntur.errors import KunturError


def edges(dag):
    return {
        (parent.name, child.name)
        for parent in dag.nodes.values()
        for link in parent.below
        for child in link.children
    }


def test_what_pycondor_and_htcondor2_write(parse):
    dag = parse(
        "Parent split:0 Child work:0 __JOIN__:0\n"
        "JOB split:0 split.sub DIR a NOOP\nJob work:0 work.sub done\nJOB __JOIN__:0 x NOOP\n"
        "CATEGORY work:0 heavy\nCATEGORY heavy 3\n"
        "SCRIPT DEFER 4 30 PRE work:0 check.sh $JOB x\nRetry work:0 2 UNLESS-EXIT 7"
    )
    split, work, _ = dag.nodes.values()
    assert edges(dag) == {("split:0", "work:0"), ("split:0", "__JOIN__:0")}
    assert (split.directory, split.noop, work.done) == ("a", True, True)
    assert (work.retries, work.unless_exit, work.category) == (2, 7, "heavy")
    assert dag.max_jobs == {"heavy": 3}
    assert work.script("PRE")[::2] == (("check.sh", "$JOB", "x"), (4, 30))


def test_vars_keep_their_text(parse):
    line = r'VARS a  x = "say \"hi\" # not a comment" +Site="\"c:\\d\\\"" empty=""  # a comment'
    dag = parse(f'JOB a a.sub\n{line}\nVARS a APPEND X="2" \\\n  y="a\\b"')
    assert dag.nodes["a"].vars == (
        Var("X", "2", True),
        Var("MY.Site", '"c:\\d\\"', None),
        Var("empty", "", None),
        Var("y", "a\\b", True),
    )
    assert parse(f"JOB a a.sub\n{line}").nodes["a"].vars[0].text == 'say "hi" # not a comment'


def test_the_last_line_wins_and_all_nodes_spares_final_and_splices(parse):
    dag = parse(
        "RETRY a 9\nRETRY all_nodes 3\nRETRY b 1\nJOB a x\nJOB b x\nFINAL z x\nSPLICE s inner",
        {"inner": "JOB c x"},
    )
    assert {n.name: n.retries for n in dag.nodes.values()} == {"a": 3, "b": 1, "z": 0, "s+c": 0}


def test_inline_and_shared_descriptions(parse):
    dag = parse(
        "JOB a {\n executable = a\n\n} DIR here\nJOB b shared\nJOB c @=end\n}\n@end\n"
        'SUBMIT-DESCRIPTION shared {\nexecutable = b\n}\nJOB d "my file.sub"'
    )
    a, b, c, d = dag.nodes.values()
    assert (a.source.text, a.directory) == (" executable = a\n", "here")
    assert (b.source.text, c.source.text, d.source) == ("executable = b", "}", "my file.sub")


def test_splices_join_at_their_first_and_last_nodes(parse):
    fork = "JOB a x\nJOB b x DIR deeper\nJOB c x\nPARENT a CHILD b c\n"
    limits = "CATEGORY b own\nCATEGORY c +all\nMAXJOBS own 5\nMAXJOBS +all 1"
    dag = parse(
        "MAXJOBS +all 2\nMAXJOBS t+own 7\nSPLICE s fork DIR sub\nSPLICE t fork\nINCLUDE links",
        {"sub/fork": fork + limits, "fork": fork + limits, "links": "PARENT s CHILD t"},
    )
    assert {edge for edge in edges(dag) if edge[1] == "t+a"} == {("s+b", "t+a"), ("s+c", "t+a")}
    assert [dag.nodes[name].directory for name in ("s+a", "s+b")] == ["sub", "sub/deeper"]
    assert dag.max_jobs == {"s+own": 5, "t+own": 7, "+all": 2}


def test_several_files_are_independent_parts(parse):
    dag = parse("", {"p/a": "JOB n x", "q/b": "JOB n x"}, ["p/a", "q/b"], use_dag_dir=True)
    assert [(node.name, node.directory) for node in dag.nodes.values()] == [
        ("0.n", "p"),
        ("1.n", "q"),
    ]


def test_lines_about_the_whole_dag(parse):
    dag = parse(
        "JOB a x\nNODE_STATUS_FILE s 5 always-update\nDOT d UPDATE DONT-OVERWRITE INCLUDE h\n"
        'SET_JOB_ATTR Team = "red"\nENV GET A, B\nENV SET |C=1;2|D=\nSAVE_POINT_FILE a'
    )
    assert (dag.status_file, dag.dot) == (StatusFile("s", 5, True), Dot("d", True, False, "h"))
    assert (dag.attributes, dag.get_environment) == ({"Team": '"red"'}, ["A", "B"])
    assert dag.set_environment == {"C": "1;2", "D": ""}
    assert dag.warnings[0].startswith("flow.dag:7: SAVE_POINT_FILE has no effect")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("PARENT a CHILD B", "3: there is no node 'B'\n  fix: did you mean b?"),
        ("PARENT a CHILD a", "3: these nodes wait for each other in a cycle: a -> a"),
        ("PARENT a CHILD b\nPARENT b CHILD a", "a -> b -> a\n  fix: drop one of the links at flow"),
        ("PARENT a b", "3: this line lacks a parent, the word CHILD or a child"),
        ("JOB a y", "3: the name 'a' is taken, at flow.dag:1"),
        ("JOB child y", "'child' cannot be a name"),
        ("JOB c", "this line lacks a file\n  fix: write JOB NAME FILE"),
        ("JOB c y NOP", "'NOP' does not belong on this line"),
        ("JOB c {\nexecutable = x", "3: this description never ends"),
        ("SUBDAG c y", "lacks EXTERNAL"),
        ("PARNET a CHILD b", "did you mean PARENT?"),
        ("executable = x", "it is for condor_submit"),
        ("VARS a x=1", "'x=1' is not name=\"value\""),
        ("VARS a x=\u201c1\u201d", "a curly quote"),
        ("RETRY a many", "'many', which is not a whole number"),
        ("RETRY a -1", "must be at least 0"),
        ("ABORT-DAG-ON a 1 RETURN 256", "must be at most 255"),
        ("MAXJOBS big 0", "must be at least 1"),
        ("FINAL z x\nPARENT a CHILD z", "4: PARENT is not for the FINAL node z"),
        ("FINAL y x\nFINAL z x", "one FINAL node at most"),
        ("INCLUDE flow.dag", "without end: flow.dag -> flow.dag"),
        ("INCLUDE gone", "3: the DAG file gone does not exist"),
        ("SPLICE s inner\nRETRY s 1", "s is a splice"),
        ("CONFIG x\nCONFIG y", "has the CONFIG file x already"),
        ("SERVICE s x", "SERVICE is not implemented"),
        ("REJECT", "marked as not to be run"),
    ],
)
def test_faults_are_named_with_their_line(parse, lines, message):
    with pytest.raises(KunturError) as caught:
        parse(f"JOB a x\nJOB b x\n{lines}", {"inner": "JOB c x"})
    assert message in str(caught.value)


def test_splices_that_double_at_every_level_are_refused(parse, monkeypatch):
    monkeypatch.setattr("kuntur.dag.reading.MAX_FILES", 1000)
    files = {f"f{n}": f"SPLICE a f{n + 1}\nSPLICE b f{n + 1}" for n in range(30)}
    with pytest.raises(KunturError, match="1,000 files"):
        parse("SPLICE a f0", files | {"f30": "JOB a x"})


GROUPS = st.lists(st.integers(0, 7).map(str), min_size=1, max_size=2)


@given(st.lists(st.tuples(GROUPS, GROUPS), max_size=6))
def test_a_dag_is_refused_just_if_it_has_a_cycle(parse, links):
    pairs = {(parent, child) for above, below in links for parent in above for child in below}
    reach = set(pairs)
    for _ in range(3):
        reach |= {(a, d) for a, b in reach for c, d in reach if b == c}
    lines = [f"PARENT {' '.join(above)} CHILD {' '.join(below)}" for above, below in links]
    try:
        dag = parse("\n".join([*lines, *(f"JOB {n} x" for n in range(8))]))
    except KunturError as error:
        cycle = error.cause.partition(": ")[2].split(" -> ")
        assert cycle[0] == cycle[-1] and set(zip(cycle, cycle[1:], strict=False)) <= pairs  # noqa: RUF007
    else:
        assert not any(a == b for a, b in reach)
        below = {node.name for node in descendants([dag.nodes["0"]])}
        assert below == {"0", *(b for a, b in reach if a == "0")}


WORDS = [*keywords.USAGE, "CHILD", "a", "b", "1", "{", "}", '"', '""', 'x="', "PRE", "DIR", "SET"]


@given(st.lists(st.lists(st.sampled_from(WORDS), max_size=5).map(" ".join), max_size=4))
def test_any_words_give_a_dag_or_an_error_with_a_place(parse, lines):
    try:
        assert "a" in parse("\n".join(["JOB a x", *lines])).nodes
    except KunturError as error:
        assert error.where.startswith("flow.dag:")
