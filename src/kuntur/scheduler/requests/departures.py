"""What the scheduler holds of a user who has left, and its deletion."""

from collections.abc import Iterator
from contextlib import contextmanager

from kuntur.model.access_protocol import RemoveUser
from kuntur.model.identity import courier_name, courier_place
from kuntur.scheduler.fairshare.groups import NICE
from kuntur.scheduler.jobs.job import Cluster
from kuntur.scheduler.requests import priorities
from kuntur.scheduler.state.state import State


def clusters(state: State, user: str) -> list[Cluster]:
    return list(state.queue_use.by_owner[user].clusters)


def accounts(state: State, user: str) -> list[str]:
    """Return the names of the user's fair-share accounts, those in groups included."""
    known, domain = state.matchmaker.accounts, state.settings.uid_domain
    own = {f"{user}@{domain}", *(f"{group}.{user}@{domain}" for group in known.groups.named)}

    def is_own(name: str) -> bool:
        group, dot, rest = name.rpartition(f".{user}@")
        return (f"{group.lower()}{dot}{rest}" if dot else name) in own

    return sorted(name for name in known.named if is_own(name.removeprefix(NICE)))


@contextmanager
def without_events(state: State, user: str) -> Iterator[None]:
    """Write nothing to the user's event logs, and send the user no mail, inside this context."""
    couriers = {cluster.courier for cluster in clusters(state, user)}
    state.outbox.muted |= couriers
    try:
        yield
    finally:
        state.outbox.muted -= couriers


def finish(state: State, user: str, points: dict[str, str]) -> dict[str, tuple[str, int]]:
    """Delete the accounts and couriers' tasks of a user who has no jobs left, and have each submit
    host delete the user's files. Return each host's courier and task."""
    for name in accounts(state, user):
        priorities.edit(state, {"action": "delete", "name": name})
    outbox = state.outbox
    for courier in [name for name in outbox.pending if courier_place(name)[0] == user]:
        for id in list(outbox.pending[courier]):
            outbox.finish(courier, id)
    couriers = {host: courier_name(user, point) for host, point in points.items()}
    return {host: (name, outbox.post(name, RemoveUser())) for host, name in couriers.items()}
