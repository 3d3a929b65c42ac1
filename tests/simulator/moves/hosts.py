"""A shared pool: a second submit host, users without rights, and machines that are borrowed."""

from types import SimpleNamespace

import msgspec
from simulator.access import ROOT, Access
from simulator.kinds import AT_THE_END, Kind, promise
from simulator.moves.universes import HOST
from simulator.workers import Worker
from simulator.world import USERS

from kuntur.host.membership import Membership
from kuntur.manager.engine.members import Member
from kuntur.model import runs
from kuntur.model.identity import Peer
from kuntur.model.provisioning import AskDemand

ANNEX = Peer("annex", "submit", "annex")
DOMAIN = "borrowed"
MAX_GUESTS = 4
RESOURCES = {"Cpus": 2, "Memory": 2048, "Disk": 10**7, "GPUs": 0}

hosts = Kind("hosts", settings=(f"POOL_ADMINISTRATORS = {ROOT}",))


def share(sim):
    """Make a new manager that of a shared pool, but for the cryptography, which is slow."""
    members = sim.manager.engine.members
    members.own = Membership("hub", "manager", "", ["hub:9618"], "", "hub:9618", first=True)
    members.local = members.own.peer
    members._authority = SimpleNamespace(issue=lambda name, seconds: "", seal=lambda claim: "seal")
    if not members.find("hub"):
        members.put(Member("hub", "manager", "", sim.now, "hub:9618", first=True))
        members.put(Member(ANNEX.name, ANNEX.role, "", sim.now, "annex:9618"))


class Guest(Worker):
    """It joins as it first connects. Once it has left or been revoked, it never comes back."""

    def __init__(self, sim, name):
        super().__init__(sim, name, RESOURCES, {}, {})
        self.identity = Peer(name, "worker", name)
        sim.workers[name] = self

    def connect(self):
        engine = self.world.manager.engine
        if not (member := engine.members.find(self.name)):
            engine.members.put(Member(self.name, "worker", "", self.world.now, expires=2e9))
            engine.step_soon()
        elif member.revoked:
            self.leave()
        elif not engine.step_is_due:  # It gets its token only once that is committed.
            super().connect()

    def leave(self):
        self.lose_power()
        del self.world.workers[self.name]


def guests(sim):
    return [worker for worker in sim.workers.values() if isinstance(worker, Guest)]


@hosts.prepares
def a_second_submit_host_joins(sim):
    Access(sim, USERS, ANNEX)
    sim.workers[ANNEX.name] = agent = Worker(sim, ANNEX.name, RESOURCES, {}, HOST)
    agent.identity = ANNEX
    sim.to_borrow = [f"guest{number}.{DOMAIN}" for number in range(MAX_GUESTS)]
    sim.settle()


@hosts.move(0.6)
def a_machine_is_borrowed(sim):
    if sim.to_borrow and not guests(sim):
        Guest(sim, sim.to_borrow.pop())


@hosts.move(0.3)
def a_borrowed_machine_is_taken_back_or_revoked(sim):
    if not (guest := sim.pick(guests(sim))):
        return
    if sim.rng.random() < 0.5:
        guest.leave()
    else:
        guest.disowned = True
        sim.ask(ROOT, "revoke_host", {"name": guest.name})


@hosts.move(0.7)
def the_provisioner_asks(sim):
    alive = [*sim.to_borrow, *(guest.name for guest in guests(sim))]
    like = runs.Advertise(runs.PROTOCOL, "next", sim.workers["small"].ad, RESOURCES, {}, [])
    job = int((sim.pick(sim.unfinished()) or "0").partition(".")[0])
    asked = AskDemand(job, DOMAIN, alive, like, 2, "More machines are on their way.")
    sim.ask(ROOT, "demand", msgspec.to_builtins(asked))


@hosts.calms
def every_machine_is_taken_back(sim):
    for guest in guests(sim):
        guest.leave()
    if any(name.endswith(DOMAIN) for name in sim.state.machines):
        the_provisioner_asks(sim)


@hosts.move(1.2)
def user_meddles_with_anothers_job(sim):
    if not (job := sim.pick(sim.unfinished())):
        return
    user = sim.rng.choice([user for user in USERS if user != sim.owners[job]])
    edit = {"action": "edit", "attributes": {"Meddled": "true"}}
    action = sim.rng.choice((edit, {"action": "hold"}, {"action": "remove"}))

    def acted(answer):
        sim.check([no_user_changes_anothers_job], answer)

    def read(answer):
        sim.check([no_user_reads_anothers_environment], user, answer)

    sim.ask(user, "act", action | {"select": {"ids": [job]}}, acted)
    select = {"constraint": sim.rng.choice(("true", f'Environment =!= "SECRET={user}"'))}
    query = {"source": "queue", "select": select, "columns": ["Owner", "Environment"]}
    sim.ask(user, "ads", query, read)


@promise(6, [])
def no_user_changes_anothers_job(sim, answer):
    assert not answer["done"], answer


@promise(6, [])
def no_user_reads_anothers_environment(sim, user, answer):
    assert all(user in ad.get("Environment", user) for ad in answer["ads"]), user


@promise(6, AT_THE_END)
def a_refused_edit_leaves_no_trace(sim):
    assert not [job for job, ad in sim.history.items() if "Meddled" in ad]
