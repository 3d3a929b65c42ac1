"""How much of the machine this process was given, by a container, by systemd or by Slurm."""

import functools
import os
import re
from collections.abc import Iterator, Mapping

from kuntur.errors import KunturError
from kuntur.host import slurm
from kuntur.host.linux.cgroups import UNIFIED, directories_of, read_control

SLURM_MEMORY = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU")


def cpu_limits(environment: Mapping[str, str]) -> Iterator[int]:
    """Each limit on the CPUs, in whole cores. Cpusets are left out: the affinity shows them."""
    quotas, periods = _controls("cpu", "cpu.cfs_quota_us"), _controls("cpu", "cpu.cfs_period_us")
    version_1 = [quota + period for quota, period in zip(quotas, periods, strict=False)]
    for quota, period in (*version_1, *_controls(UNIFIED, "cpu.max")):
        if quota.isdecimal():  # No limit is "max" or -1.
            yield max(int(quota) // int(period), 1)
    if cpus := _slurm_cpus(environment):
        yield cpus


def memory_limits(environment: Mapping[str, str]) -> Iterator[int]:
    """Each limit on memory, in MiB. `memory.high` counts, since beyond it the kernel slows every
    process of the group almost to a stop."""
    for words in (*_controls(UNIFIED, "memory.max"), *_controls(UNIFIED, "memory.high")):
        if words[0].isdecimal():
            yield int(words[0]) >> 20
    for words in _controls("memory", "memory.stat"):  # It counts groups that are out of sight too.
        if "hierarchical_memory_limit" in words:
            yield int(words[words.index("hierarchical_memory_limit") + 1]) >> 20
    if "SLURM_STEP_ID" in environment and not any(map(environment.get, SLURM_MEMORY)):
        environment = {**environment, **_ask_slurm(environment.get("SLURM_JOB_ID", ""))}
    counts = 1, _slurm_cpus(environment), _first_number(environment, "SLURM_GPUS_ON_NODE")
    for name, count in zip(SLURM_MEMORY, counts, strict=True):
        if mib := count * _first_number(environment, name):  # 0 is all of the node's.
            yield mib


@functools.cache
def _ask_slurm(job: str) -> dict[str, str]:
    """The variables for memory, which an `srun` outside an allocation does not set."""
    try:
        said = slurm.run("scontrol", "show", "job", job) if job.isdecimal() else ""
    except KunturError:
        return {}
    return {
        f"SLURM_MEM_PER_{unit.upper()}": str(int(float(size) * 1024 ** "MGT".index(letter)))
        for unit, size, letter in re.findall(r" MinMemory(Node|CPU)=(\d+(?:\.\d+)?)([MGT])", said)
    }


def _slurm_cpus(environment: Mapping[str, str]) -> int:
    """The cores of this allocation. Under `salloc` only the second variable is set, as
    `4(x2),8`."""
    on_node = _first_number(environment, "SLURM_CPUS_ON_NODE")
    return on_node or _first_number(environment, "SLURM_JOB_CPUS_PER_NODE")


def _first_number(environment: Mapping[str, str], name: str) -> int:
    found = re.match(r"[0-9]{1,12}", environment.get(name, ""))
    return int(found[0]) if found else 0


def _controls(controller: str, name: str) -> Iterator[list[str]]:
    """The words of a control file, for this process's group and each one above it."""
    directory = directories_of(".").get(controller, "")
    while directory and os.path.exists(f"{directory}/cgroup.procs"):
        if words := read_control(f"{directory}/{name}").split():
            yield words
        directory = os.path.dirname(directory)
