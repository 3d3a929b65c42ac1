"""The program of a Slurm allocation: it joins the pool as a worker, serves, and leaves."""

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from queue import Empty, SimpleQueue

import msgspec

from kuntur.agent.machine import gpus
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.host import installation, membership
from kuntur.host.home import Home
from kuntur.launch import enrol, lifecycle
from kuntur.model import api
from kuntur.model.provisioning import Occupancy
from kuntur.provision import slurm
from kuntur.provision.lifetime import Lifetime
from kuntur.provision.plan import INVITE, Plan

SIGNALLED_GRACE_SECONDS = 15  # By default, Slurm kills 30 seconds after it has asked.
GRACE_SHARE = 2 / 3  # The rest of an eviction's time is for sending files back.
LOG_LINES = 20
SWEEPER = 'read -r _; "$0" -P -m kuntur down -fast; chmod -R u+w "$1"; rm -rf "$1"'

log = logging.getLogger(__name__)


def run(plan: Plan, id: int) -> None:
    """Join the pool as a worker inside the Slurm allocation `id`, serve it, and leave."""
    signals: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, lambda number, _: signals.put(number))
    end = _end(plan, id)
    cpus = int(os.environ.get("SLURM_CPUS_ON_NODE") or plan.cpus)
    memory = int(os.environ.get("SLURM_MEM_PER_NODE") or 0) or plan.memory
    os.environ.update(plan.variables(id, end, cpus, memory) | _gpus(plan))
    with _own_home(id) as home:
        invited = json.loads(membership.read(Home(plan.directory), INVITE))
        code = f"worker.{enrol.PERSONAL}.{invited['code']}"
        enrol.join(invited["address"], code, plan.machine(id), "")
        lifecycle.up(home)
        log.info("joined as %s on %s", plan.machine(id), os.uname().nodename)
        was_signalled = _serve(home, Lifetime(plan, end, time.time()), signals)
        grace = max(min(plan.eviction, end - time.time()), 0) * GRACE_SHARE
        lifecycle.down(home, min(grace, SIGNALLED_GRACE_SECONDS) if was_signalled else grace)


def _serve(home: Home, lifetime: Lifetime, signals: SimpleQueue[int]) -> bool:
    """Work until it is time to leave the pool, draining first. True if a signal ended it."""
    pool, problem = Pool(home, start=False), KunturError("")
    while True:
        with contextlib.suppress(Empty):
            log.info(
                "leaving: %s", signal.Signals(signals.get(timeout=lifetime.pause(time.time()))).name
            )
            return True
        seen = None
        try:
            if not lifecycle.running(home).keys() >= {"access", "agent"}:
                lifecycle.up(home)
            seen = msgspec.convert(pool.call("occupancy", {}), Occupancy)
        except KunturError as error:
            problem = error
        move = lifetime.next(time.time(), seen)
        if move.kind == "fail":
            raise problem
        if move.kind == "leave":
            log.info("leaving: %s", move.why)
            return False
        if move.kind == "drain":
            log.info("draining: %s", move.why)
            with contextlib.suppress(KunturError):  # The next turn tries again.
                pool.call("manage", api.Manage(action="drain", pace="peaceful", reason=move.why))


def _end(plan: Plan, id: int) -> float:
    """Return when the allocation ends. Slurm may have given less time than was asked for."""
    asked = time.time() + plan.seconds
    with contextlib.suppress(KunturError):  # Some sites' nodes lack Slurm's commands.
        ends = [one.end for one in slurm.allocations(plan.job_name) if one.id == id and one.end]
        return min([asked, *ends])
    return asked


def _gpus(plan: Plan) -> dict[str, str]:
    """The setting that limits the worker to its allocation's GPUs, where Slurm does not hide the
    others."""
    ours = os.environ.get("CUDA_VISIBLE_DEVICES", "") if plan.gpus else ""
    if ours and len(gpus.find().gpus) == len(ours.split(",")):
        return {}
    return {"_CONDOR_MACHINE_RESOURCE_GPUs": f"{ours}," if ours else "0"}  # "0," lists a device.


@contextlib.contextmanager
def _own_home(id: int) -> Iterator[Home]:
    """A temporary pool directory. A separate process cleans it up, even after SIGKILL, since Slurm
    may not track a daemon's session."""
    home = Home(tempfile.mkdtemp(prefix=f"kuntur-{id}-"))
    os.environ["KUNTUR_HOME"] = home.root
    command = ["/bin/sh", "-c", SWEEPER, sys.executable, home.root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        try:
            yield home
        except KunturError:
            with contextlib.suppress(OSError), open(home.log("agent"), errors="replace") as file:
                log.info("the end of the agent's log:\n%s", "".join(file.readlines()[-LOG_LINES:]))
            raise


def main(directory: str) -> int:
    installation.pin()
    logging.basicConfig(level="INFO", format="%(asctime)s %(message)s")
    try:
        run(Plan.load(directory), int(os.environ["SLURM_JOB_ID"]))
    except (KunturError, OSError) as error:
        print(f"ERROR: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
