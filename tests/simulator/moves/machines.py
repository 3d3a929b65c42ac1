"""Owners come and go, people drain machines, they sleep and wake, and one fails every job."""

from simulator.access import ROOT
from simulator.desktops import Desktop
from simulator.kinds import ALWAYS, AT_AN_EVENT, AT_THE_END, Kind, rule
from simulator.moves.life import submit

from kuntur.model import runs
from kuntur.model.codes import FULL_DISK, Event, Hold
from kuntur.scheduler.fleet.quick_failures import MAX_EXCUSES, is_undecided

DESK = """
    NUM_CPUS = 3
    SLOT_TYPE_1 = cpus=1, memory=1G
    SLOT_TYPE_2 = auto
    SLOT_TYPE_2_PARTITIONABLE = true
    use POLICY : Desktop
    StartIdleTime = 4
    ContinueIdleTime = 3
    MaxSuspendTime = 6
    HIBERNATE = $(StateTimer) > 3 ? "RAM" : "NONE"
    HIBERNATE_COMMAND = /bin/false
    HIBERNATE_CHECK_INTERVAL = 1
    WAKE_TIMEOUT = 20
"""
DESKS = (
    DESK,
    DESK + "    SLOT_TYPE_1 = cpus=2, memory=2G\n",
    DESK + "    WANT_HOLD = MemoryUsage > 50\n    MAX_MEMORY_PER_USER = 2048\n",
    DESK + "    START = ($(START)) && ClockMin =!= -1\n    WAKE_SCHEDULE = * * * * *\n",
    DESK + "    use FEATURE : PartitionableSlot(3)\n    SLOT_TYPE_3_BACKFILL = true\n"
    "    NUM_SLOTS_TYPE_1 = 1\n    NUM_SLOTS_TYPE_2 = 1\n    SLOT_TYPE_3_RANK = 1 + 0 * Cpus\n",
)
REQUESTS = (
    {"action": "drain"},
    {"action": "drain", "pace": "fast", "then": "resume"},
    {"action": "drain", "pace": "quick", "check": "Cpus > 0"},
    {"action": "restart", "pace": "peaceful"},
    {"action": "restart"},
    {"action": "off"},
    {"action": "vacate"},
    {"action": "vacate", "pace": "fast", "constraint": 'State == "Claimed"'},
    {"action": "cancel"},
    *[{"action": "on"}] * 6,
)
NO_PROGRAM = runs.Fault(Hold.FAILED_TO_CREATE_PROCESS.value, 2, "The program is missing")

upkeep = Kind("upkeep")
desktops = Kind("desktops", jobs=('requirements = Machine == "desk"\nqueue 2',))
lemons = Kind(
    "lemons",
    jobs=("max_retries = 1\nqueue 10", "queue 6", 'rank = Machine == "lemon"\nqueue'),
    settings=("BAD_MACHINE_REST = 5",),
)


@upkeep.move(1.2)
def somebody_manages_a_machine(sim):
    names = [sim.rng.choice(list(sim.workers))]
    sim.ask(ROOT, "manage", sim.rng.choice(REQUESTS) | {"names": names})


@upkeep.move(0.5)
def a_machines_disk_fills_or_empties(sim):
    folder = sim.rng.choice(("/scratch", "", ""))
    sim.rng.choice(list(sim.workers.values())).readvertise(**{FULL_DISK: folder})


@upkeep.calms
def machines_are_put_back_in_service(sim):
    for worker in sim.workers.values():
        machine = sim.state.machines.get(worker.name)
        if worker.ad.get(FULL_DISK, '""') != '""' or (machine and "full" in machine.closed_reasons):
            worker.readvertise(**{FULL_DISK: ""})
    if sim.state.kv_table["drain"]:
        sim.ask(ROOT, "manage", {"action": "on", "names": list(sim.state.kv_table["drain"])})


@desktops.prepares
def desktops_join(sim):
    Desktop(sim, "NUM_CPUS = 0", "neighbour")
    Desktop(sim, sim.rng.choice(DESKS), "desk")


@desktops.move(1.5)
def owner_comes_or_goes(sim):
    desk = sim.workers["desk"]
    desk.typing, desk.deaf = sim.rng.random() < 0.3, sim.rng.random() < 0.3
    if desk.typing and desk.asleep:
        desk.wake()
    if desk.typing and desk.on:
        desk.renew()
        sim.check([jobs_yield_to_the_owner], desk)


@rule([])
def jobs_yield_to_the_owner(sim, desk):
    known = {id for id, running in desk.owner_policy.jobs.all.items() if running.known}
    for run in [run for run in desk.runs.values() if run.id in known]:
        assert run.paused or run.stop or run.ended, run.job


@desktops.move(0.3)
def slots_are_reconfigured(sim):
    sim.workers["desk"].configure(sim.rng.choice(DESKS))


@desktops.calms
def owner_leaves(sim):
    """A desktop is woken by hand only if it fails to wake, or the pool would not call it."""
    desk, machine = sim.workers["desk"], sim.state.machines.get("desk")
    desk.typing = False
    bar = machine.closed_reasons.get("asleep") if machine else None
    if desk.asleep and (not bar or "failed" in bar or "full" in machine.closed_reasons):
        desk.wake()


@rule(AT_THE_END)
def no_machine_that_is_awake_is_listed_as_asleep(sim):
    sim.settle()
    for name, machine in sim.state.machines.items():
        assert "asleep" not in machine.closed_reasons or sim.workers[name].asleep, name


@lemons.prepares
def a_lemon_joins(sim):
    sim.add_machine("lemon", cpus=3)
    submit(sim, lemons.jobs[0])


@lemons.move(8)
def the_lemon_fails_its_jobs(sim):
    lemon = sim.workers["lemon"]
    how = sim.rng.choice(({"exit": runs.Exit(127), "staged": True}, {"fault": NO_PROGRAM}))
    for run in lemon.runs.values():
        if run.alive and not run.paused:
            lemon.end(run, **how)


@rule(AT_AN_EVENT)
def a_jobs_failures_are_excused_only_a_few_times(sim, job, event):
    if event.code == Event.EVICTED:
        reasons = [one.details.get("Reason", "") for one in sim.events[job]]
        assert sum("is not counted" in reason for reason in reasons) <= MAX_EXCUSES, job


@rule(ALWAYS)
def no_failure_stays_undecided(sim):
    """Each is known to the part that decides, after a restart too, and has a time for that."""
    fleet = sim.state.fleet
    for id, job in sim.state.runs.items():
        if is_undecided(job.run):
            assert id in fleet.undecided and fleet.next_decision <= sim.state.now + 1, job
