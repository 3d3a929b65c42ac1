"""The table of checks, and running them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from kuntur.doctor import gpus, here, installation, pool
from kuntur.doctor.context import CheckContext, Finding, Findings
from kuntur.errors import KunturError
from kuntur.host import alarm

CHECK_SECONDS = 20
POOL_WIDE = ("jobs", "members", "slurm")  # Their findings are about no host in particular.


class Check(NamedTuple):
    """One row of `kuntur doctor`."""

    name: str
    run: Callable[[CheckContext], Findings]  # It yields nothing where it does not apply.
    fix: str  # For a fault that brings no fix of its own.


CHECKS = (
    Check("settings", here.settings, "change or remove it; `condor_config_val -v NAME` finds it"),
    Check("daemons", here.daemons, "check who owns the pool's directory"),
    Check("installation", installation.files, "run `kuntur up -restart`"),
    Check("logout", here.logout, "run `loginctl enable-linger`"),
    Check("manager", pool.manager, "check this host's network and name service"),
    Check("pool", pool.answers, "see the manager's log, and `kuntur ps` on its host"),
    Check("machine", pool.machine, "correct that, and run `condor_reconfig -all` on the head"),
    Check("jobs", pool.jobs, "see `kuntur why`"),
    Check("files", pool.files, "check this host's network and name service"),
    Check("certificates", pool.certificates, "see the manager's log"),
    Check("secrets", here.secrets, "check who owns the pool's directory"),
    Check("clock", pool.clock, "compare the hosts' clocks"),
    Check("members", pool.members, "see `kuntur members`"),
    Check("slurm", pool.slurm, "see `kuntur slurm status`"),
    Check("cgroups", here.cgroups, "check BASE_CGROUP"),
    Check("containers", here.containers, "check SINGULARITY and DOCKER"),
    Check("gpus", gpus.drivers, "see what `nvidia-smi` or `rocminfo` says"),
    Check("disk", here.disk, "check that KUNTUR_HOME and EXECUTE are on disks that answer"),
    Check("python", here.python, "install Kuntur on a local disk that all users can read"),
)


def run_checks(context: CheckContext) -> Iterator[tuple[str, Finding]]:
    """Run every check, and yield its findings by name. A failure or a hang is a finding too."""
    for check in CHECKS:
        if context.is_local and check.name in POOL_WIDE:
            continue
        for finding in _findings(check, context):
            is_fault = finding.level in ("warning", "error")
            yield check.name, finding._replace(fix=finding.fix or (check.fix if is_fault else ""))


def _findings(check: Check, context: CheckContext) -> list[Finding]:
    found: list[Finding] = []
    try:
        with alarm.after(CHECK_SECONDS, f"no answer came within {CHECK_SECONDS} seconds"):
            found.extend(check.run(context))
    except KunturError as error:
        found.append(Finding.of(error))
    except OSError as error:
        found.append(Finding("error", str(error)))
    return found
