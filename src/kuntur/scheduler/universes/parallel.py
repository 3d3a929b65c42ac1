"""Combines the reports of a parallel job's nodes into the state and the result of its run."""

from typing import Any

from msgspec.structs import replace

from kuntur.classad.lookup import string
from kuntur.model.api import Attributes
from kuntur.model.codes import Event
from kuntur.model.records import Gang, Run
from kuntur.model.runs import AttachRun, EditRun, Ended, Usage
from kuntur.scheduler.actions import job_actions
from kuntur.scheduler.actions.user_log import account, log
from kuntur.scheduler.jobs.parallel_nodes import Node
from kuntur.scheduler.state.state import State

LINGER_SECONDS = 3  # After node 0, for nodes that are about to end by themselves.
TOTALS = {  # A node has no runs but this one.
    **{f"Total{name}": f"Run{name}" for name in ("UserCpu", "SysCpu")},
    **{f"Total{name}": name for name in ("SentBytes", "ReceivedBytes")},
}


def _gang(node: Node) -> tuple[Run, Gang]:
    run = node.whole.run
    assert run and run.gang
    return run, run.gang


def on_started(state: State, node: Node, details: dict[str, Any], at: float) -> bool:
    """Record that a node has started. Return True once all nodes have."""
    gang = _gang(node)[1]
    log(state, node.whole, Event.NODE_EXECUTE, details | {"Node": node.number}, at)
    gang.started += 1
    _set_stop_time(state, node)
    return gang.started == len(gang.runs)


def _set_stop_time(state: State, node: Node) -> None:
    """Set when the remaining nodes are stopped. No node is stopped before all have started."""
    gang = _gang(node)[1]
    if gang.outcome and gang.started == len(gang.runs):
        gang.stop_deadline = state.now + LINGER_SECONDS
        state.to_review.append(node.whole)


def on_call(state: State, node: Node, number: int, key: str) -> None:
    """Pass on one node's request for a shell in another node."""
    runs = _gang(node)[1].runs
    if 0 <= number < len(runs) and runs[number].id in state.runs:
        state.order(runs[number], AttachRun(runs[number].id, key, is_from_node=True))


def send_to_other_nodes(state: State, node: Node, attributes: Attributes) -> None:
    """Send the attributes that one node has set with chirp to the other nodes."""
    for other in state.nodes(_gang(node)[0]):
        if other.run and other is not node:
            state.order(other.run, EditRun(other.run.id, attributes))


def usage(state: State, node: Node) -> Usage:
    """Return the usage of all nodes together.

    Time and bytes are summed. Memory and disk are the largest node's, since requests are per node.
    """
    run, gang = _gang(node)
    parts = [one.usage for one in state.nodes(run) if one.usage]
    parts += (ended.usage for ended in gang.ended.values())
    return Usage(
        sum(part.user_cpu for part in parts),
        sum(part.system_cpu for part in parts),
        max(part.memory_kib for part in parts),
        max(part.disk_kib for part in parts),
        sum(part.bytes_in for part in parts),
        sum(part.bytes_out for part in parts),
    )


def on_ended(state: State, node: Node, run: Run, ended: Ended) -> Ended | None:
    """Record that a node has ended. If it was the last, return the end of the whole run."""
    job, (whole, gang) = node.whole, _gang(node)
    state.drop_node(node)
    gang.ended[node.number] = ended
    if ended.exit:
        details = account(state, node, run, ended) | {"Node": node.number, "Resources": {}}
        details |= {total: details[part] for total, part in TOTALS.items()}
        log(state, job, Event.NODE_TERMINATED, details)
    before, gang.outcome = gang.outcome, _outcome(node, run, ended)
    if len(gang.ended) < len(gang.runs):
        if not (outcome := gang.outcome) or outcome is before or whole.stop:
            return None
        if outcome.exit and not outcome.fault:
            _set_stop_time(state, node)
        else:
            job_actions.stop(
                state, job, outcome.fault.reason if outcome.fault else outcome.lost, "killsig"
            )
        return None
    staged = any(one.staged for one in gang.ended.values())
    return replace(gang.outcome or gang.ended[0], usage=usage(state, node), staged=staged)


def _outcome(node: Node, run: Run, ended: Ended) -> Ended | None:
    """Return how the run is to end, as known after this node's end. The first cause counts."""
    whole, gang = _gang(node)
    known, name = gang.outcome, f"Node {node.number} on {run.claim.machine}"
    fault = ended.fault and replace(ended.fault, reason=f"{name}: {ended.fault.reason}")
    loss = Ended(ended.usage, lost=f"{name} was lost. {ended.lost}", refused=ended.refused)
    if known and (known.fault or not known.exit):
        return known
    if known and known.exit:
        if fault and (ended.exit or not whole.stop):
            return replace(known, fault=fault)
        # An MPI program fails when it loses a node, long before the manager is sure of the loss.
        has_failed = known.exit.number or gang.started < len(gang.runs)
        return loss if ended.lost and has_failed else known
    if whole.stop:
        return Ended(ended.usage, lost=whole.stop.reason)
    if fault:
        return Ended(ended.usage, ended.exit, fault)
    if not ended.exit:
        return loss
    waits = string(node, "parallelshutdownpolicy").upper() == "WAIT_FOR_ALL"
    return ended if node.number == 0 and not waits else None
