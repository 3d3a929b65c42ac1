"""The limits that the root helper writes for all of a shared host's jobs."""

import errno
import os
import sys
from pathlib import Path

import pytest
from pools import need, remove_empty_cgroups

if sys.platform != "linux":
    pytest.skip("cgroups are Linux's", allow_module_level=True)

from kuntur.host import cgroups, delegation, top_cgroup
from kuntur.host.top_cgroup import V1_LIMIT, V1_WITH_SWAP, Totals


def test_swap_counts_whether_the_total_rises_or_falls():
    own = cgroups.directories_of(".").get("memory", "")
    need(os.access(f"{own}/{V1_WITH_SWAP}", os.W_OK), "no cgroup of version 1 counts swap")
    top = Path(own, f"kuntur-test-{os.getpid()}")
    top.mkdir()
    try:
        for mib in (200, 400, 100):
            top_cgroup.apply([str(top)], Totals(mib))
            limits = [int((top / file).read_text()) for file in (V1_LIMIT, V1_WITH_SWAP)]
            assert limits == [mib << 20] * 2
    finally:
        remove_empty_cgroups(top.name)


def test_jobs_limits_delay_a_lower_total_and_never_raise_it(tmp_path):
    def total_after(mib):
        top_cgroup.apply([str(tmp_path)], Totals(mib))
        return int((tmp_path / "memory.max").read_text()) >> 20

    for file in ("memory.max", "memory.swap.max"):
        (tmp_path / file).touch()
    assert total_after(500) == 500 and (tmp_path / "memory.swap.max").read_text() == "0"
    (tmp_path / "job.alice.0").mkdir()
    (tmp_path / "job.alice.0/memory.max").write_text(str(900 << 20))
    assert total_after(500) == 500
    (tmp_path / "job.alice.0/memory.max").write_text(str(300 << 20))
    assert total_after(200) == 300


def test_no_controller_is_enabled_beside_processes(monkeypatch, caplog):
    enabled = []

    def write(path, text):
        if text == "+memory":
            raise OSError(errno.EBUSY, "busy")
        enabled.append(text)

    monkeypatch.setattr(cgroups, "write_control", write)
    delegation._enable_controllers("/container")
    assert not enabled and "no cgroup can limit jobs" in caplog.text
