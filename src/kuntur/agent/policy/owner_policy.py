"""The policy of the machine's owner: START, IS_OWNER, HIBERNATE, and what the slots advertise.

It does no I/O. `running_jobs.py` has the rules for running jobs, such as SUSPEND and PREEMPT.
"""

import logging
import math
from collections.abc import Callable

from msgspec import structs

from kuntur.agent.machine.description import MachineDescription
from kuntur.agent.policy.running_jobs import RunningJobs, state_ad
from kuntur.classad import ERROR, UNDEFINED, Ad, Expr, Value, evaluate, is_true, quote, unparse
from kuntur.classad.lookup import Layers, all_reads
from kuntur.config.settings import energy
from kuntur.model import runs
from kuntur.model.api import Attributes
from kuntur.scheduler.machines.machine import OWNER_AWAY, Machine, Partition

# The word for HIBERNATE_COMMAND, shallowest first, and the values of HIBERNATE that ask for it.
SLEEP_STATES = {
    "": "0 none s0",
    "suspend": "1 2 3 s1 s2 s3 standby sleep ram mem suspend",
    "hibernate": "4 s4 disk hibernate",
    "poweroff": "5 s5 shutdown off",
}
CHANGING = {*OWNER_AWAY, "clockmin", "clockday"}
EARLY_SECONDS = 0.05  # How early a timer may fire.

log = logging.getLogger(__name__)


class OwnerPolicy:
    """A filter between the manager and the runners: every order and report passes through it.

    It tracks running jobs only if `is_active`, which means that some rule can change with the
    machine's state.
    """

    def __init__(
        self,
        machine: MachineDescription,
        send_to_runner: Callable[[runs.RunnerOrder], None],
        send_to_manager: Callable[[object], None],
        now: float,
    ) -> None:
        self.jobs = RunningJobs(send_to_runner, send_to_manager, self._evaluates_to_error)
        self.facts: Attributes = {}
        self.sleep_state = ""  # How it last asked to sleep.
        self.is_falling_asleep = False
        self._send_to_runner = send_to_runner
        self._send_to_manager = send_to_manager
        self._idle_since = now
        self._sent_at = self._asked_at = -math.inf
        self._sent_slots: list[Attributes] = []
        self._hook_ads: list[Ad] = []
        self.configure(machine, now)

    def configure(self, machine: MachineDescription, now: float) -> None:
        config, self._machine = machine.config, machine
        self._problems: dict[str, str] = {}
        self._sent_verdicts: object = None  # The slots' states, as the manager last got them.
        self._view = Machine(machine.name, now)  # As the manager sees it.
        self._view.describe(machine.advertise([]))
        self._rules = {plan.number: Ad(plan.rules(config)) for plan in machine.plans}
        self._check_seconds = config[energy.HIBERNATE_CHECK_INTERVAL]
        self._hibernate = config[energy.HIBERNATE] if self._check_seconds else None
        self.is_active = bool(self._hibernate) or any(map(self._has_policy, self._slots()))
        if not self.is_active:
            self.jobs.all.clear()

    def _slots(self) -> list[Partition]:
        return list(self._view.partitions.values())

    def _has_policy(self, slot: Partition) -> bool:
        """Whether the slot has a rule that must be evaluated again and again."""
        read, reads_clock = all_reads(slot.ad, ("start", "isowner"))
        rules = (
            self._rules[slot.number][name] for name in ("SUSPEND", "PREEMPT", "WANT_HOLD", "KILL")
        )
        return reads_clock or bool(read & CHANGING) or any(map(_may_hold, rules))

    # Messages

    def handle_order(self, order: runs.RunnerOrder | runs.RunAds, now: float) -> None:
        """Pass an order from the manager on to the runners."""
        if self.is_active:
            order = self.jobs.on_order(order, now)
            if isinstance(order, runs.ForgetRun):
                self._idle_since = now
        if not isinstance(order, runs.RunAds):
            self._send_to_runner(order)

    def on_report(self, message: object, now: float) -> None:
        """Pass a report from a runner on to the manager."""
        if self.is_active:
            self.jobs.on_report(message, now)
            if isinstance(message, runs.Report) and isinstance(message.news, runs.Ended):
                message.news.prefetch_limit = 0  # No prefetch: the policy must judge each start.
        self._send_to_manager(message)

    def advertise(self, advert: runs.Advertise) -> None:
        """Add the policy's attributes to the machine's ad, and send it to the manager."""
        self._sent_slots = self._slot_ads()
        advert.ad |= self.facts
        pairs = zip(advert.slots, self._sent_slots, strict=True)
        advert.slots = [structs.replace(shape, ad=ad) for shape, ad in pairs]
        advert.is_falling_asleep, advert.sleep_failed = (
            self.is_falling_asleep,
            "sleep" in self._problems,
        )
        if self.is_active:
            known = {run for run, running in self.jobs.all.items() if running.known}
            advert.unknown_runs = [run for run in advert.runs if run not in known]
        self._send_to_manager(advert)
        self.jobs.resend_evictions()

    # Polling

    def poll(self, facts: Attributes, now: float) -> None:
        """Evaluate the rules with new facts, and report at once what may change which jobs
        start."""
        self.facts, self._view.heard = facts, now
        self._view.update(facts, self._slot_ads())
        self.jobs.apply(self._view, self._rules, now)
        verdicts = [(one.owner_is_present, self._verdict(one, now)) for one in self._slots()]
        slots = self._slot_ads()
        is_due = not 0 <= now - self._sent_at < self._machine.update_seconds - EARLY_SECONDS
        if is_due or verdicts != self._sent_verdicts or slots != self._sent_slots:
            self._send_to_manager(
                runs.Readvertise(facts, slots if slots != self._sent_slots else [])
            )
            self._sent_verdicts, self._sent_at, self._sent_slots = verdicts, now, slots
        if self._hibernate and not 0 <= now - self._asked_at < self._check_seconds:
            self._asked_at, self.sleep_state = (
                now,
                "" if self.is_falling_asleep else self._sleep_state(now),
            )
            if self.sleep_state:
                self._send_to_manager(runs.WantSleep())

    def _verdict(self, slot: Partition, now: float) -> Value:
        """The value of START without a job. An error in it or in IS_OWNER is reported."""
        if evaluate(test := slot.ad.lookup("isowner"), slot.free, now=now) is ERROR:
            self._evaluates_to_error("IS_OWNER", test)
        if (verdict := evaluate(test := slot.ad.lookup("start"), slot.free, now=now)) is ERROR:
            self._evaluates_to_error("START", test)
        return verdict

    def _sleep_state(self, now: float) -> str:
        """The sleep state that HIBERNATE asks for. All slots must agree, and the shallowest
        wins."""
        if self.jobs.all:
            return ""
        sleep_states = []
        for slot in self._slots():
            since = max(slot.idle_since, self._idle_since)
            state = state_ad(
                "Owner" if slot.owner_is_present else "Unclaimed", "Idle", since, since
            )
            wanted = evaluate(self._hibernate, Layers((state, slot.free)), now=now)
            word = (
                "none"
                if wanted is False or wanted is UNDEFINED
                else unparse(wanted).strip('"').lower()
            )
            sleep_state = next(
                (name for name, words in SLEEP_STATES.items() if word in words.split()), None
            )
            if sleep_state is None:
                fix = 'it should be "NONE", "RAM", "DISK" or "SHUTDOWN"'
                self.report_problem("HIBERNATE", f"HIBERNATE evaluates to {unparse(wanted)}; {fix}")
            sleep_states.append(sleep_state or "")
        return min(sleep_states, key=list(SLEEP_STATES).index)

    def wake(self, now: float) -> None:
        self.is_falling_asleep, self.sleep_state, self._idle_since, self._asked_at = (
            False,
            "",
            now,
            now,
        )

    # What the slots say of themselves

    def set_hook_ads(self, hook_ads: list[Ad]) -> None:
        self._hook_ads = hook_ads

    def _slot_ads(self) -> list[Attributes]:
        """Each slot's own attributes, with those from hooks and with MachineProblems."""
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

    def report_problem(self, subject: str, problem: str) -> None:
        """Log a problem once, and keep it in MachineProblems until an empty `problem` clears it."""
        if not problem:
            self._problems.pop(subject, None)
        elif subject not in self._problems:
            log.warning("%s", problem)
            self._problems[subject] = problem

    def _evaluates_to_error(self, name: str, rule: Value | Expr | None) -> None:
        text = unparse(ERROR if rule is None else rule, old=True)
        where = self._machine.config.where(name)
        problem = f"{name} = {text} evaluates to error, and counts as false"
        self.report_problem(name, f"{where}: {problem}" if where else problem)


def _may_hold(rule: Value | Expr) -> bool:
    """Whether the rule can ever be anything but false."""
    varies = isinstance(rule, Expr) and (rule.references or rule.reads_clock)
    return bool(varies) or evaluate(rule, now=0) is not False


SELECTORS = ("slotmergeconstraint", "slotname", "name", "slottypeid", "slotid", "kunturslots")


def _is_meant_for(ad: Ad, slot: Partition) -> bool:
    """Whether a hook's ad applies to a slot. The ad or the hook's settings may select slots."""
    if isinstance(listed := ad.value("KunturSlots"), list) and slot.number not in listed:
        return False
    if "SlotMergeConstraint" in ad:
        return is_true(ad.value("SlotMergeConstraint", slot.whole))
    if name := ad.string("SlotName") or ad.string("Name"):
        return slot.name.lower().startswith(name.lower())
    key = next((key for key in ("SlotTypeID", "SlotID") if key in ad), None)
    return not key or ad.value(key) == slot.ad.value(key)
