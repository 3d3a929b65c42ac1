"""What matching a job costs the real scheduler, with no I/O, in a small pool and a large one.

Both pools get the same users, batches and length of job. All figures are CPU time.
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import university
from throwaway import Measure, check, show

from kuntur import config
from kuntur.config.settings.machine import UPDATE_INTERVAL
from kuntur.model import runs
from kuntur.model.records import Counters, Description, Snapshot
from kuntur.scheduler.core import FromMachine, Scheduler
from kuntur.scheduler.lifecycle import submission
from kuntur.scheduler.settings import Settings
from kuntur.submit.context import Context
from kuntur.submit.files import Files
from kuntur.submit.submission import Submission

JOB = "executable = /bin/true\ntransfer_executable = false\nshould_transfer_files = yes\n"
JOB_SECONDS = 1200  # On average.
AUDITED = 20  # Batches whose waiting is checked against every slot, after each phase.


class Pool:
    def __init__(self, machines: int, users: int, batches: int, seed: int = 0) -> None:
        self.now, self.rng = 1.8e9, Random(seed)
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "pool.conf")
            path.write_text("UID_DOMAIN = campus\n")
            self.config = config.load({"KUNTUR_CONFIG": str(path)})
        empty = Snapshot(Counters(), [], [], [], [])
        self.scheduler = Scheduler(Settings.from_config(self.config), empty, self.now)
        self.state = self.scheduler.state
        self.batches = list(university.batches(batches, users, self.rng))
        for advert in university.machines(machines, self.config, self.rng):
            self.tell(advert.name, advert)
            self.tell(advert.name, runs.Renew(self.now))
        self.running: list[tuple[str, int]] = []
        self.started = 0

    def tell(self, machine: str, message: runs.WorkerMessage) -> None:
        self.scheduler.handle(FromMachine(machine, message), self.now)

    def submit(self, each: int) -> None:
        state = self.scheduler.at(self.now)
        for user, commands in self.batches:
            state.counters.cluster += 1
            id = state.counters.cluster
            context = Context(
                config=self.config,
                files=Files("/"),
                environment={},
                user=user,
                now=self.now,
                new_cluster=lambda: state.counters.cluster,
                extended_commands=dict,
                check_files=False,
            )
            [read] = Submission(context).read(f"{JOB}{commands}queue {each}", "job.sub")
            given = submission.given_attributes(state, id, user, each)
            described = Description(id, given, read["blocks"])
            submission.submit(state, submission.new_cluster(user, described), described)

    def settle(self) -> None:
        while True:
            step = self.scheduler.step(self.now)
            starts = [(at, one.run) for at, one in step.orders if isinstance(one, runs.StartRun)]
            self.running += starts
            self.started += len(starts)
            for machine, order in step.orders:
                if isinstance(order, runs.StopRun) and (machine, order.run) in self.running:
                    self.running.remove((machine, order.run))
                    self._end(machine, order.run, None)
                    step.wake_at = self.now
            if step.wake_at > self.now:
                return

    def _end(self, machine: str, run: int, exit: runs.Exit | None) -> None:
        self.tell(machine, runs.Report(run, 1, self.now, runs.Ended(runs.Usage(), exit)))

    def turn_over(self, ends: int) -> None:
        """Machines send their updates meanwhile. Each update and each end has its own step."""
        names, updates = list(self.state.machines), 0.0
        for _ in range(ends):
            self.now += (seconds := JOB_SECONDS / len(self.running))
            before = int(updates)
            updates += len(names) * seconds / self.config[UPDATE_INTERVAL]
            for n in range(before, int(updates)):
                self.tell(names[n % len(names)], runs.Readvertise(university.senses(self.rng)))
                self.settle()
            self._end(*self.running.pop(self.rng.randrange(len(self.running))), runs.Exit(0))
            self.settle()

    def audit(self) -> None:
        pool, used = self.state.matchmaker, Counter()
        for job in self.state.runs.values():
            claim = job.run.claim
            used.update({(claim.machine, claim.partition, k): n for k, n in claim.amounts.items()})
        for (name, number, kind), amount in used.items():
            whole = self.state.machines[name].partitions[number].whole
            check(amount <= whole.amounts[kind], f"{name} is overcommitted in {kind}")
        slots = [one for one in pool.summary.partitions if one not in pool.reservations.for_large]
        slots = [one for one in slots if one.free.amounts["cpus"]]
        for group in self.rng.sample(
            list(pool.autoclusters.values()), min(AUDITED, len(pool.autoclusters))
        ):
            job = group.first(pool.clusters)
            refusals = (pool.placer.offer(job, one)[1] for one in slots)
            check(all(refusals), f"job {job!r} waits beside a slot that would take it")


def phases(pool: Pool, ends: int) -> Iterator[tuple[str, Callable[[], None]]]:
    """Each phase is made ready, and then left to the caller to run."""
    pool.submit(2)
    yield "first jobs, building the index", pool.settle
    pool.submit(1)
    yield "next jobs", pool.settle
    pool.submit(8 * len(pool.state.machines) // len(pool.batches) + 4)
    yield "filling, from empty", pool.settle
    yield "turnover", lambda: pool.turn_over(ends)


class Stopwatch:
    """Adds up the time that the matchmaker takes to find slots and to keep its index."""

    def __init__(self, matchmaker: Any) -> None:
        self.seconds = 0.0
        for name in ("take", "give_back", "machine_changed"):
            setattr(matchmaker, name, self._timed(getattr(matchmaker, name)))
        matches, advance = matchmaker.matches, self._timed(next)

        def timed_matches() -> Iterator[Any]:
            found = matches()
            return iter(lambda: advance(found, None), None)

        matchmaker.matches = timed_matches

    def _timed(self, work: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            began = time.process_time()
            result = work(*arguments, **options)
            self.seconds += time.process_time() - began
            return result

        return timed


def costs(machines: int, users: int, batches: int, ends: int) -> dict[str, float]:
    """Microseconds for each job that started."""
    pool, found = Pool(machines, users, batches), {}
    watch = Stopwatch(pool.state.matchmaker)
    so_far = 0.0, 0.0, 0
    for phase, run in phases(pool, ends):
        pool.started, watch.seconds, began = 0, 0, time.process_time()
        run()
        own = watch.seconds, time.process_time() - began, pool.started
        so_far = tuple(map(sum, zip(so_far, own, strict=True)))
        matching, took, started = so_far if phase.endswith("from empty") else own
        check(started, f"no job started in the phase {phase!r}")
        found[f"matching, {phase}"] = matching / started * 1e6
        found[f"all scheduling, {phase}"] = took / started * 1e6
        pool.audit()
    return found


def measures(
    machines: int = 10_000,
    fewer: int = 1000,
    users: int = 500,
    requirements: int = 1000,
    ends: int = 1500,
) -> Iterator[Measure]:
    small, large = (costs(count, users, requirements, ends) for count in (fewer, machines))
    for name in sorted(small, key=lambda name: not name.startswith("matching")):
        yield f"{name}, {fewer} machines", small[name], "µs a job"
        yield f"{name}, {machines} machines", large[name], "µs a job"
        yield f"{name}, ratio", large[name] / small[name], "times"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("machines", "fewer", "users", "requirements", "ends"):
        parser.add_argument(f"--{option}", type=int, default=argparse.SUPPRESS)
    show(measures(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
