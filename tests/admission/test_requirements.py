import pytest

from kuntur.classad import parse_ad
from kuntur.errors import KunturError

RULES = """
    SUBMIT_REQUIREMENT_NAMES = Small Named Tidy
    SUBMIT_REQUIREMENT_Small = Total <= 100
    SUBMIT_REQUIREMENT_Small_REASON = strcat(TARGET.Total, " is too much for ", MY.Name)
    SUBMIT_REQUIREMENT_Named = isString(Project)
    SUBMIT_REQUIREMENT_Tidy = Mess =!= true
    SUBMIT_REQUIREMENT_Tidy_REASON = "tidy up"
    SUBMIT_REQUIREMENT_Tidy_IS_WARNING = true
    JOB_TRANSFORM_NAMES = T
    JOB_TRANSFORM_T = DEFAULT Project "none"
    EXTENDED_SUBMIT_COMMANDS = Banned = error
    IMMUTABLE_JOB_ATTRS = Fixed
    SCHEDD_NAME = lab
    MAX_JOBS_PER_SUBMISSION = 1000
"""


def test_requirements_are_checked_after_transforms_and_warn_once(site):
    pool = site(RULES)
    assert len(pool.admit(101, {"Total": ["", ""]}, Mess="true")) == 101
    assert pool.warnings == ["tidy up"]


@pytest.mark.parametrize(
    ("jobs", "cause"),
    [
        ({"Total": "101"}, "101 is too much for lab"),
        ({}, "Submit requirement Small not met"),
        ({"count": 102, "numbered": {"Total": ["", ""]}}, "101 is too much"),
        ({"count": 2, "columns": {"Total": ["1", "200"]}}, "200 is too much"),
        ({"Total": "1", "Project": "3"}, "Submit requirement Named not met"),
        ({"Total": "1", "banned": "1"}, "forbids Banned"),
        ({"Total": "1", "count": 1001}, "1,001 jobs are more than the 1,000"),
        ({"Total": "1", "Owner": '"bob"'}, "for another user"),
        ({"Total": "1", "JobStatus": "2"}, "idle or held"),
        ({"Total": "1", "TOTAL": "200"}, "TOTAL twice"),
        ({"Total": "1 +"}, "the value of Total"),
        ({"Total": "1", "a b": "1"}, "cannot be the name"),
        ({"count": 2, "columns": {"Total": ["1"]}}, "malformed"),
    ],
)
def test_one_faulty_job_refuses_the_submission(site, jobs, cause):
    with pytest.raises(KunturError, match=cause):
        site(RULES).admit(**jobs)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"total": "101"}, "101 is too much"),
        ({"Part": "51"}, "102 is too much"),
        ({"Project": "undefined"}, "Named not met"),
        ({"Banned": "1"}, "forbids Banned"),
        *(({name: "1"}, "immutable") for name in ("FIXED", "Owner", "ProcId", "JobStatus")),
    ],
)
def test_an_edit_cannot_break_a_rule(site, edit, cause):
    job = parse_ad('Part = 1\nTotal = 2 * Part\nProject = "p"')
    rules = site(RULES).rules
    rules.check_edit(job, {"Part": "50", "Mess": "true"})
    with pytest.raises(KunturError, match=cause):
        rules.check_edit(job, edit)


def test_a_job_from_before_a_rule_can_be_edited_or_mended(site):
    job, rules = parse_ad("Total = 500"), site(RULES).rules
    rules.check_edit(job, {"Note": "1"})
    rules.check_edit(job, {"Total": "5"})
    with pytest.raises(KunturError, match="too much"):
        rules.check_edit(job, {"Total": "400"})
