"""Measures a run's CPU, memory and disk, and checks them against the job's requests."""

import math
import time

from kuntur.agent.protocol import RunnerSettings
from kuntur.classad import Ad
from kuntur.host import directories, processes
from kuntur.host.process_tree import ProcessTree, Reaped, inherited_peak_kib
from kuntur.model.codes import DISK_EXCEEDED, MEMORY_EXCEEDED, Hold
from kuntur.model.runs import Fault, Usage

POLL_SECONDS = 0.9
DISK_SECONDS = 5
PAUSE_FACTOR = 50  # Measuring a large job takes at most one part in this many of a core.
FIRST_NEWS_SECONDS = 1
LAST_NEWS_SECONDS = 60


class Meter:
    """One run's usage and limits, and when to measure and report them next."""

    _floor = 0

    def __init__(self, scratch: str) -> None:
        self.usage = Usage()
        self.memory_mib = self._disk_kib = 0  # The limits; 0 for none.
        self.directories = [scratch]  # All that counts as its disk.
        self.current_kib = 0  # Its memory at the last poll.
        self._slot_mib = self._total_mib = 0
        self._job = ""
        self._earlier_cpu = 0.0, 0.0  # Before the job last restarted from its checkpoint.
        self._next_poll = math.inf
        self._next_disk = self._next_report = self._started = 0.0

    def start(self, job: Ad, slot: Ad, settings: RunnerSettings, bytes_duplicated: int) -> None:
        """Set the limits, and start the timers.

        A job is limited to a static slot's size, but not to a default request that it never made.
        The second copies of its inputs do not count against it.
        """
        if settings.limits_memory and (
            _asked(job, "Memory") or slot.string("SlotType") == "Static"
        ):
            self.memory_mib = slot.integer("Memory")
        if "SlotID" in slot:  # A job of the local or scheduler universe has no part in the total.
            self._slot_mib, self._total_mib = slot.integer("Memory"), settings.total_memory_mib
        if settings.limits_disk and _asked(job, "Disk"):
            self._disk_kib = slot.integer("Disk") + (bytes_duplicated >> 10)
        self._job = f"{job.integer('ClusterId')}.{job.integer('ProcId')}"
        self._started = now = time.monotonic()
        self._next_poll = now + POLL_SECONDS / 2
        self._next_report = now + FIRST_NEWS_SECONDS

    def is_due(self) -> bool:
        """Whether to call `poll`. True only once until that returns, so that no two polls
        overlap."""
        due = time.monotonic() >= self._next_poll
        if due:
            self._next_poll = math.inf
        return due

    def poll(self, tree: ProcessTree | None) -> bool:
        """Measure, and return whether to report to the manager. Older jobs report less often."""
        usage, began = self.usage, time.monotonic()
        if tree and (members := tree.members()):
            used = tree.memory_kib(members)
            usage.memory_kib = max(usage.memory_kib, used)
            self.current_kib = used if self._total_mib else 0
            self._count_cpu(*processes.cpu_seconds(members))
        now = time.monotonic()
        pause = max(POLL_SECONDS, (now - began) * PAUSE_FACTOR)
        if now >= self._next_disk:
            self.measure_disk()
            took = time.monotonic() - now
            self._next_disk = now + max(min(DISK_SECONDS, now - self._started), took * PAUSE_FACTOR)
        self._next_poll = now + pause
        if now < self._next_report:
            return False
        self._next_report = now + min(LAST_NEWS_SECONDS, now - self._started)
        return True

    def measure_disk(self) -> None:
        used = sum(map(directories.size_kib, self.directories))
        self.usage.disk_kib = max(self.usage.disk_kib, used)

    def record_exit(self, reaped: Reaped) -> None:
        """Add the usage that the kernel reported when the job's first process ended."""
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
        """The reason to hold the job, if it has exceeded its memory or disk limit."""
        if self.memory_mib and self.usage.memory_kib > self.memory_mib << 10:
            return self.out_of_memory()
        if self._disk_kib and self.usage.disk_kib > self._disk_kib:
            used, limit = self.usage.disk_kib, self._disk_kib
            reason = f"The job used {used} KiB of disk, and its request_disk allows {limit} KiB."
            return self._fault(DISK_EXCEEDED, reason, "RequestDisk", used)
        return None

    def out_of_memory(self) -> Fault:
        """The reason to hold a job that ran out of memory. The kernel stops a job at its limit, so
        nobody knows how much it wanted."""
        usage, limit = self.usage, self.memory_mib
        usage.memory_kib = max(usage.memory_kib, limit << 10)
        peak = -(-usage.memory_kib // 1024)
        reason = (
            f"The job ran out of memory: it reached {peak} MiB, "
            f"and its request_memory allows {limit} MiB."
        )
        return self._fault(MEMORY_EXCEEDED, reason, "RequestMemory", peak)

    @property
    def unreserved_kib(self) -> int:
        """How much more memory than its slot's a job without a request uses."""
        return 0 if self.memory_mib else max(self.current_kib - (self._slot_mib << 10), 0)

    def over_total(self) -> Fault:
        """The reason to hold a job with no request, which was killed to free memory."""
        peak = max(-(-self.usage.memory_kib // 1024), self._slot_mib, 1)
        total = f", of which all jobs together may use {self._total_mib} MiB"
        reason = (
            f"The machine ran out of memory{total if self._total_mib else ''}. This job was "
            f"stopped because it has no request_memory. It had reached at least {peak} MiB."
        )
        return self._fault(MEMORY_EXCEEDED, reason, "RequestMemory", peak)

    def _fault(self, subcode: int, reason: str, request: str, used: int) -> Fault:
        edit = f"condor_qedit {self._job} {request} {2 * used} && condor_release {self._job}"
        fix = f"To give it more: {edit}"
        return Fault(int(Hold.OUT_OF_RESOURCES), subcode, f"{reason} {fix}", fix)


def _asked(job: Ad, name: str) -> bool:
    return f"Request{name}" in job and not job.boolean(f"DefaultRequest{name}")
