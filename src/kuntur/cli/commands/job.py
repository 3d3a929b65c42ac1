"""htcondor job: submits a submit file, or describes the state of a job."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from kuntur.batches.counting import tallies
from kuntur.cli.arguments.connect import connect
from kuntur.cli.arguments.options import JSON, Command, Option, printed_json, warn
from kuntur.cli.arguments.selection import job_id
from kuntur.cli.arguments.verbs import Verbs, dispatch
from kuntur.cli.render.progress import in_words
from kuntur.cli.render.sources import Jobs
from kuntur.cli.render.tables import printable
from kuntur.errors import KunturError
from kuntur.model.codes import Status

SUBMIT = Command(
    "htcondor job submit FILE", "Queue a submit file's jobs. For more options, use condor_submit."
)
STATUS = Command(
    "htcondor job status ID",
    "Show the state of a job. For a cluster of several jobs, count them by state.",
    [Option("skip-history", "", "Do not look among the jobs that have left the queue."), JSON],
)
ATTRIBUTES = (
    "JobStatus ServerTime QDate EnteredCurrentStatus RemoteHost HoldReason RemoveReason ExitCode "
    "ExitSignal RequestCpus RequestMemory MemoryUsage RemoteWallClockTime NumJobStarts NumHolds"
)


def main(argv: list[str]) -> int:
    return dispatch("job", VERBS, argv)


def submit(argv: list[str]) -> int:
    from kuntur import config
    from kuntur.client.submitting import Submitter, queue

    words = SUBMIT.parse(argv).words
    if len(words) != 1:
        raise KunturError("name one submit file", f"usage: {SUBMIT.usage}")
    submitter = Submitter(connect, config.load())
    context = submitter.context()
    text = context.files.read(words[0], "submit file")
    clusters = submitter.submission(context).read(text, words[0])
    for warning in (*context.warnings, *queue(submitter.pool(), clusters)):
        warn(warning)
    for new in clusters:
        print(f"Job {new['id']} was submitted.")
    return 0


def status(argv: list[str]) -> int:
    arguments = STATUS.parse(argv)
    if len(arguments.words) != 1 or not (job := job_id(arguments.words[0])):
        raise KunturError("name one job, as 12 or 12.3", f"usage: {STATUS.usage}")
    pool, names = connect(), ATTRIBUTES.split()
    for tally in tallies(pool, {"ids": [job.partition(".")[0]]}):
        counts, awaits = Counter(tally["counts"]), ", ".join(tally["awaits"])
        ad = None
        if counts.total() > 1 and "." not in job:
            lines = [f"Cluster {job} has {counts.total()} jobs: {in_words(counts)}."]
        else:
            rows = list(Jobs(pool, "queue", {"ids": [job]}).rows(names))
            if not (rows or arguments.has("skip-history")):
                rows = list(Jobs(pool, "history", {"ids": [job]}).rows(names))
            ad = dict(zip(names, rows[0], strict=True)) if rows else None
            lines = list(_status_lines(job, ad)) if ad else []
        if lines:
            lines += [f"It runs after {awaits} has succeeded."] if awaits and counts["idle"] else []
            if not printed_json(arguments, {"id": job, "cluster": tally["counts"], "ad": ad}):
                print("\n".join(map(printable, lines)))
            return 0
    raise KunturError(f"there is no job {job}", "see condor_q and condor_history")


def _status_lines(job: str, ad: dict[str, Any]) -> Iterator[str]:
    """Yield the sentences of `htcondor job status` for one job."""

    def age(name: str) -> timedelta:
        return timedelta(seconds=max(ad["ServerTime"] - ad[name], 0))

    state, since = Status(ad["JobStatus"]), age("EnteredCurrentStatus")
    if state == Status.COMPLETED:
        signal = ad["ExitSignal"]
        how = f"was killed by signal {signal}" if signal else f"exited with code {ad['ExitCode']}"
        yield f"Job {job} has completed."
        yield f"It {how} {since} ago, after {timedelta(seconds=int(ad['RemoteWallClockTime']))}."
    elif state == Status.REMOVED:
        yield f"Job {job} was removed {since} ago: {ad['RemoveReason']}"
    else:
        place = f" on {ad['RemoteHost']}" if ad["RemoteHost"] else ""
        yield f"Job {job} is currently {state.name.lower()}{place}."
        yield f"It has been so for {since}" + (f": {ad['HoldReason']}" if ad["HoldReason"] else ".")
    yield f"It was submitted {age('QDate')} ago."
    used = f", and used {ad['MemoryUsage']} MB" if ad["MemoryUsage"] else ""
    yield f"It requested {ad['RequestCpus']} core(s) and {ad['RequestMemory']} MB of memory{used}."
    if ad["NumJobStarts"] > 1 or ad["NumHolds"]:
        yield f"It has started {ad['NumJobStarts']} time(s), with {ad['NumHolds'] or 0} hold(s)."


VERBS: Verbs = {
    "submit": (submit, "Queue the jobs of a submit file."),
    "status": (status, "Show the state of a job."),
}
