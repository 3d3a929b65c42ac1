"""What a run uses, and whether that is more than its job asked for."""

import math
import time

from kuntur.agent.protocol import RunnerSettings
from kuntur.classad import Ad
from kuntur.host import folders, processes
from kuntur.host.process_tree import ProcessTree, Reaped, inherited_peak_kib
from kuntur.model.codes import DISK_EXCEEDED, MEMORY_EXCEEDED, Hold
from kuntur.model.runs import Fault, Usage

LOOK_SECONDS = 0.9
DISK_SECONDS = 5
REST_FACTOR = 50  # Measuring a large job takes at most one part in this many of a core.
FIRST_NEWS_SECONDS = 1
LAST_NEWS_SECONDS = 60


class Meter:
    _floor = 0

    def __init__(self, scratch: str) -> None:
        self.usage = Usage()
        self.memory_mib = self._disk_kib = 0  # The limits; 0 for none.
        self._scratch = scratch
        self._job = ""
        self._earlier_cpu = 0.0, 0.0  # Before the job last restarted from its checkpoint.
        self._next_look = math.inf
        self._next_disk = self._next_news = self._started = 0.0

    def start(self, job: Ad, slot: Ad, terms: RunnerSettings, bytes_duplicated: int) -> None:
        """A job is held to a static slot's size, but to no default that it never asked for. The
        second copies of its inputs do not count against it."""
        if terms.limits_memory and (_asked(job, "Memory") or slot.string("SlotType") == "Static"):
            self.memory_mib = slot.integer("Memory")
        if terms.limits_disk and _asked(job, "Disk"):
            self._disk_kib = slot.integer("Disk") + (bytes_duplicated >> 10)
        self._job = f"{job.integer('ClusterId')}.{job.integer('ProcId')}"
        self._started = now = time.monotonic()
        self._next_look = now + LOOK_SECONDS / 2
        self._next_news = now + FIRST_NEWS_SECONDS

    def is_due(self) -> bool:
        """True only once until `look` has returned, so that no two looks overlap."""
        due = time.monotonic() >= self._next_look
        if due:
            self._next_look = math.inf
        return due

    def look(self, family: ProcessTree | None) -> bool:
        """Measure, and say whether it is time to tell the manager, which gets rarer with age."""
        usage, began = self.usage, time.monotonic()
        if family and (members := family.members()):
            usage.memory_kib = max(usage.memory_kib, family.memory_kib(members))
            self._count_cpu(*processes.cpu_seconds(members))
        now = time.monotonic()
        rest = max(LOOK_SECONDS, (now - began) * REST_FACTOR)
        if now >= self._next_disk:
            self.look_at_disk()
            took = time.monotonic() - now
            self._next_disk = now + max(min(DISK_SECONDS, now - self._started), took * REST_FACTOR)
        self._next_look = now + rest
        if now < self._next_news:
            return False
        self._next_news = now + min(LAST_NEWS_SECONDS, now - self._started)
        return True

    def look_at_disk(self) -> None:
        self.usage.disk_kib = max(self.usage.disk_kib, folders.size_kib(self._scratch))

    def close_account(self, reaped: Reaped) -> None:
        self._count_cpu(reaped.ru_utime, reaped.ru_stime)
        self._earlier_cpu = self.usage.user_cpu, self.usage.system_cpu
        # A short job's peak is known only from this figure. It starts at the runner's own peak,
        # and counts mapped files, so it is believed only between that and the job's limit.
        if Meter._floor < reaped.ru_maxrss:
            Meter._floor = inherited_peak_kib()
        if Meter._floor < reaped.ru_maxrss <= ((self.memory_mib << 10) or math.inf):
            self.usage.memory_kib = max(self.usage.memory_kib, reaped.ru_maxrss)

    def _count_cpu(self, user: float, system: float) -> None:
        usage = self.usage
        usage.user_cpu = max(usage.user_cpu, round(self._earlier_cpu[0] + user, 3))
        usage.system_cpu = max(usage.system_cpu, round(self._earlier_cpu[1] + system, 3))

    def excess(self) -> Fault | None:
        if self.memory_mib and self.usage.memory_kib > self.memory_mib << 10:
            return self.out_of_memory()
        if self._disk_kib and self.usage.disk_kib > self._disk_kib:
            used, limit = self.usage.disk_kib, self._disk_kib
            reason = f"The job used {used} KiB of disk, and its request_disk allows {limit} KiB."
            return self._fault(DISK_EXCEEDED, reason, "RequestDisk", used)
        return None

    def out_of_memory(self) -> Fault:
        """The kernel stops a job at its limit, so it never shows how much the job wanted."""
        usage, limit = self.usage, self.memory_mib
        usage.memory_kib = max(usage.memory_kib, limit << 10)
        peak = -(-usage.memory_kib // 1024)
        reason = (
            f"The job ran out of memory: it reached {peak} MiB, "
            f"and its request_memory allows {limit} MiB."
        )
        return self._fault(MEMORY_EXCEEDED, reason, "RequestMemory", peak)

    def _fault(self, subcode: int, reason: str, request: str, used: int) -> Fault:
        fix = f"condor_qedit {self._job} {request} {2 * used} && condor_release {self._job}"
        return Fault(int(Hold.OUT_OF_RESOURCES), subcode, f"{reason} To give it more: {fix}")


def _asked(job: Ad, name: str) -> bool:
    return f"Request{name}" in job and not job.boolean(f"DefaultRequest{name}")
