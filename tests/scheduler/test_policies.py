"""Periodic and exit policies, retries and time limits."""

import pytest

from kuntur.config import validation
from kuntur.model.codes import MEMORY_EXCEEDED, Status
from kuntur.model.runs import Exit, Fault, Measured, Usage

HOLD = ("HoldReasonCode", "HoldReasonSubCode", "HoldReason")
OUT_OF_MEMORY = {"exit": None, "fault": Fault(34, MEMORY_EXCEEDED, "Out of memory")}


def test_periodic_hold_and_release_follow_the_clock_through_a_restart(world):
    world.submit("""
        periodic_hold = JobStatus == 2 && time() - EnteredCurrentStatus > 25
        periodic_hold_reason = strcat("slow in run ", NumJobStarts)
        periodic_hold_subcode = 7
        periodic_release = HoldReasonSubCode == 7 && NumHolds < 2
        queue
    """)
    world.wait(20)
    world.restart_manager()
    assert world.queue() == {"1.0": Status.RUNNING}
    world.wait(15)
    assert world.get("1.0", *HOLD) == (3, 7, "slow in run 1")
    world.wait(200)
    assert world.story("1.0") == "submit execute evicted held released execute evicted held"
    assert world.get("1.0", "HoldReason", "LastHoldReason") == ("slow in run 2", "slow in run 1")


def test_a_policy_sees_an_edit_or_a_measurement_at_once(world):
    world.submit("periodic_hold = MemoryUsage > 100\nperiodic_remove = Done =?= true\nqueue")
    worker, run = world.run_of("1.0")
    worker.post(Measured(run.id, Usage(memory_kib=200 * 1024)))
    world.settle()
    reason = "The job attribute PeriodicHold expression 'MemoryUsage > 100' evaluated to TRUE"
    assert world.get("1.0", *HOLD) == (3, 0, reason)
    world.edit("1.0", Done="true")
    assert world.queue() == {}


@pytest.mark.parametrize("age", ["RemoteWallClockTime", "Age", "(CurrentTime - QDate)"])
def test_the_clock_is_found_behind_other_names(world, age):
    world.submit(f"+Age = ServerTime - QDate\nperiodic_remove = {age} > 45\nqueue")
    world.wait(40)
    assert world.running()
    world.wait(20)
    assert world.story("1.0") == "submit execute evicted aborted"


def test_waiting_jobs_get_no_timer_for_a_policy_about_running_ones(world):
    world.submit("periodic_hold = JobStatus == 2 && time() - JobStartDate > 99\nqueue 100")
    assert len(world.state.timers) == len(world.running()) == 4


@pytest.mark.parametrize("verdict", ["Missing > 1", '"a" > 1', '"true"', "0"])
def test_a_policy_that_is_not_true_does_nothing(world, verdict):
    world.submit(f"periodic_hold = {verdict}\non_exit_hold = {verdict}\nqueue")
    world.finish("1.0")
    assert world.story("1.0") == "submit execute terminated"


def test_no_policy_undoes_its_owners_hold_or_releases_a_job_that_is_being_spooled(world):
    world.submit("periodic_release = true\nhold = true\nqueue 2")
    world.submit("periodic_release = true\nqueue")
    world.state.set(world.state.find(1, 1), HoldReasonCode=16)
    world.act("hold", "2.0")
    world.wait(100)
    assert world.queue() == {"1.0": Status.RUNNING, "1.1": Status.HELD, "2.0": Status.HELD}


def test_policies_that_stay_true_do_not_spin(world):
    world.submit("periodic_hold = true\nperiodic_release = true\nqueue")
    world.submit("periodic_vacate = true\nqueue")
    world.wait(100)
    assert world.get("1.0", "NumHolds", "NumHoldsByReason")[0] == 10
    assert dict(world.get("1.0", "NumHoldsByReason")) == {"JobPolicy": 10}
    assert world.get("2.0", "NumJobStarts", "NumVacates") == (10, 9)


def test_the_sites_named_policies_go_in_order_and_after_the_jobs_own(world):
    world.submit("+Size = $(n)\nperiodic_hold = Size == 4 && Late\nqueue n in 0 1 2 3 4")
    world.configure("""
        SYSTEM_PERIODIC_HOLD = Size >= 1 && Late
        SYSTEM_PERIODIC_HOLD_REASON = "plain"
        SYSTEM_PERIODIC_HOLD_NAMES = Huge, big
        SYSTEM_PERIODIC_HOLD_BIG = Size >= 2 && Late
        SYSTEM_PERIODIC_HOLD_Huge = Size >= 3 && Late
        SYSTEM_PERIODIC_HOLD_Huge_REASON = strcat("size ", Size)
        SYSTEM_PERIODIC_HOLD_Huge_SUBCODE = 9
        SYSTEM_PERIODIC_HOLD_Unlisted = true
    """)
    [warning] = validation.warnings(world.config)
    assert "Unlisted has no effect: SYSTEM_PERIODIC_HOLD_NAMES does not list it" in warning
    world.edit("1", Late="true")
    assert world.running() == {"1.0": "node"}
    assert world.get("1.1", *HOLD) == (26, 0, "plain")
    assert "system macro SYSTEM_PERIODIC_HOLD_big expression" in world.get("1.2", "HoldReason")
    assert world.get("1.3", *HOLD) == (26, 9, "size 3")
    assert world.get("1.4", "HoldReasonCode") == 3


def test_the_site_releases_so_often_and_then_removes(world):
    world.configure("""
        SYSTEM_PERIODIC_RELEASE = true
        SYSTEM_MAX_RELEASES = 2
        SYSTEM_PERIODIC_REMOVE = JobStatus == 5 && time() - EnteredCurrentStatus > 60
        SYSTEM_PERIODIC_REMOVE_REASON = "held for too long"
    """)
    world.submit("periodic_hold = true\nqueue")
    world.wait(200)
    assert world.story("1.0") == "submit held released held released held aborted"
    assert world.get("1.0", "RemoveReason") == "held for too long"


@pytest.mark.parametrize(
    ("policy", "story"),
    [
        ("on_exit_hold = ExitCode == 3", "evicted held"),
        ("periodic_hold = ExitCode =?= 3", "evicted held"),
        ("periodic_remove = ExitCode =?= 3", "evicted aborted"),
        ("on_exit_remove = ExitCode == 0", "evicted execute"),
        ("on_exit_hold = true\non_exit_remove = true", "evicted held"),
        ("on_exit_remove = Missing > 1", "terminated"),
        ('on_exit_remove = "a" > 1', "terminated"),
    ],
)
def test_what_becomes_of_a_job_that_exits(world, policy, story):
    world.submit(f"{policy}\nqueue")
    world.finish("1.0", 3)
    assert world.story("1.0") == f"submit execute {story}"
    assert world.published == ["1.0"]
    assert world.get("1.0", "ExitCode", "NumJobCompletions") == (3, 1)


@pytest.mark.parametrize(
    ("commands", "exits"),
    [
        ("max_retries = 0", [1]),
        ("max_retries = 2", [1, 1, 1]),
        ("max_retries = 2", [-9, 0]),
        ("success_exit_code = 7", [0, 7]),
        ("success_exit_code = 9", [-9, 1, 1]),
        ("max_retries = 5\nretry_until = 3", [1, 2, 3]),
        ("max_retries = 5\nretry_until = ExitBySignal", [1, -11]),
        ("max_retries = 5\non_exit_remove = ExitCode == 4", [1, 4]),
    ],
)
def test_retries_end_with_the_last_of_these_exits(world, commands, exits):
    world.submit(f"{commands}\nqueue")
    world.act("vacate", "1.0")  # An eviction uses up no retry.
    for number in exits:
        world.finish("1.0", exit=Exit(abs(number), by_signal=number < 0))
    assert world.queue() == {}
    assert world.get("1.0", "JobStatus", "NumJobCompletions") == (Status.COMPLETED, len(exits))


def test_a_job_that_fails_at_once_for_ever_is_slowed_down(world):
    world.submit("on_exit_remove = false\nqueue")
    for _ in range(10):
        world.finish("1.0", 1)
    assert not world.running()
    world.wait(2)
    assert world.running()


@pytest.mark.parametrize(
    ("commands", "requests"),
    [
        ("retry_request_memory = 512, 1G", [128, 512, 1024]),
        ("retry_request_memory_increase = 256\nretry_request_memory_max = 500", [128, 384, 500]),
        ("retry_request_memory_max = 1G", [128, 1024]),
        ("", [128]),
    ],
)
def test_memory_is_raised_while_the_job_allows_it(world, commands, requests):
    world.submit(f"{commands}\nmax_retries = 0\nqueue")
    for request in requests:
        assert world.get("1.0", "RequestMemory") == request
        assert world.run_of("1.0")[1].slot["Memory"] >= request
        world.finish("1.0", **OUT_OF_MEMORY)
    assert world.get("1.0", *HOLD) == (34, MEMORY_EXCEEDED, "Out of memory")
    assert dict(world.get("1.0", "NumHoldsByReason")) == {"JobOutOfResources": 1}


def test_a_raised_default_request_for_memory_becomes_the_jobs_own(world):
    world.submit("request_memory =\nretry_request_memory = 512\nqueue")
    assert world.get("1.0", "DefaultRequestMemory") is True
    world.finish("1.0", **OUT_OF_MEMORY)
    assert world.get("1.0", "RequestMemory", "DefaultRequestMemory") == (512, False)


def test_the_timers_of_jobs_that_have_left_are_dropped_and_the_others_ring(world):
    world.submit("allowed_job_duration = 600\nqueue 1000")
    for proc in range(1, 1000):
        world.finish(f"1.{proc}")
    assert len(world.state.timers) < 300
    world.wait(602)
    assert world.get("1.0", "HoldReasonCode") == 46


def test_a_checkpoint_restarts_the_clock_of_execution_and_not_that_of_the_job(world):
    world.submit("allowed_execute_duration = 60\nallowed_job_duration = 200\nqueue 2")
    for _ in range(4):
        world.wait(50)
        worker, run = world.run_of("1.0")
        worker.checkpoint(run)
        world.settle()
    assert world.get("1.1", "HoldReasonCode") == 47
    world.wait(2)
    assert world.get("1.0", "HoldReasonCode") == 46
    assert "condor_qedit 1.0 AllowedJobDuration 400" in world.get("1.0", "HoldReason")
    world.act("release", "1")
    world.wait(55)
    assert len(world.running()) == 2


@pytest.mark.parametrize(
    ("commands", "ending"),
    [
        ("", {"ReturnValue": 0}),
        ("noop_job_exit_code = 3", {"ReturnValue": 3}),
        ("noop_job_exit_signal = 9", {"TerminatedBySignal": 9}),
    ],
)
def test_a_noop_job_ends_without_a_run(world, commands, ending):
    world.submit(f"noop_job = ProcId == 0\n{commands}\nqueue 2")
    assert world.story("1.0") == "submit terminated"
    assert ending.items() <= world.events["1.0"][-1].details.items()
    assert world.queue() == {"1.1": Status.RUNNING}
