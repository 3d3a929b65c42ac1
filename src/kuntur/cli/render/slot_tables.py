"""The tables of condor_status: a listing, and under it a summary."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from kuntur.classad import Ad, Value
from kuntur.cli.render.slots import Slots
from kuntur.cli.render.sources import plain
from kuntur.cli.render.tables import Column, duration, lay_out, number, rendered, text_or
from kuntur.model.api import Cell


class SlotGroup(list[Ad]):
    """The slots of one row of a summary."""

    @cached_property
    def states(self) -> Counter[tuple[str, str]]:
        return Counter((ad.string("State"), ad.string("Activity")) for ad in self)


Figures = dict[str, Callable[[SlotGroup], str]]
"""A summary's columns: each heading, and its figure for some slots."""


class Table(NamedTuple):
    """The columns of a listing, and the grouping and columns of its summary."""

    columns: Sequence[Column]
    summed_by: str
    figures: Figures
    pad_last: bool = False


def listing(table: Table, rows: Slots) -> Iterator[str]:
    lines = lay_out(table.columns, rendered(table.columns, rows), pad_last=table.pad_last)
    yield from (next(lines), "", *lines)


def summary(table: Table, slots: Slots) -> Iterator[str]:
    groups = [*sorted(slots.grouped_by(table.summed_by).items()), ("Total", slots.all)]
    if "Owner" in table.figures and any(ad.boolean("Offline") for ad in slots.all):
        table = table._replace(figures=table.figures | {"Asleep": _count_of("Asleep")})
    columns = [Column("", width=14, right=True), *(Column(h, right=True) for h in table.figures)]
    counted = ((key, SlotGroup(ads)) for key, ads in groups)
    rows = [[key, *(figure(ads) for figure in table.figures.values())] for key, ads in counted]
    headings, *lines, total = map(str.rstrip, lay_out(columns, rows))
    yield from ("", headings, "", *lines, "", total)


def machines(slots: Slots) -> Slots:
    """Return an ad for each machine: its first slot's ad, with the totals of all its slots."""
    return Slots(map(_machine, slots.grouped_by("Machine").values()))


def _machine(slots: list[Ad]) -> Ad:
    free = [ad for ad in slots if ad.string("State") == "Unclaimed"]
    dynamic = [ad.integer("Memory") for ad in slots if ad.boolean("DynamicSlot")]
    codes = [_code(ad.string("State"), ad.string("Activity")) for ad in slots]
    machine = with_devices(*slots)
    for resource in ("Cpus", "Memory", "GPUs"):
        machine[f"Free{resource}"] = sum(ad.integer(resource) for ad in free)
    machine["Slots"] = sum(not ad.boolean("PartitionableSlot") for ad in slots)
    machine["Code"] = "".join(c[0] if len(set(c)) == 1 else "*" for c in zip(*codes, strict=True))
    if dynamic:
        machine["MaxSlotMemory"] = max(dynamic)
    return machine


def with_devices(*slots: Ad) -> Ad:
    """Return a copy of the first slot's ad, with a description of the GPUs of all the slots."""
    ad, devices = slots[0].copy(), [gpu for slot in slots for gpu in _devices(slot)]
    ad["Capabilities"] = _span([gpu.value("Capability") for gpu in devices], 1, "")
    ad["Memories"] = _span([gpu.value("GlobalMemoryMb") for gpu in devices], 1024, " GB")
    ad["Devices"] = ",".join(sorted({gpu.string("DeviceName") for gpu in devices} - {""}))
    return ad


def _devices(slot: Ad) -> list[Ad]:
    listed = slot.value("AvailableGPUs")
    return [gpu for gpu in listed if isinstance(gpu, Ad)] if isinstance(listed, list) else []


def _span(values: list[Value], scale: int, unit: str) -> str:
    numbers = [value / scale for value in values if isinstance(value, int | float)]
    if not numbers:
        return ""
    return " to ".join(f"{end:.1f}" for end in sorted({min(numbers), max(numbers)})) + unit


def _code(state: Cell, activity: Cell) -> str:
    """Abbreviate a state and an activity: Ui for Unclaimed and Idle, Cb for Claimed and Busy."""
    return f"{(plain(state) or '?')[0].upper()}{(plain(activity) or '?')[0].lower()}"


def _count_of(state: str, activity: str | None = None) -> Callable[[SlotGroup], str]:
    def count(ads: SlotGroup) -> str:
        kinds = ads.states.items()
        return str(
            sum(n for (its, doing), n in kinds if its == state and activity in (None, doing))
        )

    return count


def _sum(ads: list[Ad], name: str) -> float:
    return sum(value for ad in ads if isinstance(value := ad.value(name), int | float))


def _by_state(*states: str) -> Figures:
    return {
        "Total": lambda ads: str(len(ads)),
        **{state: _count_of(state) for state in ("Owner", *states)},
        " Drain": _count_of("Drained"),
        "Backfill": _count_of("Backfill", "Busy"),
        "BkIdle": _count_of("Backfill", "Idle"),
    }


def _figure(heading: str, reads: str, form: str, absent: str = "", width: int = 0) -> Column:
    return Column(heading, reads, number(form, absent), width, right=True)


_SYSTEM = 'strcat(Arch, "/", OpSys)'
_PLATFORM = 'strcat(Arch =?= "X86_64" ? "x64" : Arch, "/", OpSysAndVer ?: OpSys)'
_STATES = _by_state("Claimed", "Unclaimed", "Matched", "Preempting")
_LOAD = _figure("LoadAv", "CondorLoadAvg ?: LoadAvg", "%.3f", "?")

SLOTS = Table(
    (
        Column("Name", "Name", width=18),
        Column("OpSys", "OpSys", width=10),
        Column("Arch", "Arch", width=6),
        Column("State", "State", width=9),
        Column("Activity", "Activity"),
        _LOAD,
        _figure("Mem", "Memory", "%d", "?", 4),
        Column(
            " ActvtyTime",
            "(MyCurrentTime ?: LastHeardFrom ?: time()) - EnteredCurrentActivity",
            lambda seconds: duration(seconds) or "-",
            right=True,
        ),
    ),
    _SYSTEM,
    _STATES,
)
CLAIMED = Table(
    (
        Column("Name", "Name", width=15),
        Column("OpSys", "OpSys", width=11),
        Column("Arch", "Arch", width=6),
        _LOAD,
        Column("RemoteUser", "RemoteUser", width=20),
        Column("ClientMachine", "ClientMachine", text_or("?"), 16),
    ),
    _SYSTEM,
    {
        "Machines": lambda ads: str(len(ads)),
        "        MIPS": lambda ads: f"{_sum(ads, 'Mips'):.0f}",
        "      KFLOPS": lambda ads: f"{_sum(ads, 'KFlops'):.0f}",
        "  AvgLoadAvg": lambda ads: f"{_sum(ads, 'LoadAvg') / len(ads):<10.3f}",
    },
    pad_last=True,
)
GPUS = Table(
    (
        Column("Name", "Name"),
        Column("ST", ("State", "Activity"), _code),
        Column("User", "RemoteUser", text_or("_")),
        _figure("GPUs", "GPUs", "%d"),
        Column("GPU-Memory", "Memories"),
        Column("GPU-Name", "Devices", text_or("*")),
    ),
    "Activity",
    _by_state("Unclaimed", "Claimed", "Preempting", "Matched"),
    pad_last=True,
)
MACHINES = Table(
    (
        Column("Machine", "Machine", width=12),
        Column("Platform", _PLATFORM),
        _figure("Slots", "Slots", "%d "),
        _figure("Cpus", "TotalCpus", "%d"),
        _figure("Gpus", "TotalGPUs", "%d"),
        _figure(" TotalGb", "TotalMemory / 1024.0", "%.2f"),
        _figure("FreCpu", "FreeCpus", "%d"),
        _figure(" FreeGb ", "FreeMemory / 1024.0", "%.2f"),
        _figure("CpuLoad", "real(TotalLoadAvg) / TotalCpus", "%.2f"),
        Column("ST", "Code"),
        _figure("Jobs/Min", "RecentJobStarts / 20.0", "%.2f", "_"),
        _figure("MaxSlotGb", "MaxSlotMemory / 1024.0", "%.2f", "*"),
    ),
    _PLATFORM,
    _STATES,
)
GPU_MACHINES = Table(
    (
        Column("Machine", "Machine"),
        Column("Platform", _PLATFORM),
        _figure("Slots", "Slots", "%d "),
        _figure("FreGPU", "FreeGPUs", "%d"),
        _figure("TotGPUs", "TotalGPUs", "%d   "),
        Column("Capability", "Capabilities"),
        Column("GPUsMemory", "Memories"),
        Column("DeviceNames", "Devices"),
    ),
    _PLATFORM,
    _STATES,
)
