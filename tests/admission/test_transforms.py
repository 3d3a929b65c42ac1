import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kuntur.errors import KunturError


def transform(lines):
    body = lines.replace("; ", "\n")
    return f"Secret = 7\nJOB_TRANSFORM_NAMES = T\nJOB_TRANSFORM_T @=end\n{body}\n@end"


JOB = {"N": "1", "Text": '"a b"', "Sum": "N + 1"}


@pytest.mark.parametrize(
    ("lines", "changes"),
    [
        ("SET A N + 1; set B = 4; EVALSET C A * 2", {"A": "N + 1", "B": "4", "C": "4"}),
        ("DEFAULT n 9; DEFAULT A 9", {"A": "9"}),
        ("COPY Sum A; RENAME n B; DELETE text", {"A": "N + 1", "B": "1", "N": None, "Text": None}),
        ("COPY Absent A; RENAME Absent N", {}),
        (r"RENAME /^t(.*)t$/ Old\1; DELETE /^su/", {"Oldex": '"a b"', "Text": None, "Sum": None}),
        ("v = 5; SET A $(v) + $(Secret)", {"A": "5 + 7"}),
        ("EVALMACRO m Sum * 2; SET A $(m)", {"A": "4"}),
        ('SET A "$(MY.Text)-$(MY.N)-$(MY.Absent:d)"', {"A": '"a b-1-d"'}),
        ("SET A $(MY.Absent); SET B $(MY.Sum)", {"B": "N + 1"}),
        ("if defined MY.N; SET A 1; else; SET A 2; endif", {"A": "1"}),
        ("SET A 1; REQUIREMENTS N == 2", {}),
        ('NAME mine; REQUIREMENTS Owner == "alice"; EVALSET A ClusterId; TRANSFORM', {"A": "7"}),
        ('SET Owner "bob"; SET ProcId 3', {}),
    ],
)
def test_statements(site, lines, changes):
    expected = {name: text for name, text in (JOB | changes).items() if text}
    assert site(transform(lines)).admit(**JOB) == [expected]


def test_transforms_apply_in_their_listed_order_and_may_be_ads(site):
    text = """
        JOB_TRANSFORM_NAMES = Second, First
        JOB_TRANSFORM_First = [ Requirements = N == 2; eval_set_A = N * 3; copy_N = "B"; \\
            set_C = N + 1; delete_Text = true ]
        JOB_TRANSFORM_Second = SET N 2
    """
    assert site(text).admit(N="1", Text='""') == [{"N": "2", "A": "6", "B": "2", "C": "N + 1"}]


def test_the_work_comes_in_a_step_for_each_job_unless_they_are_alike(site):
    pool = site(transform("EVALSET A N + 1"))
    assert pool.admit(1000, N="1")[-1]["A"] == "2"
    assert pool.steps == 1
    assert pool.admit(1000, {"N": ["", ""]})[-1]["A"] == "1000"
    assert pool.steps == 1000


def test_each_job_gets_a_draw_of_its_own(site):
    jobs = site(transform("SET A $RANDOM_INTEGER(0,1)")).admit(100)
    assert {job["A"] for job in jobs} == {"0", "1"}


@pytest.mark.parametrize("text", ['"$(Secret)"', r'"a\" + Secret + \"b"', r'"a\\"', r'"a\nb"'])
@pytest.mark.parametrize("lines", ['SET A "$(MY.Text)"', 'EVALMACRO m Text; SET A "$(m)"'])
def test_a_job_s_text_stays_text(site, lines, text):
    assert site(transform(lines)).admit(Text=text)[0]["A"] == text


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("SETT A 1", "did you mean SET?"),
        ("SET A", "something is missing"),
        ("SET A (1", "in 'SET A (1'"),
        ("SET a-b 1", "cannot be the name"),
        ("DELETE /(/", "regular expression"),
        ("if true; SET A 1", "no endif"),
        ("REQUIREMENTS $(MY.N) > 1", "only the attribute's name"),
        ("[ sett_A = 1 ]", "has no prefix"),
    ],
)
def test_a_faulty_transform_is_refused_before_any_job(site, lines, message):
    with pytest.raises(KunturError, match=r"site\.conf:3: JOB_TRANSFORM_T") as caught:
        site(transform(lines))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("SET A $(MY.Text)", "in 'SET A $(MY.Text)'"),
        ("error : no $(MY.Text)", "no a b"),
        ("include : other", "cannot include"),
    ],
)
def test_a_job_that_a_transform_fails_on_is_refused(site, lines, message):
    with pytest.raises(KunturError) as caught:
        site(transform(lines)).admit(**JOB)
    assert message in caught.value.cause


def test_accounting_groups_come_from_a_map(site, tmp_path):
    (tmp_path / "groups").write_text("* bob chemistry\r\n* /^a(l)/ physics,\\1aw\r\n")
    pool = site("use FEATURE : AssignAccountingGroup(groups)")
    assert pool.admit()[0]["AccountingGroup"] == '"physics.alice"'
    assert pool.admit(AcctGroup='"law"')[0]["AccountingGroup"] == '"law.alice"'
    with pytest.raises(KunturError, match="alice is not in the accounting group chemistry"):
        pool.admit(AcctGroup='"chemistry"')


STATEMENTS = [
    *("EVALSET A B + 1", "EVALSET B A ?: C", "DEFAULT A 5", "RENAME A C", "DELETE B", "COPY C A"),
    *("REQUIREMENTS A =!= 1", "EVALSET D A > 1 ? B : C", "SET B $(MY.A:0)", r"COPY /^(A|B)/ X\1"),
]
cells = st.sampled_from([None, "1", "2"])


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(STATEMENTS), min_size=1, max_size=4),
    st.lists(st.tuples(cells, cells), min_size=1, max_size=8),
    st.booleans(),
)
def test_jobs_come_out_together_as_they_would_alone(site, statements, rows, numbered):
    pool = site(transform("; ".join(statements)))
    columns = {"A": [row[0] for row in rows], "B": [row[1] for row in rows]}
    together = pool.admit(len(rows), {"C": ["1", ""]} if numbered else {}, columns)
    for proc, (a, b) in enumerate(rows):
        texts = {"A": a, "B": b, "C": numbered and f"1{proc}"}
        assert [together[proc]] == pool.admit(**{n: text for n, text in texts.items() if text})
