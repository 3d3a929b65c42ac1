"""The local and scheduler universes."""

import pytest

from kuntur.errors import KunturError


def why(world, cluster, proc=0):
    state = world.state
    return state.local.refusal(state.find(cluster, proc), state.settings, world.now)


@pytest.mark.parametrize("universe", ["local", "scheduler"])
def test_they_run_on_the_submit_host_and_take_no_slot(world, universe):
    world.add_machine("worker")
    world.add_machine("head", cpus=0, Start="false")
    assert world.submit(f"universe = {universe}\nqueue 2") == []
    assert world.running() == {"1.0": "head", "1.1": "head"}
    assert not any("JobId" in ad for ad in world.call("slots")["ads"])
    world.restart_manager()
    world.finish("1.0")
    assert world.story("1.0") == "submit execute terminated"
    assert world.running() == {"1.1": "head"}


def test_each_universe_has_its_cap_and_priorities_hold(world):
    world.configure("FULL_HOSTNAME = head\nSTART_LOCAL_UNIVERSE = TotalLocalJobsRunning < 1")
    world.add_machine("head")
    world.submit("universe = local\nqueue 3\npriority = 5\nqueue")
    world.submit("universe = scheduler\nqueue")
    assert set(world.running()) == {"1.3", "2.0"}
    assert "START_LOCAL_UNIVERSE" in why(world, 1)
    world.act("hold", "1.0")
    world.restart_manager()
    world.finish("1.3")
    assert set(world.running()) == {"1.1", "2.0"}


def test_one_user_cannot_take_all_places_for_scheduler_jobs(world):
    world.configure("FULL_HOSTNAME = head\nMAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = 1")
    world.add_machine("head")
    world.submit("universe = scheduler\nqueue 3")
    world.submit("universe = scheduler\nqueue", user="ben")
    assert set(world.running()) == {"1.0", "2.0"}
    assert "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER" in why(world, 1, 1)
    world.restart_manager()
    world.finish("1.0")
    assert set(world.running()) == {"1.1", "2.0"}


def test_one_waits_for_its_host_and_its_requirements(world):
    world.add_machine("worker")
    world.submit("universe = local\nrequirements = TARGET.Ready\nqueue")
    assert "not connected" in why(world, 1)
    head = world.add_machine("head")
    assert "TARGET.Ready" in why(world, 1)
    head.readvertise(Ready=True)
    world.settle()
    assert world.running() == {"1.0": "head"}


@pytest.mark.parametrize("universe", ["local", "scheduler"])
def test_one_that_its_host_cannot_run_draws_a_warning(world, universe):
    world.add_machine("head")
    [warning] = world.submit(f"universe = {universe}\nrequest_memory = 900T\nqueue 3")
    assert "its requirements: (TARGET.Memory >= RequestMemory). Fix" in warning


def test_a_job_cannot_change_its_universe(world):
    world.submit("queue")
    with pytest.raises(KunturError, match="immutable"):
        world.act("edit", "1.0", attributes={"JobUniverse": "7"})


def test_a_job_cannot_choose_another_host(world):
    world.add_machine("worker")
    world.submit('universe = local\n+KunturSubmitHost = "worker"\nqueue')
    with pytest.raises(KunturError):
        world.edit("1.0", KunturSubmitHost='"worker"')
    assert world.running() == {}


def test_one_really_runs_in_its_own_folder(pool):
    pool.configure("NUM_CPUS = 0")
    pool.script("job.sh", "pwd")
    job = pool.submit("universe = scheduler\nexecutable = job.sh\noutput = out\nlog = log\nqueue")
    assert pool.wait_gone(job)[0]["ExitCode"] == 0
    assert pool.read("out") == f"{pool.work}\n"


def test_none_starts_on_a_host_that_is_being_stopped(world):
    world.add_machine("head")
    world.state.machines["head"].closed_reasons["stopping"] = "is being stopped"
    world.submit("universe = local\nqueue")
    assert (world.running(), why(world, 1)) == ({}, "it runs on head, which is being stopped")
    world.call("open")
    assert world.running() == {"1.0": "head"}


def test_dags_that_have_all_places_still_run_one_sub_dag_each(world):
    world.configure("FULL_HOSTNAME = head\nMAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = 2")
    world.add_machine("head")
    for parent in (0, 0, 0, 1, 1, 2, 4, 3, 99):
        world.submit(f"universe = scheduler\n+DAGManJobId = {parent}\nqueue")
    assert set(world.running()) == {"1.0", "2.0", "4.0", "6.0", "7.0"}
    world.restart_manager()
    for job in ("7.0", "4.0"):
        world.finish(job)
    assert set(world.running()) == {"1.0", "2.0", "5.0", "6.0"}


@pytest.mark.parametrize("limit", ["MAX_JOBS_PER_OWNER", "MAX_CLUSTERS_SUBMITTED"])
def test_a_dag_goes_on_while_idle_dags_fill_the_queue(world, limit):
    limits = f"MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = 1\nMAX_JOBS_RUNNING = 1\n{limit} = 2"
    world.configure(f"FULL_HOSTNAME = head\n{limits}")
    world.add_machine("head")
    for _ in range(2):
        world.submit("universe = scheduler\nqueue")
    world.submit("universe = scheduler\n+DAGManJobId = 1\nqueue")
    world.submit("+DAGManJobId = 3\nqueue")
    assert set(world.running()) == {"1.0", "3.0", "4.0"}
    with pytest.raises(KunturError, match=limit):
        world.submit("+DAGManJobId = 3\nqueue")
    world.finish("4.0")
    with pytest.raises(KunturError, match=limit):
        world.submit("+DAGManJobId = 2\nqueue")  # That DAG does not run.
