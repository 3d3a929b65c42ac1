"""The owner's policy for running jobs. The agent applies it, so that it needs no manager."""

import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

from kuntur.agent.guard import holding
from kuntur.classad import ERROR, Ad, Expr, Scope, Value, evaluate, is_true, unparse
from kuntur.classad.lookup import number, value
from kuntur.model import runs
from kuntur.model.attributes import CODE
from kuntur.model.codes import Hold
from kuntur.scheduler.machines.machine import Machine, Partition, grace_seconds, retirement_seconds

INTRODUCTION_SECONDS = 3  # For the manager to say what a run from before our start is.

log = logging.getLogger(__name__)


class Layers(NamedTuple):
    """An attribute comes from the first of these that has it."""

    scopes: tuple[Scope, ...]

    def lookup(self, key: str) -> Value | Expr | None:
        for scope in self.scopes:
            if (item := scope.lookup(key)) is not None:
                return item
        return None


def state_ad(state: str, activity: str, since: float, active_since: float) -> Ad:
    times = {"EnteredCurrentState": int(since), "EnteredCurrentActivity": int(active_since)}
    return Ad({"State": state, "Activity": activity, **times})


class _Tenant:
    def __init__(self, now: float) -> None:
        self.job, self.slot = Ad(), Ad()
        self.known = False
        self.since = self.changed = now
        self.frozen = False  # By the policy.
        self.paused = False  # By its user.
        self.retiring = False
        self.leaving = False
        self.ended = False
        self.eviction: runs.Evicting | None = None


class RunningJobs:
    """Stands between the manager and the runners, and passes everything on."""

    def __init__(
        self,
        obey: Callable[[runs.RunnerOrder], None],
        tell: Callable[[object], None],
        complain: Callable[[str, Value | Expr | None], None],
    ) -> None:
        self.all: dict[int, _Tenant] = {}
        self._obey = obey
        self._tell = tell
        self._complain = complain

    def pass_down(self, order: runs.RunnerOrder | runs.RunAds, now: float) -> None:
        tenant = self.all.get(getattr(order, "run", 0))
        match order:
            case runs.StartRun() | runs.RunAds():
                tenant = tenant or self.all.setdefault(order.run, _Tenant(now))
                tenant.job, tenant.slot = Ad.from_texts(order.job), Ad.from_texts(order.slot)
                tenant.known = True
                if isinstance(order, runs.RunAds):
                    tenant.since = min(number(tenant.slot, "jobstart") or now, now)
                    return
            case runs.PauseRun(run, paused) if tenant:
                tenant.paused = paused
                order = runs.PauseRun(run, paused or tenant.frozen)
            case runs.EditRun(_, attributes) if tenant:
                tenant.job.update(Ad.from_texts(attributes))
            case runs.StopRun() if tenant and not tenant.leaving:
                tenant.leaving, tenant.changed = True, now
            case runs.ForgetRun(run):
                self.all.pop(run, None)
        self._obey(order)

    def hear(self, message: object, now: float) -> None:
        """A runner that has outlived an agent tells all that has happened to its runs."""
        if not isinstance(message, runs.Report | runs.Measured | runs.RunLost):
            return
        tenant = self.all.get(message.run) or self.all.setdefault(message.run, _Tenant(now))
        match message:
            case runs.Report(news=runs.Ended()) | runs.RunLost():
                tenant.ended = True
            case runs.Report(time=time, news=runs.Paused(paused)) if not tenant.known:
                tenant.frozen, tenant.changed = paused, time
            case runs.Measured(_, usage):
                tenant.job["ImageSize"] = tenant.job["ResidentSetSize"] = usage.memory_kib
                tenant.job["MemoryUsage"] = -(-usage.memory_kib // 1024)
                tenant.job["DiskUsage"] = usage.disk_kib
                tenant.job["RemoteUserCpu"] = usage.user_cpu
                tenant.job["RemoteSysCpu"] = usage.system_cpu

    def repeat(self) -> None:
        for tenant in self.all.values():
            if tenant.eviction:
                self._tell(tenant.eviction)

    def unseen_load(self) -> float:
        """A Docker daemon's containers are not our descendants, and are taken to be busy."""
        running = (t for t in self.all.values() if not (t.frozen or t.paused or t.ended))
        return sum(t.slot.integer("Cpus") for t in running if t.job.lookup("wantdocker") is True)

    def apply(self, view: Machine, rules: Mapping[int, Ad], now: float) -> None:
        for run, tenant in list(self.all.items()):
            is_local = tenant.known and "SlotID" not in tenant.slot
            awaited = not tenant.known and now < tenant.since + INTRODUCTION_SECONDS
            if not (tenant.ended or is_local or awaited):
                home = view.partitions.get(tenant.slot.integer("SlotID")) or view.partitions[1]
                slot = _slot(tenant, home, rules[home.number])
                try:
                    self._decide(run, tenant, slot, now)
                except Exception as error:  # The policy must still be applied to the other jobs.
                    log.exception("the owner's policy failed on run %d", run)
                    self._tell(holding(run, f"the owner's policy raised {error!a:.200}"))

    def _decide(self, run: int, tenant: _Tenant, slot: Scope, now: float) -> None:
        def ask(name: str) -> Value:
            rule = slot.lookup(name.lower())
            if (answer := evaluate(rule, slot, tenant.job, now=now)) is ERROR:
                copies = name == "WANT_SUSPEND" and _text(slot, name) == _text(slot, "SUSPEND")
                self._complain("SUSPEND" if copies else name, rule)
            return answer

        def holds(*names: str) -> bool:
            return all(is_true(ask(name)) for name in names)

        if tenant.leaving:
            if (not tenant.eviction or tenant.eviction.grace) and holds("KILL"):
                self._evict(tenant, runs.Evicting(run, _reason(slot, "KILL", "killed"), 0), now)
            return
        grace = grace_seconds(slot, tenant.job, now)
        if holds("WANT_HOLD"):
            text, subcode = ask("WANT_HOLD_REASON"), ask("WANT_HOLD_SUBCODE")
            why = text if isinstance(text, str) and text else _reason(slot, "WANT_HOLD", "held")
            code = subcode if isinstance(subcode, int) and CODE.accepts(subcode) else 0
            hold = runs.Fault(int(Hold.STARTD_HELD_JOB), code, why)
            self._evict(tenant, runs.Evicting(run, why, grace, hold), now)
            return
        if not tenant.retiring and (tenant.frozen or not holds("WANT_SUSPEND")):
            tenant.retiring = holds("PREEMPT")
        if tenant.retiring and now >= tenant.since + retirement_seconds(slot, tenant.job, now):
            why = _reason(slot, "PREEMPT", "evicted")
            self._evict(tenant, runs.Evicting(run, why, grace), now)
            return
        # A job is not thawed only to be frozen again at the next look.
        frozen = holds("WANT_SUSPEND", "SUSPEND") or (tenant.frozen and not holds("CONTINUE"))
        if frozen != tenant.frozen:
            tenant.frozen, tenant.changed = frozen, now
            self._obey(runs.PauseRun(run, frozen or tenant.paused))

    def _evict(self, tenant: _Tenant, news: runs.Evicting, now: float) -> None:
        if tenant.eviction:
            news.reason, news.hold = tenant.eviction.reason, tenant.eviction.hold
        tenant.eviction, tenant.leaving, tenant.changed = news, True, now
        self._tell(news)
        own = news.hold and value(tenant.job, "holdkillsig")
        signal = str(own or value(tenant.job, "killsig") or "SIGTERM") if news.grace else "SIGKILL"
        self._obey(
            runs.StopRun(news.run, signal, news.grace, final=False, sends_files=bool(news.hold))
        )


def _slot(tenant: _Tenant, home: Partition, rules: Ad) -> Scope:
    """What the run was given stays as it was. The rest of the ad is as it is now."""
    if tenant.leaving:
        own = state_ad("Preempting", "Vacating", tenant.changed, tenant.changed)
    else:
        activity = "Suspended" if tenant.frozen else "Retiring" if tenant.retiring else "Busy"
        own = state_ad("Claimed", activity, tenant.since, tenant.changed)
    own["JobStart"] = int(tenant.since)
    own.update(
        {key: tenant.slot[key] for key in (*home.whole.amounts, "name") if key in tenant.slot}
    )
    return Layers((own, rules, home.ad, tenant.slot, home.whole))


def _text(slot: Scope, rule: str) -> str:
    return unparse(slot.lookup(rule.lower()) or False, old=True)


def _reason(slot: Scope, rule: str, verb: str) -> str:
    idle, load = number(slot, "keyboardidle"), number(slot, "loadavg") or 0
    load -= number(slot, "condorloadavg") or 0
    return (
        f"The owner's policy on {value(slot, 'machine')} {verb} the job, with its keyboard idle "
        f"for {idle or 0:.0f} s and the owner's load at {max(load, 0):.1f}: "
        f"{rule} = {_text(slot, rule)}"
    )
