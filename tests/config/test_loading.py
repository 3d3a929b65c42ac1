import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kuntur import config
from kuntur.config import Config, validation
from kuntur.config.settings import general, queue, site
from kuntur.config.templates import TEMPLATES
from kuntur.errors import KunturError


def test_sources_are_read_in_order(load, tmp_path):
    files = {
        "config.d/20-b": "X = $(X) b",
        "config.d/10-a": "X = $(X) a",
        "config.d/10-a~": "X = backup",
        "config.d/.hidden": "X = hidden",
        "mes réglages": "X = $(X) local",
    }
    found = load("X = main\nLOCAL_CONFIG_FILE = mes réglages", files, _condor_x="$(X) variable")
    assert found.text("X") == "main a b local variable"
    names = ["main.conf", "config.d/10-a", "config.d/20-b", "mes réglages"]
    assert found.files == [str(tmp_path / name) for name in names]


def test_a_local_source_may_be_a_command_or_be_optional(load):
    assert load("LOCAL_CONFIG_FILE = echo X = 1 |").text("X") == "1"
    assert (
        load("LOCAL_CONFIG_FILE = absent\nREQUIRE_LOCAL_CONFIG_FILE = no\nX = 2").text("X") == "2"
    )


def test_a_users_file_does_not_replace_a_shared_hosts_that_is_gone(tmp_path):
    (tmp_path / "kuntur").mkdir()
    (tmp_path / "kuntur/kuntur.conf").write_text("MINE = 1")
    environment = {"KUNTUR_HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    assert "MINE" in config.load(environment).table
    (tmp_path / "kuntur.conf").symlink_to("gone")
    assert "MINE" not in config.load(environment).table


def test_the_main_file_is_needed_only_if_it_is_named(tmp_path):
    assert config.load({"XDG_CONFIG_HOME": str(tmp_path)}).files == []
    assert config.load({"CONDOR_CONFIG": "ONLY_ENV", "_CONDOR_X": "1"}).text("X") == "1"
    with pytest.raises(KunturError, match="unset KUNTUR_CONFIG"):
        config.load({"KUNTUR_CONFIG": str(tmp_path / "absent")})


CLEAN = "Base = 2\nMAX_JOBS_PER_SUBMISSION = $(Base) * \\\n  50\nSCHEDD_NAME @=end\nqué\n@end\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.replace(" ", "\t"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("2\n", "2\n\n \n[heading]\n"),
        CLEAN.lower(),
        CLEAN.rstrip(),
        CLEAN.replace(" = ", " : "),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(load, saved):
    found = load(saved.encode())
    assert (found[site.MAX_JOBS_PER_SUBMISSION], found[queue.SCHEDD_NAME]) == (100, "qué")
    assert validation.warnings(found) == []


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("A = 1\nB = é".encode("latin-1"), 2, "not UTF-8"),
        ("A = 1".encode("utf-16"), 1, "not UTF-8"),
        ("\nNUM_CPUS 4", 2, "cannot read 'NUM_CPUS 4'"),
        ("\nLOCAL_CONFIG_FILE = absent", 2, "does not exist"),
        ("include command : false", 1, "'false' failed"),
        ("use POLICY : Always_Run_Job", 1, "did you mean Always_Run_Jobs?"),
        ("use ROLL : Personal", 1, "no category ROLL"),
        ("\nmax_jobs_per_submission = lots", 2, "'lots' is not a number"),
        ("REQUIRE_LOCAL_CONFIG_FILE = perhaps", 1, "neither true nor false"),
        ("SYSTEM_PERIODIC_HOLD = (a", 1, "SYSTEM_PERIODIC_HOLD"),
        ("NUM_CPUS = 4 \u2013 1", 1, "retype the \u2013 (U+2013)"),
        ("LICENSES_LIMIT = many", 1, "not a number"),
        ("STARTD_ATTRS = Room\nRoom = Lab 2", 2, "Room"),
        ("START = " + "(" * 100_000 + "1" + ")" * 100_000, 1, "nest"),
        ("NUM_CPUS = " + "(" * 100_000 + "1" + ")" * 100_000, 1, "nest"),
        ("SCHEDD_NAME = $(A)\nA = $(SCHEDD_NAME)", 2, "never finishes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_names_its_line(load, tmp_path, text, line, cause):
    with pytest.raises(KunturError) as caught:
        validation.check(load(text))
    assert caught.value.where == f"{tmp_path}/main.conf:{line}"
    assert cause in str(caught.value)


def test_every_default_is_of_its_kind():
    validation.check(Config())
    assert Config()[general.HOSTNAME] == Config()[general.FULL_HOSTNAME].partition(".")[0]


def test_an_empty_number_has_its_default(load):
    assert load("MAX_JOBS_PER_SUBMISSION =")[site.MAX_JOBS_PER_SUBMISSION] == 2_000_000


def test_a_prefix_counts_if_that_daemon_reads_the_setting(load):
    found = load("SCHEDD.SCHEDD_NAME = a\nSCHEDD_NAME = b\nSTARTD.MAX_JOBS_PER_SUBMISSION = 1")
    assert (found[queue.SCHEDD_NAME], found[site.MAX_JOBS_PER_SUBMISSION]) == ("a", 2_000_000)
    assert "write it as MAX_JOBS_PER_SUBMISSION" in validation.warnings(found)[0]


def test_trailing_comments_can_be_kept(load):
    assert load("X = a # b").text("X") == "a"
    assert load("X = a # b\nTRAILING_COMMENTS = false").text("X") == "a # b"


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("NUM_CPU = 2", "did you mean NUM_CPUS?"),
        ("NUM_CPUS = 1$(DETECTED_CPU)", "did you mean DETECTED_CPUS?"),
        ("NEGOTIATOR_INTERVAL = 5", "cannot matter"),
        ("JOB_TRANSFORM_A = SET B 1", "JOB_TRANSFORM_NAMES does not list it"),
        ("JOB_TRANSFORM_NAMES = A", "JOB_TRANSFORM_A is not defined"),
        ("use FEATURE : Ganglia", "has no effect"),
    ],
)
def test_what_has_no_effect_is_warned_about(load, tmp_path, text, warning):
    [found] = validation.warnings(load(text))
    assert found.startswith(f"{tmp_path}/main.conf:1: ")
    assert warning in found


def test_a_site_s_own_macros_draw_no_warning(load):
    text = """
        Lab = true
        Spare = 1
        Room = "B2"
        if $(Lab)
            NUM_CPUS = 4 - $(Spare)
        endif
        STARTD_ATTRS = Room
        use ROLE : Personal
    """
    assert validation.warnings(load(text)) == []


@pytest.mark.parametrize(
    "use",
    [f"{kind} : {name}" for kind, names in TEMPLATES.items() for name in names if name != "FIPS"],
)
def test_every_template_gives_sound_settings(load, use):
    arguments = "(A, B, C)" if "UserMap" in use or "Assign" in use else ""
    arguments = "(Late, 1, too late)" if use.lower().endswith("_if") else arguments
    arguments = "(health, 5, 5)" if "StartdCron" in use else arguments
    arguments = "(STARTD_CRON, health, 5, 5)" if "CronHook" in use else arguments
    validation.check(load(f"Late = true\nuse {use}{arguments}"))


def test_another_process_gets_the_same_configuration(load):
    first = load("A = 1\nA = $(A) $(B)\nB = 2")
    second = Config.restore(**first.snapshot())
    assert (second.text("A"), second.where("A")) == ("1 2", first.where("A"))


NAMES = ["NUM_CPUS", "START", "A", "A_LIMIT", "STARTD_ATTRS", "LOCAL_CONFIG_DIR", "STARTD.A"]
NAMES += ["LOCAL_CONFIG_DIR_EXCLUDE_REGEXP", "TRAILING_COMMENTS", "EXTENDED_SUBMIT_COMMANDS"]
VALUES = [*'()[]"*-.,=1 A#', "$(A)", "$INT(A)", "1e999", "true", "9" * 20, " # "]
lines = st.tuples(
    st.sampled_from(NAMES),
    st.sampled_from([" = ", " = ", " += ", ":", " "]),
    st.lists(st.sampled_from(VALUES), max_size=4).map("".join),
)


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(lines.map("".join), max_size=4).map("\n".join) | st.binary(max_size=20))
def test_any_file_gives_settings_or_a_located_error(load, tmp_path, text):
    try:
        found = load(text, {"config.d/empty": "", "1/empty": ""}, _CONDOR_LOCAL_CONFIG_DIR="1")
        validation.check(found)
        assert all(warning.startswith(str(tmp_path)) for warning in validation.warnings(found))
    except KunturError as error:
        assert error.where.startswith(f"{tmp_path}/main.conf:")
