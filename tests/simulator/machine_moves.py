"""What happens to machines: owners come and go, people drain them, they sleep and wake."""

from simulator.moves import MOVES, move, user_submits

MOVES["machines"] = {}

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
    WAKE_TIMEOUT = 30
"""
REQUESTS = (
    {"action": "drain"},
    {"action": "drain", "pace": "fast", "then": "resume"},
    {"action": "restart", "pace": "peaceful"},
    {"action": "restart"},
    {"action": "off"},
    {"action": "vacate"},
    {"action": "cancel"},
    *[{"action": "on"}] * 5,
)


@move("machines", 1.5)
def owner_comes_or_goes(sim):
    desk = sim.workers["desk"]
    desk.typing = sim.rng.random() < 0.3
    if desk.typing and desk.asleep:
        desk.wake()
    if desk.typing and desk.on:
        sim.tick(0.01)
        known = {id for id, tenant in desk.steward.tenants.all.items() if tenant.known}
        for run in [run for run in desk.runs.values() if run.id in known]:
            assert run.paused or run.stop or run.ended, f"{run.job} did not yield"


@move("machines", 0.5)
def user_submits_to_the_submit_host(sim):
    user_submits(sim, f"universe = {sim.rng.choice(('local', 'scheduler'))}\nqueue 3")


@move("machines", 1)
def somebody_manages_a_machine(sim):
    names = [sim.rng.choice(list(sim.workers))]
    sim.access.ask("ana", "manage", sim.rng.choice(REQUESTS) | {"names": names})


@move("machines", 0.3)
def slots_are_reconfigured(sim):
    sim.workers["desk"].configure(DESK + sim.rng.choice(("", "SLOT_TYPE_1 = cpus=2, memory=2G")))


def calm(sim):
    """The owner leaves, and every machine is put back in service."""
    desk = sim.workers["desk"]
    desk.typing = False
    if desk.asleep:
        desk.wake()
    sim.access.ask("ana", "manage", {"action": "on", "all": True})
