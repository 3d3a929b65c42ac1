"""The head's files, their place beside a machine's own, and what the head may not set."""

import pytest

from kuntur import config
from kuntur.config import Config, settings, validation
from kuntur.config.fleet import files, merging, showing
from kuntur.errors import KunturError


@pytest.fixture
def own(tmp_path):
    def load(text=""):
        (tmp_path / "kuntur.conf").write_text(text)
        return config.load({"KUNTUR_CONFIG": str(tmp_path / "kuntur.conf")})

    (tmp_path / "workers.d").mkdir()
    return load


@pytest.mark.parametrize(
    "saved",
    [
        b"MACHINES = gpu*, node7\n",
        b"MACHINES = gpu[0-4]; node7\n",
        b"\xef\xbb\xbfmachines=GPU*  Node7 # the new ones\r\n",
        b'# MACHINES = *\n\n  Machines = "gpu*", \\\n   node7',
    ],
)
def test_a_file_names_its_machines_however_it_was_saved(own, tmp_path, saved):
    for name in ("a.conf", "a.conf~"):
        (tmp_path / "workers.d" / name).write_bytes(saved)
    assert files.paths(own()) == [str(tmp_path / "workers.d/a.conf")]
    texts = files.read(own())
    names = ["gpu1", "NODE7.example.org", "node70", "biggpu"]
    assert [n for n in names if files.matches(files.patterns(texts["a.conf"]), n)] == names[:2]
    assert validation.warnings(merging.merged(own(), texts))[1:] == []


@pytest.mark.parametrize("text", ["START = true", "MACHINES = a\nMACHINES = b", "MACHINES = $(A)"])
def test_a_file_whose_machines_are_unclear_is_refused(own, tmp_path, text):
    (tmp_path / "workers.d/node7.conf").write_text(text)
    with pytest.raises(KunturError, match=r"(?s)node7\.conf: .*fix:"):
        files.read(own())


@pytest.mark.parametrize("name", ["node[01-16]", "node[1-12]", "node[1,2]", "node[10-9]"])
def test_a_range_of_slurms_kind_is_not_taken_for_one_character(name):
    with pytest.raises(KunturError, match="a single character"):
        files.patterns(f"MACHINES = head, {name}")


def test_a_file_of_comments_is_for_nobody_and_a_huge_one_is_refused(own, tmp_path):
    (tmp_path / "workers.d/a").write_text("# MACHINES = *\n# START = false\n")
    assert files.patterns(files.read(own())["a"]) == []
    with pytest.raises(KunturError, match="correct the regular expression"):
        files.read(own("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP = ("))
    (tmp_path / "workers.d/b").write_text("#" * files.MAX_BYTES)
    with pytest.raises(KunturError, match="larger than 4 MiB"):
        files.read(own())


def test_later_files_come_after_earlier_ones_and_the_machines_own_last(own):
    texts = {
        "a": "RANK = 1\nSTART = false\nSLOT1_START = false\nRoom = 1\nSTARTD_ATTRS = Room",
        "b": "RANK = $(RANK) + 2\nif $(BIG)\nSTARTD.NUM_CPUS = 3\nendif",
    }
    both = merging.merged(own("START = true\nBIG = true\nDesk = 2\nSTARTD_ATTRS = Desk"), texts)
    names = ("RANK", "START", "SLOT1_START", "NUM_CPUS", "STARTD_ATTRS")
    assert list(map(both.text, names)) == ["1 + 2", "true", None, "3", "Desk Room"]
    assert both.where("RANK") == "the head's workers.d/b:1"
    assert sum("is overridden by" in warning for warning in validation.warnings(both)) == 2


@pytest.mark.parametrize(
    "line",
    [
        "include command : touch {mark}",
        "include ifexist command : touch {mark}",
        "include : touch {mark} |",
        "include command into {mark} : true",
        "include : {own}",
        "LOCAL_CONFIG_FILE = touch {mark} |",
        "use FEATURE : StartdCronPeriodic(a, 1s, /bin/true)",
        "MACHINE_RESOURCE_INVENTORY_GPUs = touch {mark}",
        "STARTD.HIBERNATE_COMMAND = touch {mark}",
        "PROGRAMS = /tmp",
        *(
            f"{name} = x"
            for name in ("NETWORK_HOSTNAME", "UID_DOMAIN", "UNAME_NODE", "CONFIG_ROOT")
        ),
        *(f"{name} = 1" for name in ("RUN_OTHERS_JOBS", "EXECUTE", "DOCKER", "SLOT1_Machine")),
        'Home = "$ENV(HOME)"',
    ],
)
def test_the_head_runs_no_program_and_changes_no_identity(own, tmp_path, line):
    mine = own("BIN = $(PROGRAMS:/usr)/bin\nJAVA = $(BIN)/java")
    text = line.format(mark=tmp_path / "mark", own=tmp_path / "kuntur.conf")
    with pytest.raises(KunturError, match=r"^the head's workers\.d/a.*the head"):
        merging.merged(mine, {"a": text})
    assert not (tmp_path / "mark").exists()


def test_a_setting_of_the_manager_is_sent_to_the_main_file(own):
    assert merging.merged(own(), {"a": "use POLICY : Always_Run_Jobs"}).where("START")
    with pytest.raises(KunturError, match="head's main file"):
        merging.merged(own(), {"a": "SYSTEM_PERIODIC_HOLD = true"})


def test_all_that_the_head_may_set_are_settings():
    assert {name.lower() for name in merging.ALLOWED + merging.JOB_PROGRAMS} <= {
        *settings.by_name()
    }


def test_a_machine_that_joined_without_root_is_not_put_to_sleep(own):
    texts = {"a": 'use POLICY : Desktop\nHIBERNATE = "S3"'}
    assert merging.merged(own(), texts).text("HIBERNATE") == '"S3"'
    awake = merging.merged(own(), texts, is_users=True)
    assert not awake.text("HIBERNATE") and "KeyboardIdle" in awake.text("START")


@pytest.mark.parametrize("name", ["USER_JOB_WRAPPER", "SITE_HOOK_PREPARE_JOB"])
def test_the_head_names_the_programs_of_jobs_except_on_a_users_machine(own, name):
    texts = {"a": f"{name} = /opt/check\nSTARTER.ENABLE_CHIRP = false\nMOUNT_UNDER_SCRATCH = /tmp"}
    assert merging.merged(own(), texts).text(name) == "/opt/check"
    with pytest.raises(KunturError, match=f"{name} cannot be set"):
        merging.merged(own(), texts, is_users=True)
    with pytest.raises(KunturError, match=f"because {name} uses it"):
        merging.merged(own(f"{name} = $(BIN:/opt)/check"), {"a": "BIN = /tmp"}, is_users=True)


def test_a_broken_link_is_not_passed_over(own, tmp_path):
    (tmp_path / "workers.d/a").symlink_to("gone")
    with pytest.raises(KunturError, match=r"cannot read .*workers\.d/a"):
        files.read(own())


def test_secrets_are_hidden_from_other_hosts(own):
    mine = own(
        "DB_PASSWORD = hunter2\nMY_API_KEY = hunter2\nUSES = $(DB_PASSWORD)\n"
        "PROXY = http://me:hunter2@proxy:3128\nSTARTD_CRON_A_ARGS = --token hunter2 -v\n"
        "STARTER_JOB_ENVIRONMENT = \"A=1 HF_TOKEN=hunter2 AWS_SECRET_ACCESS_KEY='hunter2 x'\"\n"
        "USER_TOKEN_LIFETIME = 60\nSTART = KeyboardIdle==0 && Key==1\n"
    )
    shown = showing.snapshot(mine)
    assert "hunter2" not in str(shown)
    there = Config.restore(**shown)
    assert there.text("PROXY") == "http://me:<hidden>@proxy:3128"
    for name in ("USER_TOKEN_LIFETIME", "START"):
        assert there.text(name) == mine.text(name)
    assert "DETECTED_CPUS" in there.table
