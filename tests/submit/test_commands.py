"""What commands put into a job. The expected values are HTCondor's, unless a test says not."""

import pytest

from kuntur.classad import Ad
from kuntur.submit.table import COMMANDS
from kuntur.submit.variables import job_variables
from kuntur.submit.words import job_arguments


def machine(**changes):
    usual = {
        "Arch": "X86_64",
        "OpSys": "LINUX",
        "Cpus": 4,
        "Memory": 4096,
        "Disk": 1 << 20,
        "HasFileTransfer": True,
        "FileSystemDomain": "elsewhere",
    }
    return Ad(usual | changes)


@pytest.fixture(autouse=True)
def platform(desk):
    desk.configure("ARCH = X86_64\nOPSYS = LINUX")


@pytest.mark.parametrize(
    ("lines", "attribute", "value"),
    [
        ("request_memory = 1.5 GB", "RequestMemory", 1536),
        ("request_memory = 1025K", "RequestMemory", 2),
        ("RequestMemory = 2 * RequestCpus\nrequest_cpus = 3", "RequestMemory", 6),
        ("request_disk = .5M", "RequestDisk", 512),
        ("request_Licenses = 2", "RequestLicenses", 2),
        ("request_gpus = 1\ngpus_minimum_runtime = 12.1", "GPUsMinRuntime", 12010),
        ("concurrency_limits = B:2, a", "ConcurrencyLimits", "a,b:2"),
        ("should_transfer_files = Never", "ShouldTransferFiles", "NO"),
        ("when_to_transfer_output = ALWAYS", "ShouldTransferFiles", "YES"),
        ('transfer_output_files = ""', "TransferOutput", ""),
        ("transfer_output_files = a b , c,", "TransferOutput", "a b,c"),
        ("output_destination = tok+HTTPS://h/d", "WantTransferPluginMethods", "https"),
        ("container_image = docker://debian", "WantDockerImage", True),
        ("universe = docker\ndocker_image = debian", "JobUniverse", 5),
        ("hold = $(Process) == 0", "JobStatus", 5),
        ("prio = -5", "JobPrio", -5),
        ("kill_sig = 9", "KillSig", "SIGKILL"),
        ("allowed_job_duration = 1.5", "AllowedJobDuration", 1.5),
        ("cron_minute = */5", "DeferralPrepTime", 300),
        ("notification = ERROR", "JobNotification", 3),
        ("accounting_group = physics", "AccountingGroup", "physics.ana"),
        ("nice_user = true", "AcctGroup", "nice-user"),
        ('batch_name = "a b"', "JobBatchName", "a b"),
        ("use_oauth_services = a, b\na_oauth_permissions_RO = r", "OAuthServicesNeeded", "a*RO,b"),
        ("priority = 1\n+JobPrio = 2", "JobPrio", 2),
        ('MY.Name = "x"\ndescription = $F(MY.Name)', "JobDescription", "x"),
    ],
)
def test_a_command_sets_its_attribute(desk, lines, attribute, value):
    assert desk.job(lines).value(attribute) == value


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("arguments = a  'b c' \\\"d\\\"", ["a", "'b", "c'", '"d"']),
        ("arguments = \"a 'b c' '' 'it''s' \"\"d\"\"\"", ["a", "b c", "", "it's", '"d"']),
        ("arguments = a # b", ["a", "#", "b"]),
        ("arguments = a  # b", ["a"]),
        ("shell = echo 'a' > $HOME/b", ["-c", "echo 'a' > $HOME/b"]),
    ],
)
def test_arguments_reach_the_job_as_words(desk, line, words):
    assert job_arguments(desk.job(line)) == words


@pytest.mark.parametrize(
    ("lines", "variables"),
    [
        ("environment = \"A='x y' B=a=b\"", {"A": "x y", "B": "a=b"}),
        ("environment = A=x y; B=", {"A": "x y", "B": ""}),
        ("env = |A=1;2|B=3", {"A": "1;2", "B": "3"}),
        ("getenv = my_*, !*2", {"MY_1": "one", "MY_FUNCTION": "() {\n}"}),
        (
            "getenv = MY_*\nenvironment = MY_2=mine;MY_FUNCTION=",
            {"MY_1": "one", "MY_2": "mine", "MY_FUNCTION": ""},
        ),
    ],
)
def test_the_environment_reaches_the_job(desk, lines, variables):
    desk.environment |= {"MY_1": "one", "MY_2": "two", "MY_FUNCTION": "() {\n}"}
    assert job_variables(desk.job(lines)) == variables


def test_a_machines_attribute_may_stand_for_entries_of_the_environment(desk):
    assert desk.job('environment = "A=1 $$(More)"').string("Environment") == "A=1 $$(More)"


@pytest.mark.parametrize(
    ("lines", "needed"),
    [
        ("request_cpus = 8", {"Cpus": 8}),
        ("request_memory = 8G", {"Memory": 8192}),
        ("request_fpga = 2", {"Fpga": 2}),
        ('requirements = Site == "a" || Site == "b"', {"Site": "b"}),
        ('requirements = OpSys == "WINDOWS"', {"OpSys": "WINDOWS"}),
        ("transfer_input_files = https://h/f", {"HasFileTransferPluginMethods": "ftp,https"}),
        ("transfer_plugins = u=job.sh", {"HasJobTransferPlugins": True}),
        ("checkpoint_exit_code = 85", {"HasSelfCheckpointTransfers": True}),
        ("deferral_time = 5", {"HasJobDeferral": True}),
        ("docker_image = debian", {"HasContainer": True, "HasDockerURL": True}),
        (
            "request_gpus = 1\ngpus_minimum_memory = 4G\nrequire_gpus = Capability > 7",
            {"AvailableGPUs": [Ad({"Capability": 8.0, "GlobalMemoryMb": 4096})]},
        ),
    ],
)
def test_a_job_matches_only_a_machine_with_what_it_asks_for(desk, lines, needed):
    job = desk.job(lines)
    assert job.value("Requirements", machine()) is not True
    assert job.value("Requirements", machine(**needed)) is True


@pytest.mark.parametrize(
    ("runs", "code", "leaves"), [(1, 3, True), (1, 0, False), (1, 7, True), (3, 0, True)]
)
def test_retries_end_on_success_or_futility_or_their_count(desk, runs, code, leaves):
    job = desk.job("max_retries = 2\nsuccess_exit_code = 3\nretry_until = 7")
    job.update({"NumJobCompletions": runs, "ExitCode": code})
    assert job.value("OnExitRemove") is leaves


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("request_memory = 2 GiB", "such as 1.5G"),
        ("request_memory = 1,5G", "could mean several things"),
        ("request_cpus = -1", "is negative"),
        ("universe = vanila", "did you mean vanilla?"),
        ("hold = yes", "write true or false"),
        ("kill_sig = STOPIT", "no signal STOPIT"),
        ("cron_minute = 60", "from 0 to 59"),
        ('requirements = Machine = "a"', "=="),
        ("+Project = deep sea", '"deep sea"'),
        ('arguments = -m "a b"', "group with single ones"),
        ('environment = "A=\'b"', "never closed"),
        ("transfer_output_remaps = a", "no = sign"),
        ("should_transfer_files = IF_NEEDED\nwhen_to_transfer_output = ON_EXIT_OR_EVICT", "= YES"),
        ("container_image = a.sif\ndocker_image = b", "keep one image"),
        ("executable job.sh", "did you mean 'executable = job.sh'?"),
        ("JOB A a.sub", "condor_submit_dag"),
    ],
)
def test_a_bad_value_is_refused_at_its_line_with_a_fix(desk, line, said):
    refusal = desk.refusal(line)
    assert refusal.startswith("job.sub:2: ")
    assert "\n  fix: " in refusal
    assert said in refusal


def test_a_huge_value_is_not_quoted_whole(desk):
    refusal = desk.refusal(f"hold = {'x' * 100_000}")
    assert "x' is neither true nor false" in refusal
    assert len(refusal) < 1000


def test_a_fault_in_one_job_names_its_item(desk):
    refusal = desk.refusal("request_memory = $(m)\nqueue m in (1G 2X 3G)")
    assert "job 1, from the item '2X'" in refusal


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("Argument = 1", "Did you mean arguments?"),
        ("memory = 1G", "Did you mean request_memory?"),
        ("request_mem = 1", "did you mean request_memory?"),
        ("copy_to_spool = false", "command of HTCondor is not implemented"),
        ("require_gpus = true", "no effect without request_gpus"),
        ("machine_count = 1", "no effect without universe = parallel"),
        ("docker_pull_policy = always", "no effect without an image"),
        ("queue\narguments = late", "after the last queue statement"),
        ("queue colour in (red)", "the queue variable colour was unused"),
    ],
)
def test_a_line_with_no_effect_draws_one_warning(desk, line, said):
    desk.clusters(line)
    (warning,) = desk.warnings
    assert said in warning


@pytest.mark.parametrize(
    "lines", ["universe = grid\ngrid_resource = batch pbs", "encrypt_execute_directory = true"]
)
def test_what_is_not_built_passes_only_a_dry_run(desk, lines):
    assert "is not implemented yet" in desk.refusal(lines)
    assert desk.clusters(lines, dry_run=True)
    assert "only a dry run" in desk.warnings[0]


def test_a_dry_run_checks_and_describes_jobs_of_other_universes(desk):
    guest = "universe = vm\nvm_type = kvm\nvm_memory = 1G\nvm_disk = disk.img"
    assert "file:device:permission" in desk.refusal(guest, dry_run=True)
    assert desk.job(f"{guest}:vda:w", dry_run=True).value("RequestMemory") == 1024
    cloud = "universe = grid\ngrid_resource = gce u p z\ngce_image = i\ngce_machine_type = t"
    job = desk.job(f"{cloud}\ncloud_label_Team = sea", dry_run=True)
    assert (job.value("CloudLabelNames"), job.value("CloudLabelTeam")) == ("Team", "sea")


def test_every_command_that_nothing_acts_on_is_named(desk):
    for command in COMMANDS:
        if command.support != "acts" and command.kind.label in ("text", "file", "seconds"):
            name = command.name.replace("<name>", "x")
            desk.clusters(f"{name} = 30", dry_run=True)
            assert any(name in warning for warning in desk.warnings), name
