"""kuntur slurm: starts, shows and stops the provisioners that run workers in Slurm."""

import contextlib
import os
import re
import shlex
import time

import platformdirs

from kuntur.cli.arguments.connect import connect
from kuntur.cli.arguments.options import JSON, Arguments, Command, Option, printed_json, warn
from kuntur.cli.arguments.verbs import Verbs, dispatch
from kuntur.cli.commands.members import seconds_in
from kuntur.cli.render.tables import Column, lay_out, printable
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.host import membership
from kuntur.net import tls
from kuntur.provision import manager_job, slurm
from kuntur.provision.plan import SAMPLE, SETTINGS, Plan, worker_settings

NAME = r"[a-z0-9][a-z0-9_-]{0,39}"
UNSUPPORTED_OPTIONS = r"-[aMW]|--(array|clusters?|wait|wrap)(=|$)"
DEFAULT_CPUS = 4
DEFAULT_SECONDS = 4 * 3600
LONGEST_DEFAULT_DRAIN_SECONDS = 1800
MEMORY_SHARE = 0.9  # A node needs some of its memory for itself.
FIRST_POLL_SECONDS = 60

START = Command(
    "kuntur slurm start PARTITION -max N [OPTION...]",
    "Start workers in Slurm while suitable jobs wait, and give them back when they are idle.",
    [
        Option("max", "N", "Keep at most N allocations, running or pending."),
        Option(
            "cpus",
            "N",
            f"Give each N cores. The default is {DEFAULT_CPUS}, or a whole smaller node.",
        ),
        Option(
            "memory",
            "SIZE",
            "Give each this memory, such as 16G. The default is in proportion to its cores.",
        ),
        Option("gpus", "N", "Give each N GPUs."),
        Option(
            "time",
            "TIME",
            "Set the time limit. The default is 4h, or the partition's limit if less.",
        ),
        Option(
            "drain",
            "TIME",
            "Start no jobs this long before the limit. The default is 1/4 of it, up to 30m.",
        ),
        Option(
            "idle", "TIME", "End an allocation after this long without a job. The default is 5m."
        ),
        Option(
            "sbatch",
            "OPTIONS",
            "Pass these options to sbatch, as in -sbatch '--account=lab --qos=low'.",
        ),
        Option("shared-files", "", "The nodes see this host's files, so jobs need no transfer."),
        Option("others", "", "In a shared pool, run other users' jobs too, under your account."),
        Option("config", "FILE", "Read more worker settings from FILE, such as START or EXECUTE."),
        Option("trial", "", "Start one allocation at once, to test it and learn what nodes have."),
        Option("name", "NAME", "Name this provisioner. The default is the partition's name."),
        Option("folder", "DIRECTORY", "Keep logs and the invite here. The nodes must see it."),
        Option("interval", "TIME", "Check the queues this often. The default is 15s."),
    ],
)
STATUS = Command("kuntur slurm status", "Show the allocations, and why any are failing.", [JSON])
STOP = Command(
    "kuntur slurm stop [NAME] [-fast]",
    "Ask for no more allocations, and give each back when its jobs have ended.",
    [Option("fast", "", "Evict the jobs, which go back to the queue.")],
)


def main(argv: list[str]) -> int:
    return dispatch("slurm", VERBS, argv)


def start(argv: list[str]) -> int:
    from kuntur.provision import next_machine

    arguments, pool = START.parse(argv), connect()
    if len(arguments.words) != 1 or not (ceiling := _count(arguments, "max")):
        raise KunturError("name one partition, and -max N", f"usage: {START.usage}")
    plan = _plan(arguments, _pool_fingerprint(pool))
    if old := next((one for one in manager_job.find(pool) if one.name == plan.name), None):
        fix = f"stop it first, choose another -name, or run `condor_qedit {old.job} SlurmMax N`"
        raise KunturError(f"{plan.name} is there already, as job {old.job} of {old.owner}", fix)
    pool.call("invite", {"role": "worker", "seconds": 0})  # Refused unless the user may.
    os.makedirs(plan.directory, mode=0o700, exist_ok=True)
    if os.lstat(plan.directory).st_uid != os.getuid():
        raise KunturError(f"{plan.directory} is another user's", "name a -folder of your own")
    os.chmod(plan.directory, 0o700)
    shared, others, more = (
        arguments.has("shared-files"),
        arguments.has("others"),
        arguments.last("config"),
    )
    plan.write(SETTINGS, worker_settings(plan, shared_files=shared, others=others, more=more))
    next_machine.guess(plan, pool.home)
    try:
        slurm.check_submit(plan)
    except KunturError as error:
        raise KunturError(error.cause, "change -cpus, -memory, -gpus, -time or -sbatch") from None
    with contextlib.suppress(FileNotFoundError):
        os.unlink(plan.path(SAMPLE))
    plan.save()
    job = manager_job.submit(pool, plan, ceiling)
    print(
        f"Job {job} keeps up to {ceiling} allocation(s) in {plan.partition}, each of {plan.cpus} "
        f"core(s) and {plan.memory} MiB for {plan.seconds // 60} min. Logs are in {plan.directory}."
    )
    _await_first_poll(pool, job)
    return 0


def _pool_fingerprint(pool: Pool) -> str:
    """Return a short id of this pool, or raise if this host cannot run a provisioner."""
    own = membership.load(pool.home)
    if not own:
        fix = "run `kuntur down`, `kuntur init` and `kuntur up` first"
        raise KunturError("this is a personal pool, which Slurm's nodes cannot join", fix)
    if own.role not in ("manager", "submit"):
        fix = "log in to one of those, which `kuntur members` lists"
        raise KunturError("this runs only on a submit host", fix)
    return tls.pin(own.authority)[:8]


def _plan(arguments: Arguments, pin: str) -> Plan:
    """Build a provisioner's plan from the options and the partition's limits."""
    partition = arguments.words[0]
    name = (arguments.last("name") or re.sub(r"[^\w-]", "-", partition)).lower()
    if not re.fullmatch(NAME, name):
        fix = "give a -name of up to 40 letters, digits and dashes"
        raise KunturError(f"{name!r} cannot be part of a machine's name", fix)
    most = slurm.limits(partition)
    cpus = _count(arguments, "cpus") or min(DEFAULT_CPUS, most.cpus)
    share = max(int(most.memory * MEMORY_SHARE * min(cpus / most.cpus, 1)), 1)
    seconds = _time(arguments, "time", min(DEFAULT_SECONDS, most.seconds or DEFAULT_SECONDS))
    seconds = -int(-seconds // 60) * 60
    drain = _time(arguments, "drain", min(seconds / 4, LONGEST_DEFAULT_DRAIN_SECONDS))
    if most.seconds and seconds > most.seconds:
        raise KunturError(f"{partition} allows {most.seconds // 60} minutes", "lower -time")
    if drain >= seconds:
        raise KunturError("allocations would drain from their start", "keep -drain below -time")
    default = os.path.join(platformdirs.user_state_dir("kuntur"), "slurm", f"{name}-{pin}")
    try:
        options = [word for text in arguments.all("sbatch") for word in shlex.split(text)]
    except ValueError as error:
        raise KunturError(f"-sbatch: {error}", "quote as in a shell") from None
    if any(re.match(UNSUPPORTED_OPTIONS, option) for option in options):
        cause = "-sbatch: each allocation is one job of this cluster, and is not waited for"
        raise KunturError(cause, "leave out --array, --clusters, --wait and --wrap")
    given = arguments.last("folder")
    return Plan(
        name=name,
        partition=partition,
        directory=os.path.abspath(os.path.join(given, name)) if given else default,
        job_name=f"kuntur-{name}-{pin}",
        cpus=cpus,
        memory=_mib(arguments.last("memory") or str(share)),
        gpus=_count(arguments, "gpus"),
        seconds=seconds,
        drain=drain,
        idle=_time(arguments, "idle", 300),
        interval=_time(arguments, "interval", 15),
        trial=arguments.has("trial"),
        options=options,
    )


def _count(arguments: Arguments, name: str) -> int:
    count = arguments.integer(name)
    if count is not None and not 0 < count < 10**6:
        raise KunturError(f"-{name} takes a number from 1 to 999999, not {count}")
    return count or 0


def _time(arguments: Arguments, name: str, default: float) -> float:
    text = arguments.last(name)
    if not (seconds := default if text is None else seconds_in(text)):
        raise KunturError(f"-{name} takes a time of more than 0")
    return seconds


def _mib(text: str) -> int:
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(?:([mgt])i?b?)?", text.lower(), re.ASCII)
    if found and (size := int(float(found[1]) * 1024 ** "mgt".index(found[2] or "m"))):
        return size
    raise KunturError(f"{text!r} is not an amount of memory", "write one such as 500M or 16G")


def _await_first_poll(pool: Pool, job: int) -> None:
    """Wait until the provisioner has polled the pool once.

    From then on, condor_submit knows that its machines are available.
    """
    deadline = time.monotonic() + FIRST_POLL_SECONDS
    while (found := manager_job.find(pool, job)) and not found[0].report.has_polled:
        if found[0].hold_reason or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    if found and (fault := found[0].fault()):
        warn(str(fault))


def status(argv: list[str]) -> int:
    arguments = STATUS.parse(argv)
    if words := arguments.words:
        raise KunturError(f"{words[0]!r} was not expected", f"usage: {STATUS.usage}")
    found = manager_job.find(connect())
    fields = ("name", "partition", "owner", "job", "running", "pending", "max", "state")
    rows = [
        (
            one.name,
            one.partition,
            one.owner,
            one.job,
            one.report.running,
            one.report.pending,
            one.ceiling,
            _state(one),
        )
        for one in found
    ]
    reports = [
        dict(zip(fields, row, strict=True), fault=str(one.fault() or ""))
        for one, row in zip(found, rows, strict=True)
    ]
    if printed_json(arguments, reports):
        return 0
    if not found:
        print("Nothing is borrowed from Slurm. `kuntur slurm start -help` says how to begin.")
        return 0
    columns = [Column(field.upper()) for field in fields]
    print("\n".join(lay_out(columns, (map(str, row) for row in rows))))
    for one in found:
        if fault := one.fault():
            print(f"\n{printable(f'{one.name}: {fault.cause}')}\n  fix: {printable(fault.fix)}")
    return 0


def _state(one: manager_job.Provisioner) -> str:
    if one.is_stopping or one.is_removed:
        return "stopping"
    if one.fault():
        return "failing"
    reason = one.report.pending_reason
    return f"waiting for Slurm ({reason})" if reason else "ok"


def stop(argv: list[str]) -> int:
    arguments, pool = STOP.parse(argv), connect()
    found, names = manager_job.find(pool), [word.lower() for word in arguments.words]
    chosen = [one for one in found if one.name in names or not names]
    if len(chosen) != 1 or len(names) > 1:
        there = ", ".join(one.name for one in found)
        raise KunturError(f"name one of {there}" if there else "nothing is borrowed from Slurm")
    one = chosen[0]
    if arguments.has("fast") or one.hold_reason:
        done = pool.act({"action": "remove", "select": {"ids": [str(one.job)]}})
        if not done["done"]:
            raise KunturError(f"job {one.job} {done['refusal'] or 'has ended'}")
    else:
        manager_job.edit(pool, one.job, {"SlurmStopping": True})
    print(f"{one.name} is giving its allocations back. Job {one.job} ends when they are gone.")
    return 0


VERBS: Verbs = {
    "start": (start, "Start workers in a partition while jobs wait."),
    "status": (status, "Show the allocations, and why any are failing."),
    "stop": (stop, "End all allocations, and ask for no more."),
}
