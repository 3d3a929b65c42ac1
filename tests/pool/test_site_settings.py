"""What real daemons and commands make of a site's configuration."""

import subprocess
import sys

import pytest
from pools import PATIENCE, until


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = SETT B 1", "SETT"),
        ("MACHINE_RESOURCE_GPUs = 1\nSLOT_TYPE_1 = gpus=2", "need 2 of GPUs"),
        ("NO_JOB_NETWORKING = true", "NO_JOB_NETWORKING protects"),
    ],
)
def test_the_doctor_refuses_what_the_start_refuses(pool, text, said):
    pool.configure(text)
    for command in ("doctor", "up"):
        result = pool.attempt("kuntur", command)
        assert result.returncode
        assert said in result.stdout + result.stderr


@pytest.mark.parametrize("role", ["manager", "access", "agent"])
def test_a_daemon_that_no_command_started_refuses_too(pool, role):
    pool.run("kuntur", "up")
    pool.run("kuntur", "down")
    pool.configure("NO_JOB_NETWORKING = true")
    command = [sys.executable, "-m", f"kuntur.{role}"]
    result = subprocess.run(command, env=pool.env, capture_output=True, text=True, timeout=PATIENCE)
    assert result.returncode == 1
    assert "NO_JOB_NETWORKING protects" in result.stderr


def test_warnings_are_logged_and_a_bad_reconfig_changes_nothing(pool):
    pool.configure("FLOCK_TO = elsewhere\nMAX_STARTD_LOG = 1\nSEC_DEFAULT_ENCRYPTION = REQUIRED")
    pool.configure("COLLECTOR_HOST = $(FULL_HOSTNAME)?sock=collector\nUID_DOMAIN = *")
    pool.run("kuntur", "up")
    for role in ("manager", "agent"):
        log = (pool.home / "log" / f"{role}.log").read_text()
        assert "FLOCK_TO has no effect" in log
        assert log.count("cannot matter in Kuntur") == 1
    assert "*" not in pool.run("condor_config_val", "EMAIL_DOMAIN")
    pool.configure("SCHEDD_NAME = new\nNO_JOB_NETWORKING = true")
    assert "NO_JOB_NETWORKING protects" in pool.attempt("condor_reconfig").stderr
    assert "new" not in pool.run("condor_config_val", "-schedd", "SCHEDD_NAME")
    pool.submit("executable = /bin/true\nqueue")
    until(lambda: pool.ads("condor_history"))
