"""The scheduler universe job that runs a provisioner. Its ad shows the provisioner's state."""

import os
import sys
import time

from msgspec import Struct, field, structs

from kuntur import config
from kuntur.classad import quote, unparse
from kuntur.client.pool import Pool
from kuntur.client.submitting import Submitter, queue, scheduler_job
from kuntur.errors import KunturError
from kuntur.host import slurm
from kuntur.macros import Definition
from kuntur.model.codes import Status
from kuntur.provision.plan import Plan
from kuntur.submit.words import join_words

LOG = "provisioner.log"
LEAVING_SECONDS = 120


class Report(Struct, rename=lambda name: f"Slurm{name.title().replace('_', '')}"):
    """What the provisioner writes in its ad."""

    allocations: str = ""  # The ids of those that it watches.
    running: int = 0
    pending: int = 0
    pending_reason: str = ""
    failures: int = 0
    failure: str = ""  # The last.
    failed_at: int = 0
    retry_at: int = 0
    error: str = field(default="", name="SlurmTrouble")  # Why the last poll failed.
    has_polled: bool = field(default=False, name="SlurmHasLooked")


class Provisioner(Struct):
    """A provisioner, as the ad of its job describes it."""

    job: int
    status: int
    owner: str
    name: str
    partition: str
    directory: str = field(name="folder")
    ceiling: int
    is_stopping: bool
    hold_reason: str
    report: Report

    @property
    def is_removed(self) -> bool:
        return self.status in (Status.REMOVED, Status.COMPLETED)

    def fault(self) -> KunturError | None:
        """Return the error that keeps the provisioner from working, if there is one."""
        report, log = self.report, os.path.join(self.directory, LOG)
        if self.status == Status.HELD:
            cause = f"its job {self.job} is held: {self.hold_reason}"
            return KunturError(cause, f"fix that, then run `condor_release {self.job}`")
        if self.status == Status.IDLE:
            fix = f"see `kuntur why {self.job}`, and {log}"
            return KunturError(f"its job {self.job} is not running", fix)
        if report.error:
            return KunturError(report.error, f"it keeps trying; see {log}")
        if report.failures:
            when = time.strftime("%H:%M:%S", time.localtime(report.retry_at))
            cause = f"allocations are failing ({report.failures} in a row). {report.failure}"
            return KunturError(cause, f"fix that; see {self.directory}. It tries again from {when}")
        return None


FACTS = {
    "ClusterId": 0,
    "JobStatus": 0,
    "Owner": "",
    "SlurmName": "",
    "SlurmPartition": "",
    "SlurmFolder": "",
    "SlurmMax": 0,
    "SlurmStopping": False,
    "HoldReason": "",
}
REPORTED = {one.encode_name: one.default for one in structs.fields(Report)}


def find(pool: Pool, job: int | None = None) -> list[Provisioner]:
    """Return the pool's provisioners, oldest first.

    An attribute of a wrong type counts as unset.
    """
    defaults = FACTS | REPORTED
    constraint = "JobUniverse == 7 && isString(SlurmName) && isString(SlurmFolder)"
    rows = pool.rows(
        {
            "source": "queue",
            "select": {"constraint": constraint, "ids": [str(job)] if job else []},
            "columns": list(defaults),
        }
    )
    found = []
    for row in rows:
        pairs = zip(row, defaults.values(), strict=True)
        cells = [cell if type(cell) is type(default) else default for cell, default in pairs]
        found.append(Provisioner(*cells[: len(FACTS)], Report(*cells[len(FACTS) :])))  # type: ignore[arg-type, call-arg]
    return found


def edit(pool: Pool, job: int, values: dict[str, int | str]) -> None:
    attributes = {name: unparse(value) for name, value in values.items()}
    pool.act({"action": "edit", "select": {"ids": [str(job)]}, "attributes": attributes})


def publish(pool: Pool, job: int, report: Report) -> None:
    edit(pool, job, dict(zip(REPORTED, structs.astuple(report), strict=True)))


def submit(pool: Pool, plan: Plan, ceiling: int) -> int:
    """Queue a provisioner's job, and return its cluster."""

    def literal(text: str) -> str:
        return text.replace("$", "$(DOLLAR)")

    directory = literal(join_words([plan.directory]).replace('"', '""'))
    commands = {
        **scheduler_job(f"slurm:{plan.name}", exit_policy="ExitCode =?= 0"),
        "executable": literal(sys.executable),
        "arguments": f'"-P -m kuntur.provision $(ClusterId) {directory}"',
        "getenv": f"KUNTUR_* {slurm.VARIABLES}",
        "error": "provisioner.err",
        "notification": "never",
        "job_max_vacate_time": str(LEAVING_SECONDS),
        "MY.SlurmName": quote(plan.name),
        "MY.SlurmPartition": literal(quote(plan.partition)),
        "MY.SlurmFolder": literal(quote(plan.directory)),
        "MY.SlurmMax": str(ceiling),
    }
    submitter, where = Submitter(lambda: pool, config.load()), "kuntur slurm start"
    submitter.refuse_spooling(where)
    before = [Definition(name, text, where) for name, text in commands.items()]
    context = submitter.context(plan.directory)
    clusters = submitter.submission(context, before=before, warn_unused=False).read("queue", where)
    queue(pool, clusters)
    return clusters[0]["id"]
