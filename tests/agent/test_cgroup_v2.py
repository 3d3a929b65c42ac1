"""Enforcement by cgroup version 2, on a real kernel under QEMU. All tests share one boot."""

from pathlib import Path

import pytest
from qemu import boot

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def saw(tmp_path_factory):
    return boot(Path(__file__).with_name("cgroup_v2_guest.py"), tmp_path_factory.mktemp("guest"))


def test_the_kernel_stops_a_job_at_its_memory_limit(saw):
    fault = saw["alone: over"]["fault"]
    assert fault["code"] == 34
    assert "it reached 24 MiB, and its request_memory allows 24 MiB" in fault["reason"]


def test_a_pool_that_has_its_group_to_itself_steps_aside_to_get_controllers(saw):
    assert saw["alone: own group"] == "0::/alone/kuntur-daemons"


def test_no_shell_stands_between_the_runner_and_a_job(saw):
    assert "my.setting=1" in saw["alone: variables"][1].splitlines()
    assert "not a program for this machine's processor" in saw["alone: foreign"]["fault"]["reason"]


def test_the_peak_is_measured(saw):
    assert saw["alone: peak"]["fault"] is None
    assert 30 << 10 < saw["alone: peak"]["usage"]["memory_kib"] < 40 << 10


def test_the_page_cache_is_not_counted(saw):
    ended, cached = saw["alone: page cache"]
    assert int(cached.split()[1]) > 8 << 20
    assert (ended["fault"], ended["exit"]["number"]) == (None, 0)
    assert 0 < ended["usage"]["memory_kib"] < 4 << 10


def test_three_cores_get_three_times_the_share_of_one(saw):
    assert 2 < saw["alone: share"] < 4.5


def test_a_suspended_job_is_frozen_and_can_still_be_stopped(saw):
    used_while_frozen, ended, _ = saw["alone: freeze"]
    assert (used_while_frozen, ended["exit"], ended["fault"]) == (0, None, None)


@pytest.mark.parametrize("group", ["alone", "crowded"])
def test_a_daemonized_child_goes_with_its_job(saw, group):
    ended, survived = saw[f"{group}: daemon"]
    assert (ended["exit"]["number"], survived) == (0, False)


def test_beside_other_processes_nothing_is_moved_and_memory_is_polled(saw):
    assert saw["crowded: own group"] == "0::/crowded"
    assert saw["crowded: over"]["fault"]["code"] == 34
    assert saw["crowded: over"]["usage"]["memory_kib"] > 16 << 10


def test_the_doctor_can_tell_beforehand_which_group_will_limit(saw):
    assert (saw["alone: can limit"], saw["crowded: can limit"]) == (True, False)


def test_no_jobs_group_is_left(saw):
    assert saw["alone: groups left"] == saw["crowded: after the sweep"] == []
    assert saw["alone: after the sweep"] == ["kuntur-daemons"]


class TestOnASharedHost:
    def test_cpu_follows_request_cpus_across_users(self, saw):
        assert 2 < saw["shared: share"] < 4.5

    def test_a_frozen_job_can_be_stopped(self, saw):
        assert (saw["shared: frozen"]["exit"], saw["shared: frozen"]["fault"]) == (None, None)

    def test_a_job_sees_no_process_of_another_user(self, saw):
        _, seen, own = saw["shared: processes"]
        assert seen == f"/proc/{own}"

    def test_a_job_cannot_lift_its_memory_limit(self, saw):
        assert "it reached 24 MiB" in saw["shared: lifted"]["fault"]["reason"]

    def test_a_jobs_processes_are_capped(self, saw):
        count, notes = saw["shared: storm"]
        assert count <= 11 and any("limit of 10 processes" in note for note in notes)

    def test_the_cgroup_and_no_mount_denies_a_job_the_other_gpus(self, saw):
        assert saw["shared: gpus"][1].split() == ["b", "0"]

    def test_a_job_has_its_own_directories_and_keeps_the_pools(self, saw):
        ended, seen, is_left = saw["shared: tmp"]
        assert (ended["exit"]["number"], is_left) == (0, False)
        assert "shared" in seen.split() and "neighbour" not in seen.split()

    def test_nothing_outlives_a_job(self, saw):
        assert (saw["shared: daemon"][1], saw["shared: groups left"]) == (False, [])
