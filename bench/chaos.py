"""Kills and freezes a real pool's daemons at random under a stream of jobs, and checks every job.

Each job notes its own run in a ledger. The pool must heal by itself: until it has, no command
begins that could start a daemon. Work has resumed when a job that is submitted only then has been
through every daemon, and its log says that it has ended.
"""

import argparse
import os
import random
import select
import signal
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

import throwaway
from throwaway import EXECUTING, IN_PLACE, SUBMITTED, TERMINATED, Measure, Pool, check, until

from kuntur.client.pool import Pool as Client
from kuntur.errors import KunturError
from kuntur.host import supervision
from kuntur.host.home import Home

ROLES = ("manager", "access", "courier", "agent")
FREEZABLE = (*ROLES, "runner")  # A runner is continued. If it were killed, its jobs would rerun.
LOGS = 3
CARRIED = {"transfer_executable": "true", "should_transfer_files": "YES"}
TRANSFER = 40  # The event that only some jobs have. Like the next, it says nothing of their fate.
IMAGE_SIZE = 6
SCRIPT = """#!/bin/sh
echo "$1" >> "$2/ledger"
[ -z "$3" ] || { read -r word < "$3"; echo "$word $1" > result; }
"""


class Chaos:
    def __init__(self, pool: Pool, seed: int) -> None:
        self.pool = pool
        self.kills: Counter[str] = Counter()
        self.freezes: Counter[str] = Counter()
        self.resumed: dict[str, list[float]] = defaultdict(list)
        self._chance = random.Random(seed)
        self._jobs: dict[str, bool] = {}  # Whether each transfers files.
        self._ledger = pool.work / "ledger"
        self._ledger.touch()
        (pool.work / "payload").write_text("carried\n")
        (pool.work / "job.sh").write_text(SCRIPT)
        (pool.work / "job.sh").chmod(0o755)

    def strike(self, jobs: int, kills: int, frozen: tuple[str, ...] = ()) -> None:
        """Kill or freeze while `jobs` more are submitted or run. The last of them is the probe."""
        chance, pool, wave = self._chance, self.pool, max(jobs - 1, 2)
        moving, log = max(wave // 4, 1), f"log.{chance.randrange(LOGS)}"
        blocks = [(self._job(log), wave - moving), (self._job(log, transfers=True), moving)]
        chance.shuffle(blocks)
        daemons, goal = pool.daemons(), len(self._jobs) + chance.randrange(1, wave)
        submitter, roles = pool.submitting(*blocks), chance.sample(ROLES, kills)
        if early := chance.random() < 0.2 and not frozen:
            time.sleep(chance.uniform(0.03, 0.15))
        else:
            pool.finish(submitter)
            until(lambda: self._ledger.read_bytes().count(b"\n") >= goal, "jobs to run")
        began = time.perf_counter()
        for role in frozen:
            os.kill(daemons[role], signal.SIGSTOP)
            self.freezes[role] += 1
        if kills == 2 and not early and chance.random() < 0.5:
            self._kill_twice(roles.pop(), daemons, chance.uniform(0, 0.2))
            roles.clear()
        for role in roles:
            self._kill(role, daemons[role])
        until(self._is_healed, "the pool to heal by itself", pause=0.02)
        probe = pool.see_through(self._job(log) | {"priority": "1"})
        kind = "frozen" if frozen else roles[0] if kills == 1 else "several"
        self.resumed[kind].append(time.perf_counter() - began)
        self._jobs[f"{probe}.0"] = False
        cluster = pool.finish(submitter).partition(".")[0]
        kinds = ["payload" in commands["arguments"] for commands, n in blocks for _ in range(n)]
        self._jobs |= {f"{cluster}.{proc}": kind for proc, kind in enumerate(kinds)}

    def _is_healed(self) -> bool:
        """Every daemon runs, and takes requests. A command that found none would start it."""
        home = Home(str(self.pool.home))
        if supervision.problems(home):
            return False
        try:
            return bool(Client(home, start=False).call("open", {})["ready"])
        except KunturError:
            return False

    def _job(self, log: str, *, transfers: bool = False) -> dict[str, str]:
        return {
            "executable": "job.sh",
            "arguments": f"$(Cluster).$(Process) {self.pool.work}{' payload' * transfers}",
            "log": log,
            "request_memory": "128",
            "transfer_input_files": "payload" * transfers,
            "transfer_output_remaps": '"result = results/$(Cluster).$(Process)"' * transfers,
            **(CARRIED if transfers else IN_PLACE),
        }

    def _kill(self, role: str, pid: int) -> None:
        process = os.pidfd_open(pid)
        signal.pidfd_send_signal(process, signal.SIGKILL)
        select.select([process], [], [])
        os.close(process)
        self.kills[role] += 1

    def _kill_twice(self, role: str, daemons: dict[str, int], pause: float) -> None:
        """The second time while it recovers from the first."""
        self._kill(role, daemons[role])
        successor = until(lambda: self.pool.daemons().get(role), f"another {role}")
        time.sleep(pause)
        self._kill(role, successor)

    def judge(self) -> int:
        """The number of jobs, if all went well with each."""
        pool, jobs = self.pool, self._jobs
        stories: dict[str, list[int]] = defaultdict(list)
        for log in pool.work.glob("log.*"):
            pool.run("condor_wait", "-wait", throwaway.TIMEOUT_SECONDS, log)
            found = throwaway.events(text := log.read_bytes())
            check(text.count(b"\n...\n") == len(found), f"{log.name} has a torn event")
            for code, cluster, proc in found:
                stories[f"{cluster}.{proc}"] += [code] * (code != IMAGE_SIZE)
        reasons = pool.run("condor_history", "-constraint", "NumVacates > 0", "-af", "VacateReason")
        check(not reasons, f"jobs were evicted: {Counter(reasons.splitlines()).most_common(3)}")
        moves = {False: [], True: [TRANSFER] * 2}
        wanted = {
            job: [SUBMITTED, *moves[kind], EXECUTING, *moves[kind], TERMINATED]
            for job, kind in jobs.items()
        }
        _compare("events", stories, wanted)
        _compare("runs", Counter(self._ledger.read_text().split()), dict.fromkeys(jobs, 1))
        records = pool.run("condor_history", "-af:j", "ExitCode", "NumJobStarts").splitlines()
        _compare("records in history", Counter(records), {f"{job} 0 1": 1 for job in jobs})
        results = {path.name: path.read_text() for path in pool.work.glob("results/*")}
        _compare("results", results, {job: f"carried {job}\n" for job in jobs if jobs[job]})
        check(not pool.run("condor_q", "-af", "ClusterId"), "jobs are left in the queue")
        return len(jobs)


def _compare(what: str, found: dict[str, object], wanted: dict[str, object]) -> None:
    wrong = [key for key in found.keys() | wanted.keys() if found.get(key) != wanted.get(key)]
    shown = [f"{key} has {found.get(key)}, not {wanted.get(key)}" for key in sorted(wrong)[:5]]
    check(not wrong, f"{len(wrong)} jobs have the wrong {what}: {'; '.join(shown)}")


def _strikes(kills: int, chance: random.Random) -> list[int]:
    """How many kills there are in each."""
    sizes: list[int] = []
    while left := kills - sum(sizes):
        sizes.append(min(left, chance.choices((1, 2, len(ROLES)), (20, 4, 1))[0]))
    return sizes


def _freezes(count: int, chance: random.Random) -> list[tuple[str, ...]]:
    """The roles that freeze together. Each has its turn before any has a second."""
    groups: list[tuple[str, ...]] = []
    while count:
        roles = chance.sample(FREEZABLE, min(count, len(FREEZABLE)))
        count, cut = count - len(roles), chance.randrange(1, len(FREEZABLE))
        groups += filter(None, (tuple(roles[:cut]), tuple(roles[cut:])))
    return groups


def measures(
    jobs: int = 20_000, kills: int = 200, freezes: int = 15, seed: int = 1
) -> Iterator[Measure]:
    chance = random.Random(seed)
    strikes: list[tuple[int, tuple[str, ...]]] = [(size, ()) for size in _strikes(kills, chance)]
    strikes += ((0, roles) for roles in _freezes(freezes, chance))
    chance.shuffle(strikes)
    with throwaway.pool() as pool:
        chaos = Chaos(pool, seed)
        for number, strike in enumerate(strikes):
            chaos.strike((jobs + number) // len(strikes), *strike)
        yield "chaos: jobs that ran once, with each event and record once", chaos.judge(), "jobs"
    yield "chaos: daemons killed", chaos.kills.total(), "kills"
    yield "chaos: daemons frozen", chaos.freezes.total(), "freezes"
    for role, times in sorted(chaos.resumed.items()):
        name = f"chaos: work resumes, {role} ({len(times)})"
        yield f"{name}, median", statistics.median(times), "s"
        yield f"{name}, longest", max(times), "s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=20_000)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--freezes", type=int, default=15)
    parser.add_argument("--seed", type=int, default=1, help="it picks the victims and moments")
    throwaway.show(measures(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
