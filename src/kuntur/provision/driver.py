"""The provisioner's main loop: it polls Slurm and the pool, decides, and acts."""

import contextlib
import glob
import logging
import os
import signal
import time

import msgspec

from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.model import api
from kuntur.model.provisioning import MAX_WANTED, AskDemand, Demand
from kuntur.provision import manager_job, next_machine, slurm
from kuntur.provision.deciding import JOIN_SECONDS, Actions, DecisionState, Snapshot, decide
from kuntur.provision.plan import INVITE, Plan
from kuntur.provision.slurm import Allocation

INVITE_SECONDS = 7200  # It is replaced after half of that, while allocations wait to start.
MEMBERSHIP_MARGIN_SECONDS = 3600
KEPT_LOGS = 200
LOG_TAIL_BYTES = 4096
MAX_FAILURE_CHARACTERS = 600
SHUTDOWN_POLL_SECONDS = 1

log = logging.getLogger(__name__)


class Driver:
    """Runs one provisioner, and publishes its state in the ad of its own job."""

    def __init__(self, pool: Pool, plan: Plan, own: manager_job.Provisioner) -> None:
        self._pool = pool
        self._plan = plan
        self._job = own.job
        self._report = report = msgspec.structs.replace(own.report)
        watched = {int(id) for id in report.allocations.split() if id.isdecimal()}
        self._state = DecisionState(watched, 0, report.failures, report.failed_at, report.retry_at)
        self._published = own.report
        self._sample = next_machine.load_sample(plan)
        self._guess = next_machine.guess(plan, pool.home)
        self._invited = 0.0
        self._is_quiet = False  # Slurm has nothing of ours, and need not be asked.

    def run(self) -> None:
        """Poll until the provisioner is stopped, or SIGUSR1 says that its job was removed."""
        while True:
            try:
                if not self._poll():
                    return
            except (KunturError, OSError) as error:
                self._report_error(error)
            if signal.sigtimedwait([signal.SIGUSR1], self._plan.interval):
                self._shut_down()
                return

    def _report_error(self, error: Exception) -> None:
        problem = error.cause if isinstance(error, KunturError) else str(error)
        if problem != self._report.error:
            log.error("%s", error)
        self._report.error, self._report.has_polled = problem, True
        with contextlib.suppress(KunturError):
            self._publish()

    def _poll(self) -> bool:
        """Poll and act once. Returns False when it has been stopped and has no allocation left."""
        plan, state, found = self._plan, self._state, manager_job.find(self._pool, self._job)
        if not found:
            return False
        ceiling = 0 if found[0].is_stopping else max(found[0].ceiling, 0)
        allocations = [] if self._is_quiet else slurm.allocations(plan.job_name)
        alive = [one for one in allocations if one.is_alive]
        demand = self._query_demand(alive, ceiling)
        if demand.sample and not (self._sample and self._sample.name == demand.sample.name):
            self._sample = next_machine.save_sample(plan, demand.sample)
        ids = {plan.machine(one.id): one.id for one in alive}
        standings = {ids[name]: standing for name, standing in demand.machines.items()}
        wanted = max(demand.wanted, plan.trial and not (self._sample or standings))
        actions = decide(
            state, Snapshot(time.time(), plan.interval, ceiling, wanted, allocations, standings)
        )
        self._is_quiet = not (alive or wanted)
        self._update_report(alive, actions)
        self._publish()  # First, or a restart would take a withdrawal for a failure.
        self._act(actions, has_pending=any(one.is_pending for one in alive))
        self._publish()
        return bool(alive) or not found[0].is_stopping

    def _query_demand(self, alive: list[Allocation], ceiling: int) -> Demand:
        """Ask the pool how many machines the waiting jobs need, and for the state of ours."""
        plan = self._plan
        names = [plan.machine(one.id) for one in alive]
        machine, most = self._sample or self._guess, min(ceiling, MAX_WANTED)
        asked = AskDemand(self._job, plan.domain, names, machine, most, self._note(ceiling))
        return msgspec.convert(self._pool.call("demand", msgspec.to_builtins(asked)), Demand)

    def _note(self, ceiling: int) -> str:
        """Return the text that `kuntur why` shows for a job that these machines would suit."""
        report = self._report
        why = f" ({report.pending_reason})" if report.pending_reason else ""
        failing = f" They are failing. {report.failure}" if report.failures else ""
        return (
            f"An allocation in Slurm's partition {self._plan.partition} would suit it. Of at most "
            f"{ceiling}, {report.running} run and {report.pending} wait{why}.{failing}"
        )

    def _update_report(self, alive: list[Allocation], actions: Actions) -> None:
        report, pending = self._report, [one for one in alive if one.is_pending]
        report.running, report.pending = len(alive) - len(pending), len(pending)
        report.pending_reason = next((one.reason for one in pending if one.reason != "None"), "")
        report.error, report.has_polled = "", True
        for one in actions.failed:
            self._note_failure(explain(self._plan, one))

    def _note_failure(self, text: str) -> None:
        log.error("%s", text)
        self._report.failure = text[:MAX_FAILURE_CHARACTERS]
        self._invited = 0  # Revoking a member withdraws its invite, which may have been the cause.

    def _act(self, actions: Actions, *, has_pending: bool) -> None:
        """Withdraw, cancel, drain and start allocations, as one poll has decided."""
        plan = self._plan
        if actions.withdraw:
            log.info("no longer needed: %s", actions.withdraw)
        slurm.withdraw(actions.withdraw)
        slurm.cancel(actions.cancel)
        if actions.drain:
            log.info("draining %s", actions.drain)
            names, reason = list(map(plan.machine, actions.drain)), "Slurm gets it back"
            drain = api.Manage(action="drain", names=names, pace="peaceful", reason=reason)
            self._pool.call("manage", drain)
        if (actions.start or has_pending) and time.time() > self._invited + INVITE_SECONDS / 2:
            self._invite()
        try:
            for _ in range(actions.start):
                self._state.watched.add(id := slurm.submit(plan))
                self._report.pending += 1
                log.info("asked for allocation %d", id)
        except KunturError as error:  # If Slurm took it all the same, the next poll finds it.
            self._state.fail(time.time(), plan.interval)
            self._note_failure(error.cause)

    def _invite(self) -> None:
        """Write a new invite for the workers, and delete old logs.

        The invite is secret, so it reaches the nodes only through a private file.
        """
        plan = self._plan
        life = plan.seconds + MEMBERSHIP_MARGIN_SECONDS
        asked = api.Invite(role="worker", seconds=INVITE_SECONDS, member_seconds=life)
        plan.write(INVITE, msgspec.json.encode(self._pool.call("invite", asked)).decode())
        self._invited = time.time()
        logs = sorted(glob.glob(f"{glob.escape(plan.directory)}/[0-9]*.log"), key=os.path.getmtime)
        in_use = set(map(plan.log, self._state.watched))
        for path in set(logs[:-KEPT_LOGS]) - in_use:
            os.unlink(path)

    def _publish(self) -> None:
        report, state = self._report, self._state
        report.allocations = " ".join(map(str, sorted(state.watched)))
        report.failures = state.failures
        report.failed_at, report.retry_at = int(state.failed_at), int(state.retry_at)
        if report != self._published:
            manager_job.publish(self._pool, self._job, report)
            self._published = msgspec.structs.replace(report)

    def _shut_down(self) -> None:
        """End all allocations.

        If this is interrupted, each still ends by itself once it is idle.
        """
        log.info("removed: giving all allocations back")
        signalled: set[int] = set()
        while alive := [one for one in slurm.allocations(self._plan.job_name) if one.is_alive]:
            slurm.withdraw([one.id for one in alive if one.is_pending])
            running = {one.id for one in alive if one.state == "RUNNING"}
            with contextlib.suppress(KunturError):  # One may have ended meanwhile.
                slurm.signal_pilots(sorted(running - signalled))
                signalled |= running
            time.sleep(SHUTDOWN_POLL_SECONDS)
        self._query_demand([], 0)


def explain(plan: Plan, one: Allocation) -> str:
    """Say why an allocation failed, with the last error in its log."""
    if one.is_alive:
        what = f"did not join the pool within {JOIN_SECONDS // 60} minutes"
    else:
        what = f"ended as {one.state}" + ("" if one.reason == "None" else f" ({one.reason})")
    try:
        with open(plan.log(one.id), "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - LOG_TAIL_BYTES, 0))
            tail = file.read().decode(errors="replace").strip()
    except OSError:
        detail = (
            ""
            if one.state == "CANCELLED"
            else f"it left no log; do the nodes see {plan.directory}?"
        )
    else:
        _, explained, error = tail.rpartition("ERROR: ")
        detail = "; ".join(map(str.strip, error.splitlines()[None if explained else -1 :]))
    return f"Allocation {one.id} {what}{': ' if detail else ''}{detail}"
