"""Receives messages from agents and access points, and refuses those about another host."""

import asyncio
import logging

from kuntur.classad import load
from kuntur.errors import KunturError
from kuntur.manager.engine.engine import Engine
from kuntur.manager.server.chirp_limits import without_forbidden_edits
from kuntur.manager.server.dispatch import Calls
from kuntur.manager.server.usage_batching import UsageReports
from kuntur.model.access_protocol import Call, CourierReady, FromAccess
from kuntur.model.codes import FULL_DISK, Hold
from kuntur.model.identity import Peer, courier_place
from kuntur.model.runs import (
    Advertise,
    Evicting,
    FromAgent,
    Measured,
    Readvertise,
    Renew,
    Reply,
    SlotShape,
    WorkerMessage,
)
from kuntur.net.link import Link
from kuntur.scheduler.core import Disconnected, FromMachine
from kuntur.scheduler.machines.machine import Closed

log = logging.getLogger(__name__)


class Links:
    """Serves the connections of agents and access points."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.calls = Calls(engine)
        self._usage = UsageReports(engine)
        self._answering: set[asyncio.Task[None]] = set()

    async def serve_agent(self, link: Link[FromAgent], peer: Peer | None = None) -> None:
        """Handle an agent's messages until it disconnects. No `peer` means the local agent."""
        engine, name = self._engine, None
        link.on_bad_message = lambda run, cause: self._hold(peer.name if peer else None, run, cause)
        try:
            async for batch in link.batches():
                for message in batch:
                    if violation := self._violation(message, peer):
                        return await link.refuse(violation)
                    try:
                        if isinstance(message, Advertise) and name is None:
                            name = message.name
                            self._register_agent(message, link)
                        if name is not None and engine.agents.get(name) is link:
                            self._handle(name, message, peer)
                    except Exception as error:
                        engine.roll_back(error, sure=True)
        finally:
            engine.fleet.on_disconnect(name or "", link)
            if name is not None and engine.agents.get(name) is link:
                del engine.agents[name]
                engine.handle(Disconnected(name))

    def _handle(self, name: str, message: FromAgent, peer: Peer | None) -> None:
        fleet = self._engine.fleet
        if isinstance(message, Reply):
            fleet.on_reply(name, message)
            self._engine.step_soon()
            return
        if isinstance(message, Renew):
            fleet.agents[name].disks = message.disks
        elif isinstance(message, Advertise):
            fleet.on_advertise(name, message)
        if isinstance(message, Advertise) and peer and peer.role == "submit":
            self._offer_slots(message)
        if isinstance(message, Measured):
            self._usage.take(name, message)
        elif (
            isinstance(message, Evicting)
            and (why := message.hold)
            and why.code == Hold.INTERNAL_ERROR
        ):
            self._hold(name, message.run, f"on {name}, {why.reason:.300}")
        else:
            self._note_disk_space(name, message)
            self._engine.handle(
                FromMachine(name, without_forbidden_edits(self._engine, name, message))
            )

    def _hold(self, name: str | None, run: int, cause: str) -> bool:
        """Hold a run's job if the run is on the machine `name`. None means the local agent."""
        job = self._engine.state.runs.get(run)
        if not (job and job.run and name in (None, job.run.claim.machine)):
            return False
        self._engine.hold_run(run, cause)
        return True

    def _register_agent(self, advert: Advertise, link: Link[FromAgent]) -> None:
        """Make `link` the machine's connection, unless the machine is suspended after errors."""
        name = advert.name
        if (wait := self._engine.suspects.suspended.get(name, 0) - self._engine.state.now) > 0:
            asyncio.get_running_loop().call_later(wait, link.close_soon)  # It then reconnects.
            return
        if before := self._engine.agents.get(name):
            before.close_soon()
        self._engine.agents[name] = link
        state = self._engine.state
        state.reopen_machine(state.machine(name), Closed.STOPPING)
        self._engine.fleet.on_connect(link, advert)
        self._engine.members.note_version(name, self._engine.fleet.agents[name].version)

    def _offer_slots(self, advert: Advertise) -> None:
        """Open or close a submit host's slots, as its SUBMIT_HOST_RUNS_JOBS says."""
        state = self._engine.state
        if advert.ad.get("SubmitHostRunsJobs") == "true":
            state.reopen_machine(state.machine(advert.name), Closed.SUBMIT)
        else:
            why = "is only a submit host; SUBMIT_HOST_RUNS_JOBS there changes that"
            state.close_machine(state.machine(advert.name), Closed.SUBMIT, why)

    def _note_disk_space(self, name: str, message: WorkerMessage) -> None:
        """Close a machine that reports a full disk, and reopen it when it has space again."""
        if isinstance(message, Advertise) or (
            isinstance(message, Readvertise) and FULL_DISK in message.ad
        ):
            state, directory = self._engine.state, message.ad.get(FULL_DISK, '""')
            if directory == '""':
                state.reopen_machine(state.machine(name), Closed.FULL)
            else:
                why = f"takes no jobs until there is space in {directory[:300]}: its disk is full"
                state.close_machine(state.machine(name), Closed.FULL, why)

    def _violation(self, message: FromAgent, peer: Peer | None) -> str:
        """Return why a remote agent's message must be refused, or "" if it is valid."""
        if peer is None:
            return ""
        if isinstance(message, Advertise) and message.name != peer.name:
            return f"the ad of {message.name[:80]!r}, which is not its name"
        if isinstance(message, Advertise | Readvertise):
            return _violation_in_ad(message)
        job = self._engine.state.runs.get(getattr(message, "run", 0))
        if job and job.run and job.run.claim.machine != peer.name:
            return f"news of run {job.run.id}, which is another machine's"
        return ""

    async def serve_access(self, link: Link[FromAccess], peer: Peer | None = None) -> None:
        """Handle an access point's messages until it disconnects."""
        engine, peer = self._engine, peer or self._engine.members.local
        if before := engine.access_points.get(peer.point):
            before.close_soon()
        engine.access_points[peer.point] = link
        engine.members.welcome(peer)
        for courier, pending in list(engine.state.outbox.pending.items()):
            if pending and courier_place(courier)[1] == peer.point:
                engine.handle(CourierReady(courier))  # Its tasks make the access point start it.
        try:
            async for batch in link.batches():
                for message in batch:
                    if isinstance(message, Call):
                        task = asyncio.create_task(self._answer(link, message, peer))
                        self._answering.add(task)
                        task.add_done_callback(self._answering.discard)
                    elif courier_place(message.owner)[1] == peer.point:
                        engine.handle(message)
                    else:
                        return await link.refuse("news of another host's courier")
        finally:
            if engine.access_points.get(peer.point) is link:
                del engine.access_points[peer.point]

    async def _answer(self, link: Link[FromAccess], call: Call, peer: Peer) -> None:
        link.send(await self.calls.answer(call, peer))


def _violation_in_ad(message: Advertise | Readvertise) -> str:
    """Return why an agent's advertisement must be refused, or "" if it is valid."""
    ads = [message.ad]
    if isinstance(message, Readvertise):
        ads += message.slots
    else:
        ads += [slot.ad for slot in message.slots]
        ads += [ad for devices in message.devices.values() for ad in devices.values()]
        if (
            min(message.resources.values(), default=0) < 0
            or message.devices.keys() - message.resources
            or {"Cpus", "Memory", "Disk"} - message.resources.keys()
            or not all(_fits_machine(slot, message) for slot in message.slots)
        ):
            return "an ad whose resources make no sense"
    try:
        for ad in ads:
            for text in ad.values():
                load(text)
    except KunturError as error:
        return f"an ad that does not parse: {error.cause}"
    return ""


def _fits_machine(slot: SlotShape, machine: Advertise) -> bool:
    """Whether a slot has the machine's kinds of resources, and no more of any than it."""
    if set(slot.amounts) != set(machine.resources) or set(slot.devices) != set(machine.devices):
        return False
    known = all(machine.devices[kind].keys() >= set(ids) for kind, ids in slot.devices.items())
    return known and all(0 <= n <= machine.resources[kind] for kind, n in slot.amounts.items())
