"""In a container or an allocation, a machine offers only what it was given."""

import os

import pytest

from kuntur.host.gpus import device
from kuntur.host.linux import cgroups, limits

GIB = 1 << 30


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """Makes a cgroup inside another, each with the control files that are given."""

    def make(controllers, outer, inner):
        for directory, files in ((tmp_path / "a", outer), (tmp_path / "a" / "b", inner)):
            directory.mkdir()
            for name, text in {"cgroup.procs": "", **files}.items():
                (directory / name).write_text(f"{text}\n")
        found = dict.fromkeys(controllers, str(tmp_path / "a" / "b"))
        monkeypatch.setattr(limits, "directories_of", lambda base: found)

    return make


def test_version_2_counts_the_groups_above(groups):
    outer = {"cpu.max": "250000 100000", "memory.max": GIB, "memory.high": "max"}
    groups([""], outer, {"cpu.max": "max 100000", "memory.max": "max", "memory.high": 2 * GIB})
    assert (min(limits.cpu_limits({})), min(limits.memory_limits({}))) == (2, 1024)


def test_version_1_offers_one_core_for_a_part_of_one(groups):
    period, stat = {"cpu.cfs_period_us": 100000}, f"rss 1\nhierarchical_memory_limit {GIB}"
    inner = {"cpu.cfs_quota_us": -1, "memory.stat": stat, **period}
    groups(["cpu", "memory"], {"cpu.cfs_quota_us": 50000, **period}, inner)
    assert (list(limits.cpu_limits({})), list(limits.memory_limits({}))) == ([1], [1024])


@pytest.mark.parametrize(
    ("variables", "cpus", "memory"),
    [
        ({"SLURM_CPUS_ON_NODE": "3", "SLURM_MEM_PER_CPU": "100"}, [3], [300]),
        ({"SLURM_JOB_CPUS_PER_NODE": "4(x2),8", "SLURM_MEM_PER_NODE": "500"}, [4], [500]),
        ({"SLURM_GPUS_ON_NODE": "2", "SLURM_MEM_PER_GPU": "700"}, [], [1400]),
        ({"SLURM_CPUS_ON_NODE": "many", "SLURM_MEM_PER_NODE": "0"}, [], []),
    ],
)
def test_slurms_variables(groups, variables, cpus, memory):
    groups([], {}, {})
    assert list(limits.cpu_limits(variables)) == cpus
    assert list(limits.memory_limits(variables)) == memory


@pytest.mark.parametrize(("given", "visible"), [("", []), ("1,2", [1, 2])])
def test_an_allocation_has_only_its_own_gpus(monkeypatch, given, visible):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("SLURM_JOB_GPUS", given)
    gpus = [device.Gpu("GPU-a", {}, (), index) for index in range(3)]
    chosen = device.select(gpus, device.names_in("CUDA_VISIBLE_DEVICES"))
    assert [gpu.number for gpu in chosen] == visible


def test_a_bare_srun_sets_no_variable_for_memory_so_slurm_is_asked(groups, monkeypatch):
    groups([], {}, {})
    said = "JobId=7\n   MinCPUsNode=1 MinMemoryCPU=1.50G MinTmpDiskNode=0\n"
    monkeypatch.setattr(limits.slurm, "run", lambda *command: said)
    variables = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_CPUS_ON_NODE": "2"}
    assert list(limits.memory_limits(variables)) == [3072]


@pytest.mark.parametrize(("delegate", "limits_jobs"), [("no", False), ("yes", True)])
def test_no_limit_is_set_in_a_unit_that_systemd_would_stop(
    tmp_path, monkeypatch, delegate, limits_jobs
):
    scope = tmp_path / "tmux-spawn.scope"
    (scope / cgroups.DAEMONS).mkdir(parents=True)
    files = {"controllers": "memory", "type": "domain", "procs": os.getpid(), "subtree_control": ""}
    for name, text in files.items():
        (scope / f"cgroup.{name}").write_text(str(text))
    (scope / cgroups.DAEMONS / "cgroup.procs").touch()
    (tmp_path / "systemctl").write_text(f"#!/bin/sh\necho LoadState=loaded Delegate={delegate}\n")
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    cgroups._enable_controllers(str(scope))
    assert bool((scope / "cgroup.subtree_control").read_text()) == limits_jobs
