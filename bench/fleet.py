"""One real manager with thousands of workers over TLS on loopback, and their running jobs."""

import argparse
import asyncio
import contextlib
import logging
import os
import resource
import signal
import socket
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from random import Random

import psutil
import throwaway
import uvloop
from msgspec.structs import replace
from pretenders import Worker, enrol
from throwaway import EXECUTING, Measure, Pool, check, events, show

from kuntur import config
from kuntur.agent.machine.description import MachineDescription
from kuntur.classad import quote
from kuntur.host import membership
from kuntur.host.home import Home

SETTINGS = "NETWORK_HOSTNAME = head\nSTART = false\nSINGULARITY =\nDOCKER =\nJAVA =\n"
USUAL_DESCRIPTORS = 1024  # The soft limit of a login shell.
BATCHES = 100
DIALS_PER_TURN = 16
TIMEOUT_SECONDS = 300


def free_ports() -> int:
    """The first of two in a row, below those that the kernel gives out by itself."""
    while True:
        port = Random().randrange(20000, 32000, 2)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port


async def until(done: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not done():
        check(time.monotonic() < deadline, f"gave up waiting for {what}")
        await asyncio.sleep(0.1)


class Fleet:
    def __init__(self, pool: Pool, agents: int, jobs: int) -> None:
        self.pool, self.jobs, self.tally = pool, jobs, Counter[str]()
        self.names = [f"worker{n}.campus.example" for n in range(agents)]
        self.workers: list[Worker] = []
        self.cores = -(-jobs // agents)

    async def run(self, *command: str) -> str:
        return await asyncio.to_thread(self.pool.run, *command)

    async def up(self) -> None:
        await self.run("sh", "-c", f"ulimit -Sn {USUAL_DESCRIPTORS} && kuntur up")
        self.manager = psutil.Process((await asyncio.to_thread(self.pool.daemons))["manager"])

    def cpu_seconds(self) -> float:
        return sum(self.manager.cpu_times()[:2])

    async def found(self) -> None:
        await self.run("kuntur", "down")
        await self.run("kuntur", "init", "-personal", "-address", f"127.0.0.1:{free_ports()}")
        await self.up()
        code, directory = (
            (await self.run("kuntur", "invite")).split()[-1],
            self.pool.work / "workers",
        )
        own = membership.load(Home(str(self.pool.home)))
        homes = await enrol(str(directory), self.names, own, code)
        path = directory / "worker.conf"
        path.write_text(f"NUM_CPUS = {self.cores}\nMEMORY = {self.cores * 2048}\nDISK = {10**9}\n")
        machine = MachineDescription(config.load({"KUNTUR_CONFIG": str(path)}), Home(homes[0].root))
        advert = replace(machine.advertise([]), runner="boot")
        for name, home in zip(self.names, homes, strict=True):
            own = replace(advert, name=name, ad=advert.ad | {"Machine": quote(name)})
            self.workers.append(Worker(home, own, machine.update_seconds, self.tally))

    async def all_connected(self) -> None:
        await until(lambda: all(one.has_lease for one in self.workers), "the agents to connect")

    async def fill(self) -> None:
        """Each batch is another user's. A tenth more jobs wait than there is room for."""
        self.jobs, log = self.cores * len(self.workers), self.pool.work / "events"
        job = {"executable": "/bin/sleep", "transfer_executable": "false", "log": str(log)}
        job |= {"arguments": "86400", "request_memory": "1024", "should_transfer_files": "YES"}
        each = -(-self.jobs * 11 // 10 // BATCHES)
        blocks = [(job | {"accounting_group_user": f"user{n}"}, each) for n in range(BATCHES)]
        await asyncio.to_thread(self.pool.finish, self.pool.submitting(*blocks))
        await until(lambda: self.tally["Report"] >= self.jobs, "the jobs to start")
        await until(lambda: log.read_bytes().count(b"\n006 (") >= self.jobs, "their events")

    async def at_rest(self, seconds: float) -> AsyncIterator[Measure]:
        before, used, began = self.tally.copy(), self.cpu_seconds(), time.monotonic()
        await asyncio.sleep(seconds)
        took, sent = time.monotonic() - began, self.tally - before
        yield "the manager at rest", (self.cpu_seconds() - used) / took, "cores"
        messages = sum(sent[kind] for kind in ("Measured", "Renew", "Readvertise"))
        yield "messages that it takes in meanwhile", messages / took, "a second"
        yield "its memory", self.manager.memory_info().rss / 1e6, "MB"
        check(not self.tally["lost links"], f"{self.tally['lost links']} links were lost")
        reported = self.tally["core seconds"]
        known = sum(map(float, (await self.run("condor_q", "-af", "RemoteUserCpu")).split()))
        check(known >= reported * 0.99, f"condor_q has {known} of {reported} seconds of CPU")

    async def answers(self) -> AsyncIterator[Measure]:
        agents = len(self.workers)
        for command, wanted, count in (
            ("condor_q", f" {self.jobs} running", 2),
            ("condor_q -run", ".campus.example", self.jobs),
            ("condor_status", " Claimed   Busy", self.jobs),
            ("condor_status -compact", ".campus.example", agents),
            ("condor_status -total", f" {self.jobs} ", 2),
            (f"condor_status {self.names[0]}", " Claimed   Busy", self.cores),
        ):
            began = time.monotonic()
            output = await self.run(*command.split())
            yield command, time.monotonic() - began, "s"
            check(output.count(wanted) >= count, f"{command} lacks {wanted!r}: {output[-900:]}")

    async def restart(self) -> AsyncIterator[Measure]:
        os.kill(self.manager.pid, signal.SIGKILL)
        began, before = time.monotonic(), self.tally.copy()
        await until(lambda: not any(one.has_lease for one in self.workers), "the links to break")
        await self.up()
        await self.all_connected()
        yield "from kill -9 until all agents are back", time.monotonic() - began, "s"
        yield "the manager's CPU time for that", self.cpu_seconds(), "s"
        rows = await self.run("condor_q", "-run", "-af", "NumShadowStarts", "NumJobStarts")
        check(Counter(rows.splitlines()) == {"1 1": self.jobs}, "some jobs did not go on running")
        orders = self.tally - before
        check(not orders.keys() & {"StartRun", "StopRun", "ForgetRun"}, f"orders came: {orders}")
        logged = events((self.pool.work / "events").read_bytes())
        check(sum(code == EXECUTING for code, *_ in logged) == self.jobs, "the log has other runs")


async def observe(pool: Pool, agents: int, jobs: int, seconds: float) -> list[Measure]:
    fleet = Fleet(pool, agents, jobs)
    await fleet.found()
    turns = asyncio.Semaphore(DIALS_PER_TURN)
    lives = [asyncio.create_task(worker.live(turns)) for worker in fleet.workers]
    try:
        await fleet.all_connected()
        await fleet.fill()
        parts = fleet.at_rest(seconds), fleet.answers(), fleet.restart()
        return [measure for part in parts async for measure in part]
    finally:
        daemons = pool.daemons()  # `kuntur down` would wait for the jobs to be evicted.
        (pool.home / "run" / "wanted").unlink(missing_ok=True)  # Or they would be restarted.
        for role in daemons.keys() & {"manager", "access"}:
            os.kill(daemons[role], signal.SIGKILL)
        for life in lives:
            life.cancel()
        await asyncio.wait(lives)


def measures(agents: int = 2000, jobs: int = 50_000, seconds: int = 30) -> Iterator[Measure]:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with throwaway.pool(SETTINGS) as pool:
        found = uvloop.run(observe(pool, agents, jobs, seconds))
    yield from ((f"{agents} agents, {jobs} jobs: {name}", *rest) for name, *rest in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("agents", "jobs", "seconds"):
        parser.add_argument(f"--{option}", type=int, default=argparse.SUPPRESS)
    logging.disable()  # Each worker would say that it has lost the manager.
    show(measures(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
