"""condor_vacate: evicts the jobs of machines or slots."""

from kuntur.classad import Ad
from kuntur.cli.connect import POOL, connect
from kuntur.cli.options import Command, Option, warn
from kuntur.cli.output import not_built
from kuntur.cli.selection import CONSTRAINT, constraints
from kuntur.cli.slots import Slots
from kuntur.model import api

COMMAND = Command(
    "condor_vacate [SLOT | MACHINE]... [options]",
    "Evict the jobs that run on this machine, or on those named. They go back to the queue, and\n"
    "the slots take new jobs at once. condor_vacate_job evicts chosen jobs.",
    [
        Option("graceful", "", "Give the jobs time to save their work, as by default."),
        Option("fast", "", "Kill them at once."),
        Option("all", "", "Every machine in the pool.", aliases=("a",)),
        Option("name", "NAME", "This slot or machine."),
        CONSTRAINT,
        POOL,
        *not_built("addr annex-name annex-slots debug"),
    ],
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    conditions, names = constraints(arguments), arguments.words + arguments.all("name")
    pool = connect(arguments, POOL)
    slots = Slots(map(Ad.from_texts, pool.slots()))  # A personal pool has only this machine.
    if names and not arguments.has("all"):
        slots = slots.named(names)
    for condition in conditions:
        slots = slots.where(condition)
    fast = arguments.has("fast")
    if jobs := [job for ad in slots.all if (job := ad.string("JobId"))]:
        action: api.Action = "vacate_fast" if fast else "vacate"
        pool.act(api.Act(action=action, select={"ids": jobs}, reason="via condor_vacate"))
    for machine in slots.grouped_by("Machine"):
        print(f'Sent "Vacate-All-Claims{"-Fast" * fast}" command to startd {machine}')
    if not slots.all:
        warn("no slot matches, so nothing was evicted")
    return 0
