"""The owner's policy for running jobs: SUSPEND, CONTINUE, PREEMPT, WANT_HOLD and KILL.

The agent applies it, so that it works without a manager.
"""

import logging
from collections.abc import Callable, Iterator, Mapping

from kuntur.agent.guard import holding
from kuntur.classad import ERROR, Ad, Expr, Scope, Value, evaluate, is_true, unparse
from kuntur.classad.lookup import Layers, number, value
from kuntur.config.setting import words
from kuntur.model import runs
from kuntur.model.attributes import CODE
from kuntur.model.codes import Hold
from kuntur.scheduler.machines import backfill
from kuntur.scheduler.machines.machine import Machine, Partition, grace_seconds, retirement_seconds

RUN_ADS_WAIT_SECONDS = 3  # For the ads of a run that is older than this agent.
CPU_SAMPLE_SECONDS = 10  # The least time over which CpusUsage is averaged.

AnyOrder = runs.RunnerOrder | runs.RunAds

log = logging.getLogger(__name__)


def state_ad(state: str, activity: str, since: float, active_since: float) -> Ad:
    times = {"EnteredCurrentState": int(since), "EnteredCurrentActivity": int(active_since)}
    return Ad({"State": state, "Activity": activity, **times})


class _RunningJob:
    """What the policy knows about one run."""

    def __init__(self, now: float) -> None:
        self.job, self.slot = Ad(), Ad()
        self.known = False
        self.since = self.changed = now
        self.suspended = False  # By the policy.
        self.paused = False  # By its user.
        self.retiring = False
        self.leaving = False
        self.ended = False
        self.eviction: runs.Evicting | None = None
        self.cpus_usage = 0.0
        self._cpu_sample: tuple[float, float] | None = None  # When, and the CPU seconds by then.

    def note_cpu(self, seconds: float, now: float) -> None:
        """Update CpusUsage: the cores in use since the last sample."""
        if not self._cpu_sample:
            self._cpu_sample = now, seconds
        elif (passed := now - self._cpu_sample[0]) >= CPU_SAMPLE_SECONDS:
            self.cpus_usage = max(seconds - self._cpu_sample[1], 0) / passed
            self._cpu_sample = now, seconds


class RunningJobs:
    """Tracks the machine's runs from their orders and reports, and suspends or evicts them."""

    def __init__(
        self,
        send_to_runner: Callable[[runs.RunnerOrder], None],
        send_to_manager: Callable[[object], None],
        report_problem: Callable[[str, Value | Expr | None], None],
    ) -> None:
        self.all: dict[int, _RunningJob] = {}
        self._send_to_runner = send_to_runner
        self._send_to_manager = send_to_manager
        self._report_problem = report_problem

    def on_order(self, order: AnyOrder, now: float) -> AnyOrder:
        """Note an order, and return what to send. A job that the policy suspended stays so."""
        running = self.all.get(getattr(order, "run", 0))
        match order:
            case runs.StartRun() | runs.RunAds():
                running = running or self.all.setdefault(order.run, _RunningJob(now))
                running.job, running.slot = Ad.from_texts(order.job), Ad.from_texts(order.slot)
                running.known = True
                if isinstance(order, runs.RunAds):
                    running.since = min(number(running.slot, "jobstart") or now, now)
            case runs.PauseRun(run, paused) if running:
                running.paused = paused
                order = runs.PauseRun(run, paused or running.suspended)
            case runs.EditRun(_, attributes) if running:
                running.job.update(Ad.from_texts(attributes))
            case runs.StopRun() if running and not running.leaving:
                running.leaving, running.changed = True, now
            case runs.ForgetRun(run):
                self.all.pop(run, None)
        return order

    def on_report(self, message: object, now: float) -> None:
        """Note a report. A runner that has outlived an agent repeats all the reports of its
        runs."""
        if not isinstance(message, runs.Report | runs.Measured | runs.RunLost):
            return
        running = self.all.get(message.run) or self.all.setdefault(message.run, _RunningJob(now))
        match message:
            case runs.Report(news=runs.Ended()) | runs.RunLost():
                running.ended = True
            case runs.Report(time=time, news=runs.Paused(paused)) if not running.known:
                running.suspended, running.changed = paused, time
            case runs.Measured(_, usage):
                running.job["ImageSize"] = running.job["ResidentSetSize"] = usage.memory_kib
                running.job["MemoryUsage"] = -(-usage.memory_kib // 1024)
                running.job["DiskUsage"] = usage.disk_kib
                running.job["RemoteUserCpu"] = usage.user_cpu
                running.job["RemoteSysCpu"] = usage.system_cpu
                running.note_cpu(usage.user_cpu + usage.system_cpu, now)

    def resend_evictions(self) -> None:
        for running in self.all.values():
            if running.eviction:
                self._send_to_manager(running.eviction)

    def unseen_load(self) -> float:
        """The cores of Docker jobs. They are not our descendants, so they count as fully busy."""
        busy = (t for t in self.all.values() if not (t.suspended or t.paused or t.ended))
        return sum(t.slot.integer("Cpus") for t in busy if t.job.lookup("wantdocker") is True)

    def apply(self, view: Machine, rules: Mapping[int, Ad], now: float) -> None:
        """Apply the rules to each run. `rules` has them by slot number."""
        conflicts = backfill.conflicts(view.totals, self._uses(view)) if view.has_backfill else {}
        for run, running in list(self.all.items()):
            is_local = running.known and "SlotID" not in running.slot
            awaited = not running.known and now < running.since + RUN_ADS_WAIT_SECONDS
            if not (running.ended or is_local or awaited):
                partition = (
                    view.partitions.get(running.slot.integer("SlotID")) or view.partitions[1]
                )
                slot = _slot(running, partition, rules[partition.number], conflicts.get(run))
                try:
                    self._decide(run, running, slot, now)
                except Exception as error:  # The policy must still be applied to the other jobs.
                    log.exception("the owner's policy failed on run %d", run)
                    self._send_to_manager(holding(run, f"the owner's policy raised {error!a:.200}"))

    def _uses(self, view: Machine) -> Iterator[backfill.Use]:
        """The resources of the runs in slots, but for backfill runs that are already leaving."""
        for run, running in self.all.items():
            slot, is_backfill = running.slot, running.slot.boolean("BackfillSlot")
            if "SlotID" in slot and not (running.ended or (is_backfill and running.leaving)):
                amounts = {kind: slot.integer(kind) for kind in view.spellings}
                devices = {kind: words(slot.string(f"Assigned{kind}")) for kind in view.devices}
                yield backfill.Use(run, is_backfill, amounts, devices)

    def _decide(self, run: int, running: _RunningJob, slot: Scope, now: float) -> None:
        """Evaluate the owner's policy for one run, and suspend, continue, evict or hold it."""

        def ask(name: str) -> Value:
            rule = slot.lookup(name.lower())
            if (answer := evaluate(rule, slot, running.job, now=now)) is ERROR:
                copies = name == "WANT_SUSPEND" and _text(slot, name) == _text(slot, "SUSPEND")
                self._report_problem("SUSPEND" if copies else name, rule)
            return answer

        def holds(*names: str) -> bool:
            return all(is_true(ask(name)) for name in names)

        if running.leaving:
            if (not running.eviction or running.eviction.grace) and holds("KILL"):
                self._evict(running, runs.Evicting(run, _reason(slot, "KILL", "killed"), 0), now)
            return
        grace = grace_seconds(slot, running.job, now)
        if holds("WANT_HOLD"):
            text, subcode = ask("WANT_HOLD_REASON"), ask("WANT_HOLD_SUBCODE")
            why = text if isinstance(text, str) and text else _reason(slot, "WANT_HOLD", "held")
            code = subcode if isinstance(subcode, int) and CODE.accepts(subcode) else 0
            hold = runs.Fault(int(Hold.STARTD_HELD_JOB), code, why)
            self._evict(running, runs.Evicting(run, why, grace, hold), now)
            return
        if not running.retiring and (running.suspended or not holds("WANT_SUSPEND")):
            running.retiring = holds("PREEMPT")
        if running.retiring and now >= running.since + retirement_seconds(slot, running.job, now):
            why = _reason(slot, "PREEMPT", "evicted")
            self._evict(running, runs.Evicting(run, why, grace), now)
            return
        # A job is not continued only to be suspended again at the next poll.
        suspended = holds("WANT_SUSPEND", "SUSPEND") or (
            running.suspended and not holds("CONTINUE")
        )
        if suspended != running.suspended:
            running.suspended, running.changed = suspended, now
            self._send_to_runner(runs.PauseRun(run, suspended or running.paused))

    def _evict(self, running: _RunningJob, news: runs.Evicting, now: float) -> None:
        if running.eviction:
            news.reason, news.hold = running.eviction.reason, running.eviction.hold
        running.eviction, running.leaving, running.changed = news, True, now
        self._send_to_manager(news)
        own = news.hold and value(running.job, "holdkillsig")
        signal = str(own or value(running.job, "killsig") or "SIGTERM") if news.grace else "SIGKILL"
        self._send_to_runner(
            runs.StopRun(news.run, signal, news.grace, final=False, sends_files=bool(news.hold))
        )


def _slot(running: _RunningJob, partition: Partition, rules: Ad, conflict: str | None) -> Scope:
    """The ad in which a run's rules are evaluated. Its resources are those that the run was given,
    and the rest is as it is now."""
    if running.leaving:
        own = state_ad("Preempting", "Vacating", running.changed, running.changed)
    else:
        activity = "Suspended" if running.suspended else "Retiring" if running.retiring else "Busy"
        own = state_ad("Claimed", activity, running.since, running.changed)
    own["JobStart"] = int(running.since)
    own["CpusUsage"] = running.cpus_usage
    if conflict:
        own["ResourceConflict"] = conflict
    own.update(
        {
            key: running.slot[key]
            for key in (*partition.whole.amounts, "name")
            if key in running.slot
        }
    )
    return Layers((own, rules, partition.ad, running.slot, partition.whole))


def _text(slot: Scope, rule: str) -> str:
    return unparse(slot.lookup(rule.lower()) or False, old=True)


def _reason(slot: Scope, rule: str, verb: str) -> str:
    """The sentence that tells a user which rule evicted or held the job."""
    conflict = value(slot, "resourceconflict")
    if isinstance(conflict, str) and "resourceconflict" in _text(slot, rule).lower():
        return (
            f"{value(slot, 'machine')} {verb} the job from a backfill slot, because a job in a "
            f"primary slot needs its {conflict}: {rule} = {_text(slot, rule)}"
        )
    idle, load = number(slot, "keyboardidle"), number(slot, "loadavg") or 0
    load -= number(slot, "condorloadavg") or 0
    return (
        f"The owner's policy on {value(slot, 'machine')} {verb} the job, with its keyboard idle "
        f"for {idle or 0:.0f} s and the owner's load at {max(load, 0):.1f}: "
        f"{rule} = {_text(slot, rule)}"
    )
