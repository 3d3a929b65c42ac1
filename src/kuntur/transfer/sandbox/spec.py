"""Reads from a job's ad which files are transferred, and where they go."""

import fnmatch
import functools
import posixpath
import re
from urllib.parse import unquote

from kuntur.classad import Ad
from kuntur.model.codes import Universe
from kuntur.model.file_names import SHARES_NAMES, read_remaps, scheme_of, split_files
from kuntur.model.runs import Exit
from kuntur.transfer.protocol.messages import Origin

SPOOLED = "StageInFinish"  # When the job was submitted, if that was with -spool.
CRON_UNITS = ("Minute", "Hour", "DayOfMonth", "Month", "DayOfWeek")
WILDCARD = re.compile(r"[*?[]")


def last_part(name: str) -> str:
    """The name that a path or URL gets after transfer. Empty for a directory's contents."""
    if scheme := scheme_of(name):
        place = re.split("[?#]", name.partition("://")[2])[0]
        name = "data" if scheme == "data" else unquote(place.rstrip("/"))
    part = posixpath.basename(name)
    return "" if part in (".", "..") else part


def remap_for(name: str, remaps: dict[str, str]) -> str:
    """The key in `remaps` that is `name`, or else a wildcard that matches it."""
    if name in remaps:
        return name
    patterns = (one for one in remaps if WILDCARD.search(one) and one.count("/") == name.count("/"))
    return next((one for one in patterns if fnmatch.fnmatchcase(name, one)), "")


class Rules:
    """The file transfer rules of one job on one slot."""

    def __init__(self, job: Ad, slot: Ad) -> None:
        self.job = job
        self.iwd = job.string("Iwd", "/")
        self.spooled = job.integer(SPOOLED) > 0
        is_local = job.integer("JobUniverse") in (Universe.LOCAL, Universe.SCHEDULER)
        self.mode = "NO" if is_local else job.string("ShouldTransferFiles", "IF_NEEDED").upper()
        self.transfers = self.spooled or self._transfers(slot)

    @property
    def id(self) -> str:
        return f"{self.job.integer('ClusterId')}.{self.job.integer('ProcId')}"

    @property
    def undelivered(self) -> str:
        """The directory for results that could not be sent to their URL."""
        return f"undelivered.{self.id}"

    @property
    def when(self) -> str:
        return self.job.string("WhenToTransferOutput", "ON_EXIT").upper()

    @functools.cached_property
    def destination(self) -> str:
        """The directory or URL that the submit file names for all outputs, if it names one."""
        return self.job.string("OutputDestination") or self.job.string("OutputDirectory")

    @functools.cached_property
    def logs(self) -> set[str]:
        """The paths of the job's event logs."""
        names = filter(None, map(self.job.string, ("UserLog", "DAGManNodesLog")))
        return {posixpath.normpath(self.submit_path(name)) for name in names}

    @property
    def checkpoints_itself(self) -> bool:
        return "SuccessCheckpointExitCode" in self.job

    @property
    def manifest(self) -> str:
        """The directory for the job's manifest. Empty if the job wants none."""
        default = f"{self.id.replace('.', '_')}_manifest" if "ManifestDesired" in self.job else ""
        wanted = self.job.boolean("ManifestDesired", default="ManifestDir" in self.job)
        return self.job.string("ManifestDir", default) if wanted else ""

    @functools.cached_property
    def inputs(self) -> list[str]:
        return self.names("TransferInput") or []

    @functools.cached_property
    def plugins(self) -> dict[str, str]:
        """The programs in the job's transfer_plugins, by URL scheme."""
        pairs = (part.partition("=") for part in self.job.string("TransferPlugins").split(";"))
        return {
            scheme.strip().lower(): program.strip()
            for schemes, _, program in pairs
            for scheme in schemes.split(",")
            if program.strip()
        }

    @functools.cached_property
    def remaps(self) -> dict[str, str]:
        """The target of each name in transfer_output_remaps."""
        is_applied = self.mode != "NO" or self.spooled
        return read_remaps(self.job.string("TransferOutputRemaps")) if is_applied else {}

    @functools.cached_property
    def remaps_in_place(self) -> dict[str, str]:
        """The remaps, by each file's path in the job's directory. For a listed `sub/a`, that
        differs from its name after transfer."""
        streams = [self.job.string(one).removeprefix("./") for one in ("Out", "Err")]
        listed = {self.transferred_name(name): name for name in self.names("TransferOutput") or ()}
        paths = ((self.own_path(listed.get(name, name)), name) for name in self.remaps)
        return {path: self.remaps[name] for path, name in paths if path and name not in streams}

    @functools.cached_property
    def origin(self) -> Origin:
        """The job's identity and history, by which the courier tells its files from others'."""
        job, (cluster, _, proc) = self.job, self.id.partition(".")
        submitted = job.value("KunturSubmitTime")
        if not isinstance(submitted, int | float):
            submitted = job.integer("QDate", -1) + 1
        origin = Origin(cluster, proc, str(job.integer("KunturNode")) * ("KunturNode" in job))
        origin.submitted, origin.directory = submitted, self.iwd
        if "DAGManJobId" in job:
            origin.batch = f"DAG {job.string('JobBatchId') or job.integer('DAGManJobId')}"
            origin.member, origin.is_dag_node = f"{job.string('DAGNodeName')} {proc}", True
        elif "RerunOfCluster" in job:
            origin.batch = str(job.integer("RerunOfCluster"))
            origin.member = str(job.integer("RerunOfProc"))
            origin.is_rerun = True
        origin.member += f" {origin.node}"
        origin.batch_began = min(submitted, job.integer("KunturBatchTime") or submitted)
        origin.runs = job.integer("NumJobStarts")
        origin.ran_in_place = origin.runs > (1 if job.integer("BytesSent") else 0)
        is_cron = any(f"Cron{unit}" in job for unit in CRON_UNITS)
        origin.keeps_printed = not job.boolean("EraseOutputAndErrorOnRestart", default=is_cron)
        return origin

    @property
    def shares_names(self) -> bool:
        """Whether other jobs of its batch may have the same file for their streams."""
        return self.job.boolean(SHARES_NAMES) or self.origin.is_dag_node or bool(self.origin.node)

    @property
    def could_run_in_place(self) -> bool:
        """Whether the job needs no transfer on a shared file system. A URL always needs one."""
        single = map(self.job.string, ("Cmd", "In", "Out", "Err"))
        is_needed = self.destination or any(map(scheme_of, (*single, *self.inputs)))
        return self.mode != "YES" and not (self.spooled or is_needed)

    @property
    def file_mode(self) -> int:
        """The mode of the files that Kuntur creates for the job."""
        return 0o666 & ~self.job.integer("KunturUmask", 0o022)

    def own_path(self, name: str) -> str:
        """A listed file's path relative to the job's directory. Empty if it is not below that."""
        path, top = (posixpath.normpath(one) for one in (self.submit_path(name), self.iwd))
        below = path.removeprefix(f"{top.rstrip('/')}/")
        return "" if scheme_of(name) or below == path else below

    def route(self, name: str, chosen: str, remaps: dict[str, str]) -> tuple[str, str]:
        """Split an output's destination into the part that the user chose and the part that the
        job did. `chosen` is the start of `name` that the submit file lists."""
        directory = self.submit_path(self.destination).rstrip("/") or "/"
        head = name
        while head and not remap_for(head, remaps):
            head = posixpath.dirname(head).rstrip("/")
        if head and head not in remaps:  # The target of a wildcard can only be a directory.
            target, head = (
                remaps[remap_for(head, remaps)].rstrip("/") or "/",
                posixpath.dirname(head),
            )
        elif head:
            target = remaps[head]
            target += posixpath.basename(head) if target.endswith("/") else ""
        else:
            head = target = chosen
        base = (
            target
            if scheme_of(target)
            else posixpath.join(directory, target)
            if target
            else directory
        )
        return base, name.removeprefix(head).lstrip("/")

    def names(self, attribute: str) -> list[str] | None:
        """The files that an attribute lists. None if it is not set, which differs from empty."""
        text = self.job.value(attribute)
        return split_files(text) if isinstance(text, str) else None

    def submit_path(self, name: str) -> str:
        """The full path on the submit host, or the URL, for a name in the submit file."""
        return name if scheme_of(name) else posixpath.join(self.iwd, name)

    def transferred_name(self, name: str) -> str:
        """The relative name that a listed file has after transfer."""
        keeps = self.job.boolean("PreserveRelativePaths") and not posixpath.isabs(name)
        if keeps and not scheme_of(name) and ".." not in name.split("/"):
            return "" if posixpath.normpath(name) == "." else posixpath.normpath(name)
        return last_part(name)

    def succeeded(self, exit: Exit | None) -> bool:
        return exit == Exit(self.job.integer("JobSuccessExitCode"))

    def _transfers(self, slot: Ad) -> bool:
        if self.mode == "NO":
            return False
        domain = self.job.string("FileSystemDomain").lower()
        return domain != slot.string("FileSystemDomain").lower() or not self.could_run_in_place
