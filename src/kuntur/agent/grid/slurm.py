"""Runs a job with `grid_resource = batch slurm`.

Slurm soon forgets a job that has ended, so the job keeps a record of its own, in a directory that
the submit host and the nodes share.
"""

import contextlib
import math
import os
import re
import shlex
import threading
from typing import NamedTuple

from kuntur.agent.grid.service import RemoteStatus, Service, UnavailableError, exited, failed
from kuntur.classad import UNDEFINED, Ad, unparse
from kuntur.classad.values import as_number
from kuntur.errors import KunturError
from kuntur.host import directories, slurm
from kuntur.host.clock import uptime
from kuntur.host.system import USUAL_UMASK
from kuntur.model.runs import Ended, Usage
from kuntur.submit.variables import job_variables
from kuntur.submit.words import job_arguments
from kuntur.transfer.files.tail import last_lines
from kuntur.transfer.sandbox.spec import SPOOLED

STARTED, EXITED, ERRORS = "started", "exited", "errors"  # The files of the record.
TRANSIENT = re.compile(
    r"(?i)unable to contact|timed out|did not answer|temporarily|zero bytes|connection re"
    r"|standby mode|MaxSubmit"
)
WAITING = ("PENDING", "CONFIGURING")
RUN_AGAIN = ("BOOT_FAIL", "NODE_FAIL", "PREEMPTED")
STOPPED = {
    "CANCELLED": "The job was cancelled in Slurm",
    "DEADLINE": "The job missed its deadline in Slurm",
    "OUT_OF_MEMORY": "The job ran out of memory in Slurm. Raise request_memory",
    "TIMEOUT": "The job reached its time limit in Slurm. Raise batch_runtime",
}


class Row(NamedTuple):
    """One job in the output of squeue."""

    id: str
    state: str
    reason: str

    @property
    def is_alive(self) -> bool:
        return self.state not in slurm.ENDED


class Cluster:
    """One Slurm cluster. All of a user's jobs share each squeue listing, to spare its
    controller."""

    def __init__(self, variables: dict[str, str], options: list[str]) -> None:
        self._variables, self._options = variables, options
        self._lock = threading.Lock()  # Guards the attributes below.
        self._listed_at = 0.0
        self._listing: dict[str, list[Row]] | KunturError = {}

    def run(self, program: str, *words: str, stdin: str = "") -> str:
        try:
            return slurm.run(program, *words, *self._options, stdin=stdin, more=self._variables)
        except KunturError as error:
            raise (
                UnavailableError(error.cause) if TRANSIENT.search(error.cause) else error
            ) from None

    def rows(self, name: str, since: float) -> list[Row]:
        """Return Slurm's jobs of this name, from a listing no older than the uptime `since`."""
        with self._lock:
            if self._listed_at < since:
                self._listed_at = uptime()
                try:
                    self._listing = self._list()
                except KunturError as error:
                    self._listed_at, self._listing = uptime(), error
            if isinstance(self._listing, KunturError):
                raise self._listing.with_traceback(None)
            return self._listing.get(name, [])

    def _list(self) -> dict[str, list[Row]]:
        options = "--noheader", "--all", "--states=all", f"--user={os.getuid()}"
        listing: dict[str, list[Row]] = {}
        for line in self.run("squeue", *options, "--format=%A|%T|%r|%j").splitlines():
            if len(cells := line.split("|")) == 4:
                listing.setdefault(cells[3], []).append(Row(*cells[:3]))
        return listing


_clusters: dict[str, Cluster] = {}


def _cluster(job: Ad) -> Cluster:
    own = job_variables(job)
    variables = {name: text for name, text in own.items() if name.startswith("SLURM_CONF")}
    variables["PATH"] = os.pathsep.join([*os.get_exec_path(), *os.get_exec_path(own)])
    name = _queue(job).partition("@")[2]
    options = [f"--clusters={name}"] if name else []
    return _clusters.setdefault(repr((variables, options)), Cluster(variables, options))


def _queue(job: Ad) -> str:
    return job.string("Queue") or job.string("BatchQueue")


def _amount(job: Ad, name: str) -> int:
    """A request of the job, rounded up since `1.5 * 3600` is real. 0 leaves the choice to Slurm."""
    value = job.value(name)
    if (number := as_number(value)) is not None and number >= 0:
        return math.ceil(number)
    if name == "BatchRuntime" and job.lookup(name.lower()) not in (None, UNDEFINED):
        cause = f"BatchRuntime is {unparse(job[name])}, which is not a number of seconds"
        raise KunturError(cause, "set it with condor_qedit")
    return 0


class Slurm(Service):
    """One attempt to run a job in Slurm, which is found by its job name."""

    longest_pause = 30
    prefix = "batch slurm"

    def __init__(self, job: Ad, name: str, id: str) -> None:
        super().__init__(job, name, id)
        self._cluster = _cluster(job)
        self._record = os.path.join(job.string("Iwd"), f".{name}")
        self._acted = uptime()  # No older listing will do.

    def check(self) -> None:
        if self.job.integer(SPOOLED):
            raise KunturError("a spooled job cannot go to Slurm", "submit it without -spool")
        self._rows(0)

    def _rows(self, max_age: float) -> list[Row]:
        return self._cluster.rows(self.name, max(self._acted, uptime() - max_age))

    def _read(self, name: str) -> str:
        # Listing the directory makes NFS look again for a file that it once found missing.
        with contextlib.suppress(FileNotFoundError):
            if name in os.listdir(self._record):
                with open(os.path.join(self._record, name), errors="replace") as file:
                    return file.read(100).strip()
        return ""

    def poll(self, max_age: float) -> RemoteStatus | None:
        """Return the job's status in Slurm, or None if it has not been submitted."""
        if not (self.id or os.path.isdir(self._record)):
            return None
        rows, winner = self._rows(max_age), self._read(STARTED)
        rows = [row for row in rows if winner in ("", row.id)]
        if not (rows or winner or self.id):
            return None
        gone = Row(winner or self.id, "", "")
        row = max(rows, key=lambda row: row.is_alive, default=gone)
        if rows and row.is_alive:
            waits = row.state in WAITING
            facts = {"GridJobStatusReason": row.reason if waits and row.reason != "None" else ""}
            return RemoteStatus(row.id, "IDLE" if waits else "RUNNING", not waits, facts=facts)
        outcome = self._outcome(row)
        status = "COMPLETED" if outcome.exit else "REMOVED"
        return RemoteStatus(row.id, status, bool(winner), outcome, {"GridJobStatusReason": ""})

    def _outcome(self, row: Row) -> Ended:
        if row.state in STOPPED:
            return failed(STOPPED[row.state])
        if row.state in RUN_AGAIN:
            return Ended(Usage())
        if (code := self._read(EXITED)).isdecimal():
            return exited(int(code) % 256)
        if said := last_lines(os.path.join(self._record, ERRORS)):
            return failed(f"Slurm's job {row.id} could not run the program: {said}")
        if row.state and not self._read(STARTED):
            directory = self.job.string("Iwd")
            return failed(f"Slurm's job {row.id} did not start. Its node must share {directory}")
        return failed(f"Slurm's job {row.id} is gone, and left no exit code. See sacct -j {row.id}")

    def submit(self) -> RemoteStatus:
        options, script = self._options(), self._script()
        with contextlib.suppress(FileExistsError):
            os.mkdir(self._record, 0o700)
        try:
            said = self._cluster.run("sbatch", *options, stdin=script)
        finally:
            self._acted = uptime()
        return RemoteStatus(str(slurm.submitted_id(said)), "IDLE")

    def _options(self) -> list[str]:
        """The options of sbatch. The later of two wins, so those that Kuntur needs come last."""
        job = self.job
        memory = 0 if job.boolean("DefaultRequestMemory") else _amount(job, "RequestMemory")
        requests = {
            "--partition={}": _queue(job).partition("@")[0],
            "--account={}": job.string("BatchProject"),
            "--time={}": math.ceil(_amount(job, "BatchRuntime") / 60),
            "--cpus-per-task={}": _amount(job, "NodeNumber") or _amount(job, "RequestCpus"),
            "--mem={}M": memory,
            "--gres=gpu:{}": _amount(job, "RequestGPUs"),
        }
        return [
            *(option.format(value) for option, value in requests.items() if value),
            *shlex.split(job.string("BatchExtraSubmitArgs")),
            *(f"--job-name={self.name}", "--chdir=/", "--output=/dev/null", "--error=/dev/null"),
            *("--no-requeue", "--parsable"),
        ]

    def _script(self) -> str:
        """The batch script. It runs the program only if it can make the file STARTED, which only
        one of Slurm's jobs can do, and only while the record exists."""
        job, word = self.job, shlex.quote
        started, code, errors = (word(f"{self._record}/{n}") for n in (STARTED, EXITED, ERRORS))
        directory = os.path.join(job.string("Iwd"), job.string("RemoteIwd"))
        program = word(os.path.join(directory, job.string("Cmd")))
        stdin, stdout, stderr = (
            word(os.path.join(job.string("Iwd"), job.string(name) or os.devnull))
            for name in ("In", "Out", "Err")
        )
        variables = shlex.join(map("=".join, job_variables(job).items()))
        streams = f"<{stdin} >{stdout} 2>{'&1' if stderr == stdout else stderr}"
        # env would take a program with = in its name for a variable, and sh would drop some.
        return f"""#!/bin/sh
(set -C; echo "$SLURM_JOB_ID" >{started}) || exit
exec 2>{errors}
cd {word(directory)} || exit
[ -f {program} ] && [ -x {program} ] ||
    {{ echo {program} is missing, or may not be run >&2; exit 1; }}
umask {job.integer("KunturUmask", USUAL_UMASK) & 0o777:03o}
exec {streams}
env -- {variables} "$(command -v nice)" -n 0 -- {program} {shlex.join(job_arguments(job))}
code=$?
echo $code >{code}
exit $code
"""

    def clear(self) -> bool:
        if not (self.id or os.path.isdir(self._record)):
            return True
        if alive := [row.id for row in self._rows(self.longest_pause) if row.is_alive]:
            self._cluster.run("scancel", "--quiet", *alive)
            self._acted = uptime()
            return False
        directories.remove(self._record)
        return True
