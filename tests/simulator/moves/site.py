"""The site changes its policies, and stops and starts its hosts."""

from simulator.access import ROOT
from simulator.kinds import Kind

site = Kind(
    "site",
    settings=(
        "",
        "SYSTEM_PERIODIC_HOLD = MemoryUsage > 60 && NumHolds =?= undefined\n"
        "SYSTEM_PERIODIC_RELEASE = HoldReasonCode == 26\nSYSTEM_MAX_RELEASES = 1",
        "SYSTEM_PERIODIC_REMOVE = NumJobStarts > 2\nGRACEFULLY_REMOVE_JOBS = false",
        "SYSTEM_PERIODIC_VACATE = JobStatus == 3 || MemoryUsage > 80 && NumJobStarts == 1",
        "SYSTEM_PERIODIC_HOLD = Owner > 1\nSYSTEM_JOB_MACHINE_ATTRS = Cpus",
        "NEGOTIATOR_PRE_JOB_RANK = TARGET.Edits * Cpus",
        'NEGOTIATOR_SLOT_CONSTRAINT = State != "Owner" && Memory > 0',
        "SUBMIT_REQUIREMENT_NAMES = some\nSUBMIT_REQUIREMENT_some = RequestMemory > 0",
    ),
)


@site.move(0.5)
def site_is_reconfigured(sim):
    kind = sim.rng.choice([kind for kind in sim.kinds.values() if len(kind.settings) > 1])
    sim.settings[kind.name] = sim.rng.choice(kind.settings)
    sim.reconfigure()


@site.move(0.15)
def host_is_stopped(sim):
    sim.ask(ROOT, "close", {"grace": sim.rng.choice((0, 5))})


@site.move(0.8)
def hosts_are_started(sim):
    for point in sim.points:
        point.ask(ROOT, "open", {})


@site.calms
def hosts_stay_started(sim):
    machines = sim.state.machines.values()
    if sim.manager.engine.scheduler.closed or any(
        "stopping" in one.closed_reasons for one in machines
    ):
        hosts_are_started(sim)
