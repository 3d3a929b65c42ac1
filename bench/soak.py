"""Runs a long mix of jobs through a real pool, and fails if anything of the daemons' keeps growing.

All is sampled after each round. The first third of the samples is for warming up, and growth is the
median of the last third less that of the middle one.
"""

import argparse
import contextlib
import hashlib
import os
import re
import shutil
import sqlite3
import statistics
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import throwaway
from throwaway import IN_PLACE, Measure, Pool, check, until

ROUND_JOBS = 1000
LEAST_ROUNDS = 9
# Growth that counts as noise: in a run of full size, 18 bytes a job. Each slot may keep a spare.
NOISE = {"MB": 3, **dict.fromkeys(("descriptors", "threads", "cgroups", "entries", "rows"), 10)}
PLAIN = {"executable": "/bin/true", "arguments": "$(Cluster) $(Process)", **IN_PLACE}
CARRIED = {"should_transfer_files": "YES", "transfer_input_files": "payload"}
COPY = {"executable": "/bin/cp", "arguments": "payload copy", "output": "out.$(Process)"} | CARRIED
SLEEP = {"executable": "/bin/sleep", "arguments": "1000000"}
# Each kind's commands, and its jobs in a round of 1,000. Plain ones make up the rest.
KINDS: dict[str, tuple[dict[str, str], int]] = {
    "own logs": ({"log": "own.$(Process).log"}, 40),
    "transfers": (COPY | {"transfer_output_remaps": '"copy = copy.$(Process)"'}, 60),
    "failures": ({"executable": "/bin/false", "max_retries": "1"}, 40),
    "policies": ({"periodic_remove": "time() - QDate > 99999", "max_idle": "10"}, 40),
    "time limits": ({"allowed_job_duration": "604800"}, 200),
    "released": ({"hold": "true"}, 50),
    "faulty": (CARRIED | {"transfer_output_files": "missing", "error": "err.$(Process)"}, 10),
    "hopeless": ({"requirements": "Memory < -$(Cluster)"}, 100),
    "sleepers": (SLEEP, 3),
}
SMALL_CLUSTERS = 40  # Of one job each, and no two alike.


def one_round(pool: Pool, jobs: int) -> None:
    (directory := pool.work / f"round.{os.urandom(4).hex()}").mkdir()
    (directory / "payload").write_bytes(os.urandom(4096))
    common = PLAIN | {"initialdir": str(directory), "log": "log", "request_memory": "64"}
    sizes = {kind: max(share * jobs // ROUND_JOBS, 1) for kind, (_, share) in KINDS.items()}
    small = [
        (common | {"executable": f"/bin{'/.' * n}/true", f"+Tag{n}": f'"{directory.name}"'}, 1)
        for n in range(SMALL_CLUSTERS * jobs // ROUND_JOBS)
    ]
    ids = {kind: pool.submit(common | KINDS[kind][0], count) for kind, count in sizes.items()}
    pool.finish(pool.submitting(*small, (common, jobs - sum(sizes.values()) - len(small))))
    pool.run("condor_release", ids["released"])
    pool.run("condor_qedit", ids["hopeless"], "Round", f'"{directory.name}"')
    pool.run("kuntur", "why", ids["hopeless"])
    for kind, status in (("faulty", "5"), ("sleepers", "2")):
        wanted = [status] * sizes[kind]
        query = "condor_q", ids[kind], "-af", "JobStatus"
        until(lambda q=query, w=wanted: pool.run(*q).split() == w, f"the {kind} jobs", pause=0.1)
    pool.run("condor_rm", ids["faulty"], ids["hopeless"], ids["sleepers"])
    pool.run("condor_wait", directory / "log")
    logs = [directory / f"own.{proc}.log" for proc in range(sizes["own logs"])]
    until(lambda: all(b"\n005 " in log.read_bytes() for log in logs), "the jobs' own logs")
    check(len(list(directory.glob("copy.*"))) == sizes["transfers"], "results are missing")
    pool.run("condor_history", ids["failures"])
    shutil.rmtree(directory)


def _entries(directory: Path) -> int:
    return sum(len(directories) + len(files) for _, directories, files in os.walk(directory))


def _megabytes(directory: Path, pattern: str) -> float:
    sizes = 0
    for path in directory.glob(pattern):
        with contextlib.suppress(FileNotFoundError):
            sizes += path.stat().st_size if path.is_file() else 0
    return sizes / 1e6


def sample(pool: Pool, daemons: dict[str, int]) -> Iterator[Measure]:
    for role, pid in daemons.items():
        status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{pid}/status").read_text()))
        kib = int(status["RssAnon"]) + int(status["VmSwap"])
        yield f"the {role}'s memory", kib * 1024 / 1e6, "MB"
        yield f"the {role}'s descriptors", len(os.listdir(f"/proc/{pid}/fd")), "descriptors"
        yield f"the {role}'s threads", int(status["Threads"]), "threads"
    name = f"kuntur-{hashlib.sha256(os.fsencode(pool.home)).hexdigest()[:12]}."
    groups = {one for _, directories, _ in os.walk("/sys/fs/cgroup") for one in directories}
    yield "cgroups", sum(group.startswith(name) for group in groups), "cgroups"
    yield "scratch directories", len(os.listdir(pool.home / "execute")), "entries"
    yield "the spool", _entries(pool.home / "spool"), "entries"
    yield "the agent's ledger and the locks", _entries(pool.home / "run"), "entries"
    yield "the size of those", _megabytes(pool.home / "run", "**/*"), "MB"
    yield "the store's write-ahead log", _megabytes(pool.home, "queue.sqlite-*"), "MB"
    yield "the courier's journal", _megabytes(pool.home / "spool", "courier.db*"), "MB"
    yield "the daemons' logs", _megabytes(pool.home / "log", "*"), "MB"
    store = sqlite3.connect(f"file:{pool.home}/queue.sqlite?mode=ro", uri=True)
    with contextlib.closing(store):
        for table in ("jobs", "outbox", "ledger"):  # History is to grow, until its retention ends.
            [[rows]] = store.execute(f"SELECT count(*) FROM {table}")
            yield f"the store's table {table}", rows, "rows"


def growth(samples: list[float]) -> float:
    third = len(samples) // 3
    middle, last = samples[-2 * third : -third], samples[-third:]
    return statistics.median_low(last) - statistics.median_low(middle)


def judge(series: dict[tuple[str, str], list[float]]) -> None:
    growing = [
        f"{name} (by {growth(samples):g} {unit}, to {samples[-1]:g})"
        for (name, unit), samples in series.items()
        if growth(samples) > NOISE[unit]
    ]
    check(not growing, f"these keep growing: {'; '.join(growing)}")


def measures(jobs: int = 500_000) -> Iterator[Measure]:
    rounds = max(jobs // ROUND_JOBS, LEAST_ROUNDS)
    series: dict[tuple[str, str], list[float]] = defaultdict(list)
    with throwaway.pool() as pool:
        daemons = pool.daemons()
        pool.submit(PLAIN | SLEEP | {"log": "resident.log"})  # So that no daemon is ever idle.
        for number in range(rounds):
            one_round(pool, (jobs + number) // rounds)
            check(pool.daemons() == daemons, "a daemon was replaced")
            for name, value, unit in sample(pool, daemons):
                series[name, unit].append(value)
        yield (
            "soak: jobs in history",
            pool.run("condor_history", "-af", "ProcId").count("\n"),
            "jobs",
        )
    for (name, unit), samples in series.items():
        yield f"soak: {name}, at the end", samples[-1], unit
        yield f"soak: {name}, growth", growth(samples), unit
    judge(series)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500_000)
    throwaway.show(measures(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
