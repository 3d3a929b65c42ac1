"""Puts a job's events in the outbox, for each log that it names."""

from typing import Any

from kuntur.classad import UNDEFINED, Scope, evaluate, unparse
from kuntur.classad.lookup import names, number, string
from kuntur.model.access_protocol import MOST_EVENTS, LogEvent
from kuntur.model.api import Attributes
from kuntur.model.codes import Event
from kuntur.model.records import Run
from kuntur.model.runs import Ended, Exit
from kuntur.scheduler.jobs.job import Cluster, Job
from kuntur.scheduler.state.state import State

LOGS = ("userlog", "dagmannodeslog")
SUBMIT_NOTES = {"LogNotes": "submiteventnotes", "UserNotes": "submiteventusernotes"}
SHAPES_SUBMIT_EVENT = frozenset({*LOGS, *SUBMIT_NOTES.values()})


def log(state: State, job: Job, code: Event, details: dict[str, Any], at: float = 0) -> None:
    for event in events(state, job, code, details, at):
        state.outbox.post(job.cluster.courier, event)


def announce(state: State, job: Job, code: Event, details: dict[str, Any]) -> None:
    """Log a change of status. If it stops a run, the event waits for that run's outputs."""
    if job.run and job.run.stop:
        job.run.stop.events += events(state, job, code, details)
    else:
        log(state, job, code, details)


def events(
    state: State, job: Job, code: Event, details: dict[str, Any], at: float = 0
) -> list[LogEvent]:
    """Build an event for each of the job's logs, and any job ad information events."""
    paths = [path for key in LOGS if (path := string(job, key))]
    if not paths:
        return []
    entries = [(code, details)]
    if wanted := names(job, "jobadinformationattrs"):
        plain = {n: unparse(item) for n, item in details.items() if not isinstance(item, dict)}
        shown = plain | values_of(job, wanted, state.now)
        shown["TriggerEventTypeNumber"] = str(code.value)
        entries.append((Event.JOB_AD_INFORMATION, {"Attributes": shown}))
    return [
        LogEvent(
            path, code.value, job.cluster.id, job.proc, at or state.now, details, len(job.members)
        )
        for path in paths
        for code, details in entries
    ]


def log_submitted(state: State, jobs: list[Job]) -> None:
    """Log the submit events of consecutive jobs of one template, in as few tasks as possible."""
    template = jobs[0].template
    alike = SHAPES_SUBMIT_EVENT.isdisjoint(template.varying)
    most = MOST_EVENTS if alike and "jobadinformationattrs" not in template.spellings else 1
    for job in jobs[::most]:
        notes = {name: text for name, key in SUBMIT_NOTES.items() if (text := string(job, key))}
        for event in events(state, job, Event.SUBMIT, _submit_host(job.cluster) | notes):
            event.count = min(most, jobs[-1].proc - job.proc + 1)
            state.outbox.post(job.cluster.courier, event)


def log_cluster(state: State, cluster: Cluster, code: Event) -> None:
    made = cluster.record.made
    details = _submit_host(cluster) | {
        "Materialized": made,
        "Complete": made == cluster.total,
    }
    for key in LOGS:
        if path := string(cluster.templates[0], key):
            event = LogEvent(path, code.value, cluster.id, -1, state.now, details)
            state.outbox.post(cluster.courier, event)


def _submit_host(cluster: Cluster) -> dict[str, Any]:
    return {"SubmitHost": f"<{string(cluster.templates[0], 'scheddname')}>"}


def values_of(scope: Scope, wanted: list[str], now: float) -> Attributes:
    found = {name: evaluate(scope.lookup(name.lower()), scope, now=now) for name in wanted}
    return {name: unparse(item) for name, item in found.items() if item is not UNDEFINED}


def account(state: State, job: Job, run: Run, ended: Ended) -> dict[str, Any]:
    """Return the usage and exit status for the event that ends a run."""
    usage, machine = ended.usage, state.machines.get(run.claim.machine)
    seconds = max(state.now - run.since, 1)
    used = {
        "cpus": round((usage.user_cpu + usage.system_cpu) / seconds, 2),
        "memory": -(-usage.memory_kib // 1024),
        "disk": usage.disk_kib,
    }
    spellings = machine.spellings if machine else {}
    resources = {
        spellings.get(kind, kind.title()): [used.get(kind), number(job, f"request{kind}"), amount]
        for kind, amount in run.claim.amounts.items()
    }
    if began := number(job, "jobcurrentstartexecutingdate"):
        for row, since in (("TimeExecute", max(began, run.since)), ("TimeSlotBusy", run.since)):
            resources[row] = [int(max(state.now - since, 0)), None, None]
    return {
        "RunUserCpu": usage.user_cpu,
        "RunSysCpu": usage.system_cpu,
        "TotalUserCpu": number(job, "cumulativeremoteusercpu") or 0,
        "TotalSysCpu": number(job, "cumulativeremotesyscpu") or 0,
        "SentBytes": usage.bytes_out,
        "ReceivedBytes": usage.bytes_in,
        "TotalSentBytes": int(number(job, "bytesrecvd") or 0),
        "TotalReceivedBytes": int(number(job, "bytessent") or 0),
        "Resources": resources,
        **exit_details(ended.exit),
    }


def exit_details(exit: Exit | None) -> dict[str, Any]:
    if exit is None:
        return {}
    return {"TerminatedBySignal" if exit.by_signal else "ReturnValue": exit.number}


NO_USAGE: dict[str, Any] = {
    **dict.fromkeys(("RunUserCpu", "RunSysCpu", "TotalUserCpu", "TotalSysCpu"), 0.0),
    **dict.fromkeys(("SentBytes", "ReceivedBytes", "TotalSentBytes", "TotalReceivedBytes"), 0),
    "Resources": {},
}
