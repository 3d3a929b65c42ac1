"""Users act on their jobs, and give them policies."""

import errno

from simulator.access import ROOT
from simulator.kinds import AT_A_START, SOMETIMES, Kind, promise, rule
from simulator.moves.life import some_run
from simulator.promises import queued

from kuntur.model import access_protocol, runs
from kuntur.model.codes import MEMORY_EXCEEDED, Hold, Status

ACTIONS = ("hold", "hold", "release", "release", "release", "remove", "forcex")
ACTIONS += ("vacate", "vacate_fast", "suspend", "continue", "continue")

users = Kind("users")
policies = Kind(
    "policies",
    jobs=(
        "hold = true\nqueue 2",
        "hold = $(held)\nqueue held in true false",
        "max_retries = 2\nqueue 2",
        "on_exit_hold = ExitCode =!= 0\nperiodic_release = true\nqueue 2",
        "on_exit_remove = NumJobCompletions > 10\nqueue",
        "allowed_job_duration = 8\nqueue",
        "allowed_execute_duration = 8\nqueue",
        "periodic_remove = time() - QDate > 20\nqueue 2",
        "periodic_hold = RemoteWallClockTime > 4 && NumHolds =?= undefined\n"
        'periodic_hold_reason = "slow"\nqueue 2',
        "periodic_vacate = NumJobStarts == 1\nqueue",
        "retry_request_memory = 256, 512\nqueue 2",
        "deferral_time = QDate + 15\ndeferral_window = 1000000\nqueue",
        "deferral_time = time() + 4\nqueue 2",
        "cron_minute = *\nqueue",
        "noop_job = ProcId == 1\nqueue 2",
        "leave_in_queue = time() - EnteredCurrentStatus < 15\nqueue",
    ),
)


misfits = Kind(
    "misfits",
    jobs=[
        f"+Misfit = true\n{lines}\nqueue"
        for lines in (
            "request_cpus = 64",
            "request_gpus = 1\nrequire_gpus = Capability > 9",
            'requirements = Machine == "smal" && Memory > 1',
            "concurrency_limits = solver:3",
            "universe = local\nrequirements = Memory > 1000000",
            "universe = parallel\nmachine_count = 40",
            f'requirements = regexp("(a+)+$", "{"a" * 30}b")',
            "cron_month = 2\ncron_day_of_month = 30",
        )
    ],
)


@misfits.calms
@misfits.move(0.5)
def users_remove_what_can_never_run(sim):
    if not sim.is_calm or any(job.lookup("misfit") for job in queued(sim.state)):
        sim.ask(ROOT, "act", {"action": "remove", "select": {"constraint": "Misfit"}})


@users.move(6)
def user_acts(sim):
    if job := sim.pick(sim.unfinished()):
        action, cluster = sim.rng.choice(ACTIONS), job.partition(".")[0]
        select = {"ids": [sim.rng.choice((job, job, cluster))]}
        if action == "forcex":
            sim.forced.add(cluster)
            sim.ask(sim.owners[job], "act", {"action": "remove", "select": select})
        sim.ask(sim.owners[job], "act", {"action": action, "select": select})


@users.move(2.5)
def user_edits(sim):
    """An increment, which shows both an edit that is lost and one that is applied twice."""
    if job := sim.pick(sim.unfinished()):
        attributes = {"Edits": "Edits + 1", "JobPrio": str(sim.rng.randrange(3))}
        edit = {"action": "edit", "select": {"ids": [job]}, "attributes": attributes}
        sim.edits[job].append(sim.ask(sim.owners[job], "act", edit | {"evaluate": True}))


@users.move(0.7)
def user_edits_a_cluster(sim):
    if job := sim.pick(sim.unfinished()):
        select = {"ids": [job.partition(".")[0]], "constraint": "RequestMemory < 1000"}
        attributes = {"RequestMemory": sim.rng.choice(("128", "300"))}
        edit = {"action": "edit", "select": select, "attributes": attributes}
        sim.ask(sim.owners[job], "act", edit)


@users.move(4)
def user_acts_on_unmade_jobs(sim):
    clusters = sim.state.clusters.values() if sim.manager else ()
    if cluster := sim.pick([cluster for cluster in clusters if cluster.unmade]):
        select = {"ids": [str(cluster.id)], "constraint": f"ProcId >= {sim.rng.randrange(4)}"}
        request = {"select": select, "attributes": {"JobPrio": "1"}}
        for action in sim.rng.choice((["remove"], ["edit", "hold"], ["edit", "hold", "release"])):
            sim.ask(cluster.owner, "act", request | {"action": action})


@promise(1, SOMETIMES)
def an_edit_lasts_and_applies_once(sim):
    if sim.manager.engine.step_is_due:
        return  # A job may have left the queue, and not yet be in history.
    for job, requests in sim.edits.items():
        done = sum(request.answer["done"] for request in requests if request.status == 200)
        unsure = sum(request.status != 200 for request in requests)
        if not (stored := sim.stored_job(job)):
            continue  # Its edits show once it is materialized.
        count = stored.lookup("edits")
        assert done <= count <= done + unsure, f"{job} has {count} edits, and was promised {done}"


@policies.move(1)
def job_uses_too_much(sim):
    if run := some_run(sim):
        fault = runs.Fault(Hold.OUT_OF_RESOURCES.value, MEMORY_EXCEEDED, "It used too much memory")
        run.worker.end(run, fault=fault, staged=True)


@users.move(0.7)
def run_cannot_begin(sim):
    if run := some_run(sim, lambda run: not (run.started or run.ended or run.waits or run.watcher)):
        why = sim.rng.choice((errno.ENOSPC, errno.ENOENT))
        run.worker.end(run, fault=runs.Fault(Hold.TRANSFER_INPUT_ERROR.value, why, "No input"))


@users.move(1)
def disk_fills_or_empties(sim):
    courier = sim.rng.choice(list(sim.couriers.values()))
    courier.disk_full, courier.stuck = sim.rng.random() < 0.4, sim.rng.random() < 0.2
    for id in list(courier.inbox)[:1] if courier.disk_full else ():
        courier.access.post(access_protocol.Stalled(courier.owner, id, "the disk is full"))


@users.calms
def disks_are_mended(sim):
    for courier in sim.couriers.values():
        courier.disk_full = courier.stuck = False


@policies.calms
def users_tire_of_waiting_for_a_date(sim):
    for job in queued(sim.state):
        if job.status == Status.HELD and job.lookup("deferraltime"):
            attributes = {"DeferralWindow": "1000000"}
        elif sim.now < sim.calm_since + 20:
            continue
        elif job.lookup("deferraltime") and job.status == Status.IDLE:
            sim.ask(job.cluster.owner, "act", {"action": "remove", "select": {"ids": [repr(job)]}})
            continue
        elif job.lookup("leavejobinqueue"):
            attributes = {"LeaveJobInQueue": "false"}
        else:
            continue
        edit = {"action": "edit", "select": {"ids": [repr(job)]}, "attributes": attributes}
        sim.ask(job.cluster.owner, "act", edit)


@rule(AT_A_START)
def no_job_starts_before_its_time(sim, run):
    due = run.ad.get("KunturStartTime")
    assert not due or "clocks" in sim.kinds or int(due) <= sim.now, run.job
