"""Jobs that take many slots or none: the parallel, local, scheduler and grid universes."""

from collections import Counter

from simulator.kinds import ALWAYS, AT_A_START, AT_AN_EVENT, AT_THE_END, Kind, promise, rule
from simulator.moves.life import some_run

from kuntur.model import runs
from kuntur.model.codes import Event, Hold, Universe

PARALLEL = "universe = parallel\narguments = $(Node)\n"
GRID = "universe = grid\ngrid_resource = batch slurm\n"
MOST_LOCAL = 2
HOST = {"DetectedCpus": "4", "DetectedMemory": "4096"}
OUTCOMES = (
    *[runs.Ended(runs.Usage(), runs.Exit(code)) for code in (0, 0, 0, 1)],
    runs.Ended(runs.Usage(), fault=runs.Fault(Hold.UNSPECIFIED.value, 0, "Its time ran out")),
    runs.Ended(runs.Usage()),  # The service took it away.
)

parallel = Kind(
    "parallel",
    jobs=(
        f"{PARALLEL}machine_count = 2\nqueue",
        f"{PARALLEL}machine_count = 4\nqueue",
        f"{PARALLEL}machine_count = 2\nconcurrency_limits = solver\nqueue",
        f'{PARALLEL}machine_count = 3\n+ParallelShutdownPolicy = "WAIT_FOR_ALL"\nqueue',
        f"{PARALLEL}machine_count = 1\nrequest_gpus = 1\nqueue\nrequest_gpus = 0\nqueue",
        "+WantParallelScheduling = true\nqueue 2",
    ),
    disturbs=False,
)
local = Kind(
    "local",
    jobs=("universe = local\nqueue 3", "universe = scheduler\nqueue 2"),
    settings=(f"START_LOCAL_UNIVERSE = TotalLocalJobsRunning < {MOST_LOCAL}",),
    disturbs=False,
)
grid = Kind("grid", jobs=(f"{GRID}queue 2", f"{GRID}max_retries = 1\nqueue"), disturbs=False)


@local.prepares
@grid.prepares
def the_submit_host_has_an_agent(sim):
    if "hub" not in sim.workers:
        sim.add_machine("hub", cpus=0, **HOST)


@parallel.move(0.7)
def node_calls_another(sim):
    if run := some_run(sim, lambda run: run.alive and run.node):
        run.worker.report(run, runs.NodeAttach(sim.rng.randrange(3), "key"))


@rule(AT_AN_EVENT)
def a_parallel_job_executes_once_all_its_nodes_do(sim, job, event):
    if event.code == Event.EXECUTE and event.details["ExecuteHost"] == "MPI_job":
        nodes = []
        for before in sim.events[job][:-1]:
            nodes = [] if before.code == Event.EVICTED else nodes
            nodes += [before.details["Node"]] if before.code == Event.NODE_EXECUTE else []
        count = int(sim.runs_of[job][0].ad["CurrentHosts"])
        assert sorted(nodes) == list(range(count)), sim.story(job)


@rule(AT_A_START)
def local_jobs_run_at_home_and_within_their_limit(sim, run):
    if int(run.ad["JobUniverse"]) in (Universe.LOCAL, Universe.SCHEDULER):
        assert run.ad["KunturSubmitHost"] == f'"{run.worker.name}"', run.job
        here = [one for one in run.worker.runs.values() if one.alive and not sim.is_forced(one.job)]
        assert sum(int(one.ad["JobUniverse"]) == Universe.LOCAL for one in here) <= MOST_LOCAL


@grid.move(4)
def remote_job_gets_on(sim):
    if remote := sim.pick(list(sim.service.jobs.values())):
        if remote.has_started or sim.rng.random() < 0.2:
            remote.outcome = remote.outcome or sim.rng.choice(OUTCOMES)
        remote.has_started = True


@grid.move(0.7)
def service_goes_down_or_comes_back(sim):
    sim.service.is_down = sim.rng.random() < 0.35


@grid.calms
def remote_jobs_succeed(sim):
    sim.service.is_down = False
    for remote in sim.service.jobs.values():
        remote.has_started, remote.outcome = True, remote.outcome or OUTCOMES[0]
    for worker, run in sim.runs():
        for _ in range(3 * bool(run.watcher)):
            worker.advance(run)


@promise(2, ALWAYS)
def a_grid_job_has_one_remote_job_at_a_time(sim):
    if submitted := sim.service.submitted:
        assert len(set(submitted)) == len(submitted), "an attempt was submitted twice"
        jobs = [remote.job for remote in sim.service.jobs.values()]
        assert len(set(jobs)) == len(jobs), Counter(jobs)


@promise(7, AT_THE_END)
def no_remote_job_is_left(sim):
    left = [one.job for one in sim.service.jobs.values() if not sim.is_forced(one.job)]
    assert not left, left
