"""condor_status: the pool's machines and their slots."""

import gc
from collections.abc import Iterator

from kuntur.classad import Ad, read_ads
from kuntur.classad.layered import Layered
from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Arguments, Command, Option
from kuntur.cli.arguments.selection import CONSTRAINT, constraints, expression, limit
from kuntur.cli.render import slot_tables
from kuntur.cli.render.output import OUTPUT_OPTIONS, for_scripts, not_implemented, print_ads
from kuntur.cli.render.slots import Slots
from kuntur.cli.render.tables import write_lines
from kuntur.client.pool import Pool
from kuntur.text import read_text

COMMAND = Command(
    "condor_status [SLOT | MACHINE]... [options]",
    "Show the pool's slots, or those that are named, and how many are in each state.",
    [
        CONSTRAINT,
        Option("avail", "", "Show the slots that can take a job.", aliases=("available",)),
        Option("claimed", "", "Show the slots that are in use, and by whom."),
        Option("offline", "", "Show the slots that are asleep."),
        Option("gpus", "", "Show the slots that have GPUs."),
        Option("java", "", "Show the slots that run java universe jobs."),
        Option("vm", "", "Show the slots that run virtual machines."),
        Option("compact", "", "Show a row for each machine."),
        Option("total", "", "Show only the summary.", aliases=("t", "totals")),
        Option("sort", "EXPR", "Sort by this value, and not by name."),
        Option("slot", "", "Show slots, as by default.", aliases=("startd",)),
        Option("ads", "FILE", "Read ads from a file (- is standard input), and ask no pool."),
        *OUTPUT_OPTIONS,
        *POOL_OPTIONS,
        *not_implemented(
            "absent any annex-name annex-slots cod collector data defrag direct generic "
            "grid license master negotiator run schedd server state storage submitters "
            "subsystem statistics target merge natural print-format diagnose expert debug"
        ),
    ],
)
FILTERS = {
    "avail": 'State == "Unclaimed" && Cpus > 0 && Memory > 0',
    "offline": "Offline",
    "java": "HasJava",
    "vm": "HasVM",
    "claimed": 'State == "Claimed"',
    "gpus": "GPUs > 0 || (PartitionableSlot =?= true && TotalGPUs > 0)",
}


def main(argv: list[str]) -> int:
    gc.disable()  # It would search a large pool's ads again and again, and find nothing to free.
    arguments = COMMAND.parse(argv)
    conditions = constraints(arguments) + [FILTERS[name] for name in FILTERS if arguments.has(name)]
    order = [expression(text, "-sort") for text in arguments.all("sort")]
    everything = Slots(_read(arguments)).sorted_by([*order, "Machine", "Name"])
    chosen = everything.named(arguments.words) if arguments.words else everything
    for condition in conditions:
        chosen = chosen.where(condition)
    if for_scripts(arguments):
        if arguments.has("compact"):
            chosen = chosen.where("DynamicSlot =!= true")
        print_ads(arguments, Slots(chosen.all[: limit(arguments)]), jobs=False)
    elif chosen.all:
        write_lines(_report(arguments, chosen, everything), arguments)
    return 0


def _read(arguments: Arguments) -> Iterator[Ad]:
    if not arguments.has("ads"):
        yield from _in_pool(connect(arguments), arguments.words)
    for path in arguments.all("ads"):
        if path == "-":
            yield from read_ads(read_text("/dev/stdin", "file of ads"), "standard input")
        else:
            yield from read_ads(read_text(path, "file of ads"), path)


def _in_pool(pool: Pool, words: list[str]) -> list[Ad]:
    """Fetch the slots of the machines that `words` name.

    If a name is unknown, fetch all slots, so that the error can suggest another name.
    """
    hosts, ads = {word.lower().rpartition("@")[2] for word in words}, list[Ad]()
    for shared, slots in pool.layered_slots(hosts):
        base = Ad.from_texts(shared)
        ads += (Layered(base, Ad.from_texts(own)) for own in slots)
    return ads if not hosts or hosts <= Slots(ads).names() else _in_pool(pool, [])


def _report(arguments: Arguments, chosen: Slots, everything: Slots) -> Iterator[str]:
    if arguments.has("compact"):
        table = slot_tables.GPU_MACHINES if arguments.has("gpus") else slot_tables.MACHINES
        by_machine = everything.grouped_by("Machine")
        names = list(chosen.grouped_by("Machine"))[: limit(arguments)]
        chosen = Slots(ad for name in names for ad in by_machine[name])
        rows = slot_tables.machines(chosen)
    else:
        table = slot_tables.CLAIMED if arguments.has("claimed") else slot_tables.SLOTS
        rows = chosen = Slots(chosen.all[: limit(arguments)])
        if arguments.has("gpus"):
            table, rows = slot_tables.GPUS, Slots(map(slot_tables.with_devices, rows.all))
    if not arguments.has("total"):
        yield from slot_tables.listing(table, rows)
    yield from slot_tables.summary(table, chosen)
