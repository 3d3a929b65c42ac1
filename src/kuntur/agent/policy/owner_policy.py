"""Looks after the machine for its owner: its ad, its jobs' policy and its sleep. It does no I/O."""

import logging
import math
from collections.abc import Callable

from msgspec import structs

from kuntur.agent.machine.description import MachineDescription
from kuntur.agent.policy.running_jobs import Layers, RunningJobs, state_ad
from kuntur.classad import ERROR, UNDEFINED, Ad, Expr, Value, evaluate, is_true, quote, unparse
from kuntur.classad.lookup import all_reads
from kuntur.config.settings import energy, owner
from kuntur.model import runs
from kuntur.model.api import Attributes
from kuntur.scheduler.machines import machine as machines
from kuntur.scheduler.machines.machine import OWNER_AWAY, Partition

# The word for HIBERNATE_COMMAND, shallowest first, and the values of HIBERNATE that ask for it.
DEPTHS = {
    "": "0 none s0",
    "suspend": "1 2 3 s1 s2 s3 standby sleep ram mem suspend",
    "hibernate": "4 s4 disk hibernate",
    "poweroff": "5 s5 shutdown off",
}
CHANGING = {*OWNER_AWAY, "clockmin", "clockday"}
EARLY_SECONDS = 0.05  # By which a timer may beat the clock.

log = logging.getLogger(__name__)


class OwnerPolicy:
    def __init__(
        self,
        machine: MachineDescription,
        obey: Callable[[runs.RunnerOrder], None],
        tell: Callable[[object], None],
        now: float,
    ) -> None:
        self.tenants = RunningJobs(obey, tell, self._evaluates_to_error)
        self.facts: Attributes = {}
        self.depth = ""  # How it last asked to sleep.
        self.drowsy = False
        self._obey = obey
        self._tell = tell
        self._idle_since = now
        self._told_at = self._asked_at = -math.inf
        self._told_slots: list[Attributes] = []
        self._hook_ads: list[Ad] = []
        self.configure(machine, now)

    def configure(self, machine: MachineDescription, now: float) -> None:
        config, self._machine = machine.config, machine
        self._problems: dict[str, str] = {}
        self._told: object = None  # The slots' states, as the manager last heard them.
        self._view = machines.Machine(machine.name, now)  # As the manager sees it.
        self._view.describe(machine.advertise([]))
        self._rules = {
            plan.number: Ad({rule.name: plan.value(config, rule) for rule in owner.RULES})
            for plan in machine.plans
        }
        self._check_seconds = config[energy.HIBERNATE_CHECK_INTERVAL]
        self._hibernate = config[energy.HIBERNATE] if self._check_seconds else None
        self.is_watchful = bool(self._hibernate) or any(map(self._has_policy, self._slots()))
        if not self.is_watchful:
            self.tenants.all.clear()

    def _slots(self) -> list[Partition]:
        return list(self._view.partitions.values())

    def _has_policy(self, slot: Partition) -> bool:
        read, reads_clock = all_reads(slot.ad, ("start", "isowner"))
        rules = (
            self._rules[slot.number][name] for name in ("SUSPEND", "PREEMPT", "WANT_HOLD", "KILL")
        )
        return reads_clock or bool(read & CHANGING) or any(map(_may_hold, rules))

    # Messages

    def obey(self, order: runs.RunnerOrder | runs.RunAds, now: float) -> None:
        if self.is_watchful:
            self.tenants.pass_down(order, now)
            if isinstance(order, runs.ForgetRun):
                self._idle_since = now
        elif not isinstance(order, runs.RunAds):
            self._obey(order)

    def hear(self, message: object, now: float) -> None:
        if self.is_watchful:
            self.tenants.hear(message, now)
            if isinstance(message, runs.Report) and isinstance(message.news, runs.Ended):
                message.news.room = 0  # The owner's policy is to judge each start.
        self._tell(message)

    def advertise(self, advert: runs.Advertise) -> None:
        self._told_slots = self._slot_ads()
        advert.ad |= self.facts
        pairs = zip(advert.slots, self._told_slots, strict=True)
        advert.slots = [structs.replace(shape, ad=ad) for shape, ad in pairs]
        advert.drowsy, advert.sleepless = self.drowsy, "sleep" in self._problems
        if self.is_watchful:
            known = {run for run, tenant in self.tenants.all.items() if tenant.known}
            advert.strangers = [run for run in advert.runs if run not in known]
        self._tell(advert)
        self.tenants.repeat()

    # Looking

    def look(self, facts: Attributes, now: float) -> None:
        """The manager hears at once of whatever may change which jobs start here."""
        self.facts, self._view.heard = facts, now
        self._view.update(facts, self._slot_ads())
        self.tenants.apply(self._view, self._rules, now)
        verdicts = [(one.owner_is_present, self._verdict(one, now)) for one in self._slots()]
        slots = self._slot_ads()
        is_due = not 0 <= now - self._told_at < self._machine.update_seconds - EARLY_SECONDS
        if is_due or verdicts != self._told or slots != self._told_slots:
            self._tell(runs.Readvertise(facts, slots if slots != self._told_slots else []))
            self._told, self._told_at, self._told_slots = verdicts, now, slots
        if self._hibernate and not 0 <= now - self._asked_at < self._check_seconds:
            self._asked_at, self.depth = now, "" if self.drowsy else self._depth(now)
            if self.depth:
                self._tell(runs.WantSleep())

    def _verdict(self, slot: Partition, now: float) -> Value:
        if evaluate(test := slot.ad.lookup("isowner"), slot.free, now=now) is ERROR:
            self._evaluates_to_error("IS_OWNER", test)
        if (verdict := evaluate(test := slot.ad.lookup("start"), slot.free, now=now)) is ERROR:
            self._evaluates_to_error("START", test)
        return verdict

    def _depth(self, now: float) -> str:
        """All slots must agree to sleep, and the shallowest wins."""
        if self.tenants.all:
            return ""
        depths = []
        for slot in self._slots():
            since = max(slot.idle_since, self._idle_since)
            state = state_ad(
                "Owner" if slot.owner_is_present else "Unclaimed", "Idle", since, since
            )
            wish = evaluate(self._hibernate, Layers((state, slot.free)), now=now)
            word = (
                "none" if wish is False or wish is UNDEFINED else unparse(wish).strip('"').lower()
            )
            depth = next((name for name, words in DEPTHS.items() if word in words.split()), None)
            if depth is None:
                fix = 'it should be "NONE", "RAM", "DISK" or "SHUTDOWN"'
                self.complain("HIBERNATE", f"HIBERNATE evaluates to {unparse(wish)}; {fix}")
            depths.append(depth or "")
        return min(depths, key=list(DEPTHS).index)

    def wake(self, now: float) -> None:
        self.drowsy, self.depth, self._idle_since, self._asked_at = False, "", now, now

    # What the slots say of themselves

    def show(self, hook_ads: list[Ad]) -> None:
        self._hook_ads = hook_ads

    def _slot_ads(self) -> list[Attributes]:
        problems = {"MachineProblems": quote("; ".join(self._problems.values()))}
        return [
            {
                name: text
                for ad in self._hook_ads
                if _is_meant_for(ad, slot)
                for name, text in ad.texts().items()
                if name.lower() not in SELECTORS
            }
            | shape.ad
            | (problems if self._problems else {})
            for slot, shape in zip(self._slots(), self._machine.shapes, strict=True)
        ]

    def complain(self, subject: str, problem: str) -> None:
        """Each is logged once, and stays in the ad until it is fixed. Empty words fix it."""
        if not problem:
            self._problems.pop(subject, None)
        elif subject not in self._problems:
            log.warning("%s", problem)
            self._problems[subject] = problem

    def _evaluates_to_error(self, name: str, rule: Value | Expr | None) -> None:
        text = unparse(ERROR if rule is None else rule, old=True)
        where = self._machine.config.where(name)
        problem = f"{name} = {text} evaluates to error, and counts as false"
        self.complain(name, f"{where}: {problem}" if where else problem)


def _may_hold(rule: Value | Expr) -> bool:
    varies = isinstance(rule, Expr) and (rule.references or rule.reads_clock)
    return bool(varies) or evaluate(rule, now=0) is not False


SELECTORS = ("slotmergeconstraint", "slotname", "name", "slottypeid", "slotid", "kunturslots")


def _is_meant_for(ad: Ad, slot: Partition) -> bool:
    """A hook's ad may say which slots it is for, and so may the hook's settings."""
    if isinstance(listed := ad.value("KunturSlots"), list) and slot.number not in listed:
        return False
    if "SlotMergeConstraint" in ad:
        return is_true(ad.value("SlotMergeConstraint", slot.whole))
    if name := ad.string("SlotName") or ad.string("Name"):
        return slot.name.lower().startswith(name.lower())
    key = next((key for key in ("SlotTypeID", "SlotID") if key in ad), None)
    return not key or ad.value(key) == slot.ad.value(key)
