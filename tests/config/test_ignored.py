"""Settings that Kuntur does not act on: refused, warned about, or told in one line."""

import pytest

from kuntur.config import Config, queue_rules, settings, validation
from kuntur.config.fleet import showing
from kuntur.config.protective import PROTECTIONS
from kuntur.errors import KunturError
from kuntur.net.validation import check_host

PROTECTIVE = [
    name
    for rows in PROTECTIONS.values()
    for row in rows
    for pattern in row.names.split()
    if not settings.find(name := pattern.replace("[0-9]", "1").replace("*", "X"))
]


@pytest.mark.parametrize("name", PROTECTIVE)
def test_a_protective_setting_is_refused_with_its_line(load, tmp_path, name):
    with pytest.raises(KunturError, match=f"{name} protects something") as caught:
        validation.check(load(f"\n{name} = ada@example.org"))
    assert caught.value.where == f"{tmp_path}/main.conf:2"


@pytest.mark.parametrize(
    "text",
    [
        "no_job_networking = True",
        "STARTER.NO_JOB_NETWORKING = true",
        "Yes = 1\nNO_JOB_NETWORKING = $(Yes)",
        "NO_JOB_NETWORKING = true\nSTARTD_ATTRS = NO_JOB_NETWORKING",
        "NO_JOB_NETWORKING = true\nSTART = $(NO_JOB_NETWORKING)",
        "COLLECTOR.DENY_ADVERTISE_STARTD = bad.example.org",
        "DENY_READ_SCHEDD = anonymous@*, mallory@*",
        "COLLECTOR.ALLOW_READ = ada@example.org/*",
        "STARTD_ARGS = -local-name lab\nlab.START = false",
        "DAEMON_LIST = MASTER S2\nS2 = $(STARTD)\nS2.NO_JOB_NETWORKING = true",
        "STARTD_ARGS = -local-name lab\nSTARTD.lab.START = false",
        "use SECURITY : FIPS",
        "STARTD_DETECT_GPUS =",
        "SCHEDD.SCHEDD_ENABLE_SSH_TO_JOB = false",
    ],
)
def test_no_spelling_of_a_protection_is_ignored(load, text):
    with pytest.raises(KunturError, match="protects something"):
        validation.check(load(text))


def test_one_refusal_names_them_all(load):
    with pytest.raises(KunturError, match=r"(?s)conf:1: MAX_NUM_CPUS.*NUM_CPUS = .*conf:2: FIPS"):
        validation.check(load("MAX_NUM_CPUS = 2\nFIPS = true"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("DENY_WRTIE", "DENY_WRITE"),
        ("SCHEDD.allow_writ", "ALLOW_WRITE"),
        ("DENYWRITE", "DENY_WRITE"),
        ("USER_JOB_WRAPER", "USER_JOB_WRAPPER"),
        ("MAX_JOBS_PER_OWNERS", "MAX_JOBS_PER_OWNER"),
        ("SUBMIT_REQUIREMENT_NAME", "SUBMIT_REQUIREMENT_NAMES"),
        ("MY_LAB_HOOK_PREPAIE_JOB", "MY_LAB_HOOK_PREPARE_JOB"),
        ("NO_JOB_NETWORKNG", "NO_JOB_NETWORKING"),
        ("STRAT", "START"),
    ],
)
def test_a_misspelled_protection_is_refused_unless_it_is_a_macro(load, tmp_path, typed, meant):
    with pytest.raises(KunturError, match=f"write {meant},") as caught:
        validation.check(load(f"\n{typed} = 1"))
    assert caught.value.where == f"{tmp_path}/main.conf:2"
    validation.check(load(f"{typed} = 1\nRANK = $({typed})"))


@pytest.mark.parametrize("name", ["STARTD", "SKILL", "DENY_WRITE2", "ALLOW_WRITERS", "NUM_CPU"])
def test_other_unused_names_are_not_refused(load, name):
    validation.check(load(f"{name} = 1"))


def test_a_listed_requirement_must_be_defined(load):
    with pytest.raises(KunturError, match=r"(?s)conf:1: .*lists Core,.*conf:2 defines \w+_Cores"):
        validation.check(load("SUBMIT_REQUIREMENT_NAMES = Core\nSUBMIT_REQUIREMENT_Cores = true"))


HARMLESS = """
    DAEMON_LIST = MASTER, STARTD
    MAX_STARTD_LOG = 10 Mb
    STARTD.MAX_DEFAULT_LOG = 1
    Domain = $(NotDefined).example.org
    SEC_DEFAULT_AUTHENTICATION = REQUIRED
    ALLOW_DAEMON = condor@$(Domain)
    COLLECTOR.ALLOW_ADVERTISE_STARTD = *.$(Domain)
    ALLOW_READ_SCHEDD = *.$(Domain), ada@*
    DENY_DAEMON = anonymous@*, unmapped@*
    NEGOTIATOR_INTERVAL = 20
    NO_JOB_NETWORKING = FALSE
    LIMIT_DIRECTORY_ACCESS =
    GRIDMANAGER_MAX_SUBMITTED_JOBS_PER_RESOURCE = 5000
    COUNT_HYPERTHREAD_CPUS = True
    use SECURITY : Strong
"""


def test_what_cannot_matter_takes_one_line(load):
    validation.check(found := load(HARMLESS))
    [line] = validation.warnings(found)
    assert "DAEMON_LIST, MAX_STARTD_LOG, STARTD.MAX_DEFAULT_LOG and 10 more" in line
    assert len(validation.warnings(found, each=True)) == 12  # Not the empty one.


def test_a_site_s_macro_may_look_like_a_setting(load):
    text = "DENY_USERS = 1\nCHECK_INTERVAL = 2\nSEC_TEAM = 3\n"
    found = load(text + "START = $(DENY_USERS) + $(CHECK_INTERVAL) > $(SEC_TEAM)")
    validation.check(found)
    assert validation.warnings(found) == []


@pytest.mark.parametrize(
    "text",
    [
        "FLOCK_TO = elsewhere",
        "QUEUE_ALL_USERS_TRUSTED = true",
        "TOOL.NO_JOB_NETWORKING = true",
        "nobody.START = false",
        "UPDATE_INTERVALL = 5",
        "POLING_INTERVAL = 5",
    ],
)
def test_the_rest_draws_a_warning_each(load, text):
    validation.check(found := load(text))
    [warning] = validation.warnings(found)
    assert f"{text.split()[0]} has no effect" in warning


@pytest.mark.parametrize(
    "text",
    [
        "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = SETT B 1",
        "use FEATURE : ScheddUserMapFile(groups, absent)",
    ],
)
def test_a_host_s_check_includes_the_manager_s_rules(load, text):
    with pytest.raises(KunturError, match=r"SETT|absent"):
        check_host(None, load(text))


@pytest.mark.parametrize(
    "name",
    [
        "START",
        "ALLOW_WRITE",
        "SCHEDD.ALLOW_WRITE",
        "START_LOCAL_UNIVERSE",
        "A_HOOK_PREPARE_JOB",
        "ENABLE_CHIRP",
    ],
)
def test_an_undefined_macro_does_not_open_the_pool(load, name):
    with pytest.raises(KunturError, match=r"protect nothing, since \$\(Staff\) is not defined"):
        validation.check(load(f"{name} = $(Staff)"))


SHARED = "Secret = 5\nMAX_JOBS_RUNNING = $(DETECTED_CPUS) * $(Secret)"
TRANSFORM = "JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = SET B $(Most)\n"


@pytest.mark.parametrize(
    ("own", "managers", "names"),
    [
        ("SCHEDD.MAX_JOBS_PER_OWNER = 5", "", "MAX_JOBS_PER_OWNER"),
        ("SCHEDD.MAX_JOBS_PER_OWNER = 5", "N = 5\nMAX_JOBS_PER_OWNER = $(N)", ""),
        ("use SECURITY : Recommended\nALLOW_READ = *.example.org\nALLOW_DAEMON = a@*", "", ""),
        ("SCHEDD_ENABLE_SSH_TO_JOB = false", "", "SCHEDD_ENABLE_SSH_TO_JOB"),
        ("IMMUTABLE_JOB_ATTRS = A", "IMMUTABLE_JOB_ATTRS = B, a", ""),
        ("IMMUTABLE_JOB_ATTRS = A B", "IMMUTABLE_JOB_ATTRS = B", "IMMUTABLE_JOB_ATTRS"),
        (SHARED, SHARED, ""),
        ("SUBMIT_REQUIREMENT_Unlisted = false", "", ""),
        (f"{TRANSFORM}Most = 1", f"{TRANSFORM}Most = 1", ""),
        (f"{TRANSFORM}Most = 1", f"{TRANSFORM}Most = 2", "JOB_TRANSFORM_A"),
    ],
)
def test_a_submit_host_s_rules_must_be_the_manager_s(load, own, managers, names):
    sent = Config.restore(**showing.snapshot(load(managers)))
    sent.table.define("DETECTED_CPUS", "999", "")
    found = queue_rules.differing(load(own), sent)
    assert [line.name for line in found] == names.split()


def test_a_second_daemon_and_lines_with_one_reason_draw_few_warnings(load):
    found = load(
        "DAEMON_LIST = MASTER S2\nS2 = $(SCHEDD)\nS2_ARGS = -local-name s2\nS2.SCHEDD_NAME = b\n"
        "Site = 1\nSTARTD_EXPRS = Site\nLab = 1\nSUBMIT_EXPRS = Lab\n"
        "\nFLOCK_TO = a\nCONDOR_VIEW_HOST = b\n"
        "STARTD_ATTRS = One Two\nALLOW_WRITE = * $(FLOCK_FROM)"
    )
    said = [warning.partition(": ")[2] for warning in validation.warnings(found)]
    assert [one.split()[0] for one in said] == [
        *("STARTD_ATTRS", "S2", "STARTD_EXPRS", "FLOCK_TO", "settings")
    ]
    assert ("Two" in said[0], "CONDOR_VIEW_HOST" in said[3]) == (True, True)
