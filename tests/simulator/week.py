"""A campus of desktops whose owners come and go, shared by ten users with unequal factors.

python -m simulator.week [--desktops N] [--days N] [--seed N] [--no-preemption]
(with tests/ on PYTHONPATH)

The checks use this file's own record of what runs where, and none of the scheduler's arithmetic.
"""

import argparse
import heapq
import math
import re
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random
from typing import NamedTuple

from simulator.bare import Bare
from simulator.world import START

from kuntur.model import runs
from kuntur.scheduler.explain import by_status
from kuntur.scheduler.explain.slot_verdicts import survey

HOUR, DAY = 3600, 86400
TICK = 10  # Events come at multiples of this, so that some come together.
AWAY = 900  # For how long a keyboard must have been idle.
GRACE = 30
AUDIT = 11 * HOUR  # Between two checks of reasons, which so fall on all hours of the day.
TOLERANCE = 0.05


class Kind(NamedTuple):
    cpus: int = 1
    memory: int = 1024
    hours: float = 1.5
    licences: int = 0
    declares: bool = False
    building: str = ""

    def description(self, jobs):
        lines = [f"request_cpus = {self.cpus}", f"request_memory = {self.memory}"]
        lines += [f"concurrency_limits = solver:{self.licences}"] * bool(self.licences)
        lines += [f"allowed_job_duration = {int(2 * self.hours * HOUR)}"] * self.declares
        lines += [f'requirements = Building == "{self.building}"'] * bool(self.building)
        return "\n".join([*lines, f"queue {jobs}"])


class User(NamedTuple):
    factor: int
    kinds: tuple[Kind, ...]
    busy: bool = True  # Always has jobs waiting. The others bring a batch now and then.


USERS = {
    "u0": User(250, (Kind(),)),
    "u1": User(500, (Kind(hours=4),)),
    "u2": User(500, (Kind(cpus=4, memory=4096, hours=3),)),
    "u3": User(1000, (Kind(memory=3072),)),
    "u4": User(1000, (Kind(licences=2), Kind(hours=2))),
    "u5": User(2000, (Kind(cpus=2, building="north"),)),
    "u6": User(4000, (Kind(hours=0.5, declares=True),)),
    "u7": User(8000, (Kind(hours=2),)),
    "u8": User(1000, (Kind(hours=1, licences=1), Kind(memory=10**6)), busy=False),
    "u9": User(1000, (Kind(cpus=8, memory=8192, hours=1),), busy=False),
}


class Desktop:
    def __init__(self, name, cpus, building):
        self.name, self.cpus, self.memory, self.building = name, cpus, cpus * 2048, building
        self.free_cpus, self.free_memory = self.cpus, self.memory
        self.owned = False
        self.runs = {}

    def suits(self, kind):
        enough = kind.cpus <= self.cpus and kind.memory <= self.memory
        return enough and kind.building in ("", self.building)

    def takes(self, kind):
        enough = kind.cpus <= self.free_cpus and kind.memory <= self.free_memory
        return enough and not self.owned and self.suits(kind)


class Week(Bare):
    def __init__(self, folder, desktops=200, seed=0, *, preemption=True):
        rule = "RemoteUserPrio > SubmitterUserPrio * 1.2" if preemption else "false"
        self.solvers = desktops // 5
        settings = f"SOLVER_LIMIT = {self.solvers}\nPREEMPTION_REQUIREMENTS = {rule}\n"
        super().__init__(folder, f"{settings}PERIODIC_EXPR_INTERVAL = 60")
        self.rng, self.agenda, self.order = Random(seed), [], count()
        self.desktops = {}
        self.batches = {}  # Each cluster's user and kind.
        self.waiting = Counter()  # By user and kind.
        self.solvers_in_use = 0
        self.used = Counter()  # Core-seconds, by user.
        self.tally = Counter()
        self.reasons = Counter()
        self.audit_is_due = False
        for number in range(desktops):
            self._add(
                Desktop(
                    f"d{number}", 8 if number % 4 == 0 else 4, ("north", "south")[number % 3 == 0]
                )
            )
        for name, user in USERS.items():
            self.set_factor(name, user.factor)
            if not user.busy:
                self.after(self.rng.uniform(0, DAY / 2), self._bring_batch, name)
        self.after(AUDIT, self._audit)

    def after(self, seconds, action, *arguments):
        at = math.ceil((self.now + seconds) / TICK) * TICK
        heapq.heappush(self.agenda, (at, next(self.order), action, arguments))

    # Owners

    def _add(self, desktop):
        self.desktops[desktop.name] = desktop
        ad = {"Start": f"KeyboardIdle > {AWAY}", "KeyboardIdle": str(DAY)}
        resources = {"Cpus": desktop.cpus, "Memory": desktop.memory}
        self.add_machine(desktop.name, resources, Building=f'"{desktop.building}"', **ad)
        self._plan_return(desktop)

    def _plan_return(self, desktop):
        """On weekdays from about 8 to 18, with breaks; rarely at other times."""
        seconds = 0
        while True:
            seconds += self.rng.expovariate(1 / HOUR)
            day, time = divmod(self.now + seconds - START, DAY)
            at_work = day % 7 < 5 and 8 * HOUR < time < 18 * HOUR
            if self.rng.random() < (0.7 if at_work else 0.02):
                return self.after(seconds, self._owner_comes, desktop)

    def _owner_comes(self, desktop):
        desktop.owned = True
        self.tell(desktop.name, runs.Readvertise({"KeyboardIdle": "0"}))
        for run in list(desktop.runs):
            self._end(desktop, run, "evicted by owners")
        self.after(self.rng.expovariate(1 / (2 * HOUR)) + AWAY, self._owner_has_gone, desktop)

    def _owner_has_gone(self, desktop):
        desktop.owned = False
        self.tell(desktop.name, runs.Readvertise({"KeyboardIdle": str(AWAY + 1)}))
        self._plan_return(desktop)

    # Users and their jobs

    def _queue(self, name, kind, jobs):
        self.batches[self.submit(name, kind.description(jobs))] = name, kind
        self.waiting[name, kind] += jobs

    def _bring_batch(self, name):
        for kind in USERS[name].kinds:
            self._queue(name, kind, max(len(self.desktops) // 4 // kind.cpus, 1))
        self.after(self.rng.uniform(DAY / 2, 2 * DAY), self._bring_batch, name)

    def _top_up(self):
        plenty = 2 * len(self.desktops)
        for name, user in USERS.items():
            for kind in user.kinds if user.busy else ():
                if self.waiting[name, kind] < plenty:
                    self._queue(name, kind, plenty)

    def _start(self, desktop, order):
        name, kind = self.batches[int(order.job["ClusterId"])]
        assert desktop.takes(kind), f"{desktop.name} is overcommitted, or in use by its owner"
        assert self._has_licence(kind), "the limit is exceeded"
        desktop.runs[order.run] = name, kind, self.now
        self._count(desktop, name, kind, 1)
        seconds = kind.hours * HOUR * self.rng.uniform(0.3, 1.7)
        self.after(seconds, self._end, desktop, order.run, "completed")

    def _end(self, desktop, run, how):
        if run in desktop.runs:
            name, kind, since = desktop.runs.pop(run)
            self._count(desktop, name, kind, -1)
            self.waiting[name, kind] -= how == "completed"
            self.used[name] += kind.cpus * (self.now - since)
            self.tally[how] += 1
            self.end(
                desktop.name,
                run,
                **({"exit": runs.Exit(0)} if how == "completed" else {"lost": how}),
            )

    def _count(self, desktop, name, kind, sign):
        desktop.free_cpus -= sign * kind.cpus
        desktop.free_memory -= sign * kind.memory
        self.solvers_in_use += sign * kind.licences
        self.waiting[name, kind] -= sign

    def _has_licence(self, kind, kept=0):
        return not kind.licences or self.solvers_in_use + kept + kind.licences <= self.solvers

    def run(self, days):
        end = self.now + days * DAY
        while self.now < end:
            while self.agenda[0][0] <= self.now:
                _, _, action, arguments = heapq.heappop(self.agenda)
                action(*arguments)
            self._top_up()
            for name, order in self.step():
                if isinstance(order, runs.StartRun):
                    self._start(self.desktops[name], order)
                elif isinstance(order, runs.StopRun):
                    self.after(GRACE, self._end, self.desktops[name], order.run, "preempted")
            if self.wake_at > self.now:
                self._check_nothing_waits_in_vain()
                if self.audit_is_due:
                    self._check_reasons()
            following = min(self.agenda[0][0], math.ceil(self.wake_at / TICK) * TICK, end)
            self._meter(max(following - self.now, 0))
            self.now = max(self.now, following)
        for desktop in self.desktops.values():
            for name, kind, since in desktop.runs.values():
                self.used[name] += kind.cpus * (self.now - since)

    def _meter(self, seconds):
        for desktop in self.desktops.values():
            if not desktop.owned:
                self.tally["offered"] += desktop.cpus * seconds

    # Checks

    def _audit(self):
        self.audit_is_due = True
        self.after(AUDIT, self._audit)

    def _kept(self):
        """The reservations, by desktop."""
        kept = self.state.matchmaker.reservations
        heirs = (heir for handover in kept.preemptions.values() for heir in handover.preemptors)
        claims = [one.claim for one in (*kept.for_large.values(), *heirs)]
        return {c.machine for c in claims}, sum(c.limits.get("solver", 0) for c in claims)

    def _check_nothing_waits_in_vain(self):
        reserved, solvers = self._kept()
        kinds = [k for (_, k), n in self.waiting.items() if n and self._has_licence(k, solvers)]
        for desktop in self.desktops.values():
            if desktop.free_cpus and not desktop.owned and desktop.name not in reserved:
                assert not any(map(desktop.takes, kinds)), f"a job waits beside {desktop.name}"

    def _check_reasons(self):
        """Of every job that waits. Those of one cluster are alike, and share one survey."""
        self.audit_is_due, state = False, self.state
        for id, cluster in state.clusters.items():
            jobs = [job for job in cluster.jobs.values() if job.status == 1]
            verdicts = list(survey(state, jobs[0])) if jobs else []
            for job in jobs:
                why = by_status.explain(state, job, verdicts)
                assert self._is_true(why, self.batches[id][1]), why
                self.reasons[why["cause"]] += 1

    def _compete(self, text, desktops):
        """Whether each user who is said to be ahead has a waiting job that suits one of these."""
        said = " ".join(re.findall(r"\S+ is served first:|Also ahead of it: .*?\.(?: |$)", text))
        wanting = (key for key, n in self.waiting.items() if n and self._has_licence(key[1]))
        rivals = {name for name, kind in wanting if any(one.suits(kind) for one in desktops)}
        return set(re.findall(r"(\w+)@pool", said)) <= rivals

    def _is_true(self, why, kind):
        text, (reserved, solvers) = " ".join(why["lines"]), self._kept()
        suitable = [desktop for desktop in self.desktops.values() if desktop.suits(kind)]
        free = {desktop.name for desktop in suitable if desktop.takes(kind)}
        unowned = [desktop for desktop in suitable if not desktop.owned]
        named = {word.strip(".,") for word in text.split()} & self.desktops.keys()
        counted = f" {len(suitable)} machine" in text
        match why["cause"]:
            case "no_machine":
                return not suitable and "of memory" in text
            case "limit":
                taken = f"{self.solvers_in_use + solvers:g} of its {self.solvers}"
                return not self._has_licence(kind, solvers) and (solvers or taken in text)
            case "busy":
                return counted and unowned and not free and self._compete(text, unowned)
            case "owner":
                return counted and suitable and not unowned
            case "kept":
                return counted and free and free <= reserved
            case "reserved" | "preempting":
                return named and named <= reserved & {desktop.name for desktop in suitable}
        return False

    def shares(self):
        """For each busy user, their part of what busy users had, and the part that is due.

        A share is inverse to usage times factor, and usage settles at the share. So shares settle
        at the inverse square root of the factor.
        """
        busy = {name: user.factor**-0.5 for name, user in USERS.items() if user.busy}
        total = sum(self.used[name] for name in busy)
        return {
            name: (self.used[name] / total, due / sum(busy.values())) for name, due in busy.items()
        }

    def worst_error(self):
        return max(abs(had / due - 1) for had, due in self.shares().values())


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default in (("desktops", 200), ("days", 7), ("seed", 0)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--no-preemption", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        preemption = not options.no_preemption
        week = Week(Path(folder), options.desktops, options.seed, preemption=preemption)
        week.run(options.days)
    print("user  factor     due     had   error")
    for name, (had, due) in week.shares().items():
        print(f"{name:4} {USERS[name].factor:7} {due:7.2%} {had:7.2%} {had / due - 1:+7.1%}")
    in_use = week.used.total() / week.tally.pop("offered")
    print(f"cores in use, of those that owners left: {in_use:.1%}")
    print("runs:", ", ".join(f"{n:,} {how}" for how, n in week.tally.most_common()))
    print(
        "reasons checked:", ", ".join(f"{n:,} {cause}" for cause, n in week.reasons.most_common())
    )
    raise SystemExit(week.worst_error() > TOLERANCE)


if __name__ == "__main__":
    main()
