"""A value of the wrong kind is refused where it enters, with its place and a fix."""

import socket

import pytest
from pools import until

from kuntur import classad
from kuntur.agent.grid import slurm
from kuntur.classad.lookup import number
from kuntur.config import Config, validation
from kuntur.errors import KunturError
from kuntur.host.membership import Membership
from kuntur.net import ports
from kuntur.scheduler.machines.machine import grace_seconds, retirement_seconds

HELD = "executable = /bin/true\nhold = true\n"


def configured(**texts):
    return Config.restore([], [[name, text, "conf:1"] for name, text in texts.items()])


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('+BatchRuntime = "2h"', "number of seconds"),
        ("+BatchRuntime = -60", "number of seconds"),
        ("+BatchRuntime = oneday", "no attribute oneday"),
        ('MY.RequestMemory = "2GB"', "no unit"),
        ('+JobPrio = real("NaN")', "at most 18 digits"),
        ('+KillSig = "SIGTREM"', "a signal"),
        ('+WantIOProxy = "false"', "true or false"),
        ('+Iwd = "here"', "a full path"),
        ('+UserLog = strcat(Owner, ".log")', "a full path"),
        ("+JobUniverse = 99", "5 (vanilla)"),
        ("+JobUniverse = 3 + 4", "5 (vanilla)"),
        ("+JobUniverse = ProcId + 7", "5 (vanilla)"),
    ],
)
def test_a_submit_file_is_refused_at_the_line(user, line, said):
    user.write("job.sub", f"{HELD}{line}\nqueue\n")
    refusal = user.attempt("condor_submit", "job.sub").stderr
    assert "job.sub:3" in refusal
    assert said in refusal


def test_undefined_and_values_that_are_known_only_later_pass(user):
    lines = "+BatchRuntime = RequestCpus * 60\n+JobPrio = undefined\n+KillSig = 15\n"
    assert user.submit(f'{HELD}{lines}+ShouldTransferFiles = "$$(Mode)"\nqueue')


@pytest.mark.parametrize("value", ['"2h"', "oneday", "1e300", "{1}"])
def test_an_edit_is_refused_and_changes_nothing(user, value):
    job = user.submit(f"{HELD}+BatchRuntime = 60\nqueue")
    refusal = user.attempt("condor_qedit", job, "Note", "1", "BatchRuntime", value)
    assert "BatchRuntime cannot be" in refusal.stderr
    assert user.run("condor_q", job, "-af", "BatchRuntime", "Note") == "60 undefined\n"


def test_a_subcode_past_32_bits_is_refused(user):
    job = user.submit("executable = /bin/true\nrequirements = false\nqueue")
    refusal = user.attempt("condor_hold", "-subcode", "99999999999999999999", job)
    assert "subcode" in refusal.stderr
    user.run("condor_hold", "-subcode", "-7", job)
    assert user.run("condor_q", job, "-af", "HoldReasonSubCode") == "-7\n"


def test_a_transform_and_a_hook_are_blamed_for_their_values(pool):
    pool.script("hook", "echo 'Memory = \"much\"'")
    pool.configure(f"""
        JOB_TRANSFORM_NAMES = Size
        JOB_TRANSFORM_Size = EVALSET RequestDisk strcat(1, "G")
        STARTD_CRON_JOBLIST = size
        STARTD_CRON_size_EXECUTABLE = {pool.work}/hook
        STARTD_CRON_size_MODE = OneShot""")
    refusal = pool.attempt("condor_submit", stdin=f"{HELD}queue").stderr
    assert "JOB_TRANSFORM_Size: RequestDisk cannot be" in refusal
    problems = lambda: pool.run("condor_status", "-af", "MachineProblems")  # noqa: E731
    until(lambda: "the hook size failed: Memory cannot be" in problems())


@pytest.mark.parametrize(
    ("text", "read", "grace"),
    [
        ("true", 1, 1),
        ("-5", -5, 0),
        ("2.5", 2.5, 2.5),
        ("1e300", None, 600),
        ('real("INF")', None, 600),
        ('real("NaN")', None, 600),
        ("{1}", None, 600),
        ("error", None, 600),
    ],
)
def test_an_expression_is_read_as_a_usable_number_or_none(text, read, grace):
    job = classad.parse_ad(f"A = {text}\nJobMaxVacateTime = A\nMaxJobRetirementTime = A")
    slot = classad.parse_ad("MachineMaxVacateTime = 600\nMaxJobRetirementTime = 600")
    found = number(job, "a"), grace_seconds(slot, job, 0), retirement_seconds(slot, job, 0)
    assert repr(found) == repr((read, grace, grace))  # True would equal 1.


def test_slurm_gets_no_job_whose_time_limit_is_no_number():
    assert slurm._amount(classad.parse_ad("BatchRuntime = undefined"), "BatchRuntime") == 0
    with pytest.raises(KunturError, match="not a number of seconds"):
        slurm._amount(classad.parse_ad("BatchRuntime = Limit"), "BatchRuntime")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("CGROUP_MEMORY_LIMIT_POLICY", "soft"),
        ("CGROUP_MEMORY_LIMIT_POLICY", "off"),
        ("SUBMIT_REQUEST_MISSING_UNITS", "false"),
        ("DEFAULT_UNIVERSE", "standard"),
        ("NUM_CPUS", "1e300"),
        ("UPDATE_INTERVAL", "1e12"),
        ("MACHINE_RESOURCE_Licenses", "-2"),
        ("MachineMaxVacateTime", '"10m"'),
        ("DOCKER_EXTRA_ARGUMENTS", "--label 'a"),
        ("STARTER_JOB_ENVIRONMENT", "SITE"),
        ("ENVIRONMENT_FOR_AssignedGPUs", "A=/(/"),
        ("FILESYSTEM_DOMAIN", "\udcff"),
    ],
)
def test_a_setting_is_refused_at_its_line(name, text):
    with pytest.raises(KunturError, match=f"conf:1: {name}: "):
        validation.check(configured(**{name: text}))


def test_an_empty_setting_has_its_default_in_other_defaults_too():
    validation.check(configured(SUSPEND="", CGROUP_MEMORY_LIMIT_POLICY="", NETWORK_HOSTNAME=""))


@pytest.mark.parametrize("text", ["lo", "LO", "l*", "127.*", "127.0.0.1", "nosuch0, lo"])
def test_network_interface_takes_cards_addresses_and_patterns(text):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with ports.listener(f"127.0.0.1:{port}", configured(NETWORK_INTERFACE=text)) as listener:
        assert listener.getsockname() == ("127.0.0.1", port)


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("NETWORK_INTERFACE", "nosuch0", "lo 127.0.0.1"),
        ("METRICS_ADDRESS", "9618", "such as 9620"),
        ("METRICS_ADDRESS", "0.0.0.0:9619", "such as 9620"),
    ],
)
def test_a_port_that_cannot_open_is_refused_except_on_a_worker(name, text, said):
    head, config = Membership("a", "manager", "", [], "", "a:9618"), configured(**{name: text})
    with pytest.raises(KunturError, match=f"(?s)conf:1: {name}.*{said}"):
        ports.check(head, config)
    ports.check(head._replace(role="worker"), config)
    ports.check(head._replace(role="user", address=""), config)
