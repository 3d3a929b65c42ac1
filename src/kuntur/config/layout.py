"""Builds a machine's slots and STARTD_CRON hooks from the settings that describe them."""

import math
import re
from collections import Counter
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

from kuntur.config.setting import Setting, expression
from kuntur.config.setting import count as whole_count
from kuntur.config.settings import energy, machine, owner, slots
from kuntur.config.values import Config
from kuntur.errors import KunturError, did_you_mean
from kuntur.host import system

T = TypeVar("T")

BASIC = {"Cpus", "Memory", "Disk"}
MAX_SLOTS = 4096
MOST = 10**15  # Stands for an amount that only the agent can find out.
# The settings that SLOT<n>_ or SLOT_TYPE_<n>_ may be put before, besides those in STARTD_ATTRS.
PER_SLOT: tuple[Setting[Any], ...] = (
    *(machine.START, machine.RANK, machine.SLOT_WEIGHT, machine.MAX_JOB_RETIREMENT_TIME),
    *(owner.IS_OWNER, *owner.RULES, machine.STARTD_ATTRS),
)
_OWN = re.compile(r"(?i)slot(?:_type_)?[0-9]+_(\w+)")
_ABBREVIATIONS = {
    **dict.fromkeys(("c", "cpu"), "cpus"),
    **dict.fromkeys(("m", "mem", "r", "ram"), "memory"),
    **dict.fromkeys(("s", "v", "virtualmemory"), "swap"),
    "d": "disk",
    "gpu": "gpus",
}
_KIB = {"k": 1, "m": 1 << 10, "g": 1 << 20, "t": 1 << 30}
_UNITS = {"memory": ("m", " MiB"), "disk": ("k", " KiB")}


class SlotPlan(NamedTuple):
    """One configured slot: its number, its type, and its share of each resource."""

    number: int
    type: str  # Empty where the machine has no slot types.
    static: bool
    amounts: dict[str, int]
    backfill: bool = False

    def spelling(self, config: Config, name: str) -> str:
        """Return the name that sets `name` for this slot, such as SLOT1_START for START."""
        own = (f"SLOT{self.number}_{name}", f"SLOT_TYPE_{self.type}_{name}")
        return next((one for one in own if one in config.table and config.text(one)), name)

    def value(self, config: Config, setting: Setting[T]) -> T:
        name = self.spelling(config, setting.name)
        return config[setting if name == setting.name else _renamed(setting, name)]

    def rules(self, config: Config) -> dict[str, Any]:
        """Return the owner's rules for running jobs.

        A backfill job is evicted on a conflict, unless the site's own rules read ResourceConflict.
        """
        rules = {rule.name: self.value(config, rule) for rule in owner.RULES}
        if self.backfill and not any("resourceconflict" in e.references for e in rules.values()):
            texts = {name: config.text(self.spelling(config, name)) or "false" for name in rules}
            conflict = "MY.ResourceConflict =!= undefined"
            rules["PREEMPT"] = expression(f"{conflict} || ({texts['PREEMPT']})")
            rules["WANT_SUSPEND"] = expression(f"!({conflict}) && ({texts['WANT_SUSPEND']})")
        return rules

    def attributes(self, config: Config) -> dict[str, Any]:
        """Return the attributes that STARTD_ATTRS adds to this slot's ad."""
        names = [*config[machine.STARTD_ATTRS], *self.value(config, machine.STARTD_ATTRS)]
        spellings = {name.lstrip("+"): self.spelling(config, name.lstrip("+")) for name in names}
        return {
            name: config[Setting(spelled, expression, "", "Text needs double quotes.")]
            for name, spelled in spellings.items()
            if spelled in config.table and config.text(spelled)
        }


def _renamed(setting: Setting[T], name: str) -> Setting[T]:
    return Setting(name, setting.parse, setting.default, setting.help)


def is_per_slot(config: Config, name: str) -> bool:
    """Whether `name` is a setting or attribute that may differ from slot to slot."""
    listed = [one for one in config.names() if one.upper().endswith("STARTD_ATTRS")]
    attributes = " ".join(config.text(one) or "" for one in listed).lower()
    known = {*re.findall(r"\w+", attributes), *(one.name.lower() for one in PER_SLOT)}
    found = _OWN.fullmatch(name)
    return found[1].lower() in known if found else name.lower() in known


def divide(config: Config, amounts: dict[str, int]) -> list[SlotPlan]:
    """Divide a machine's resources into slots, as the slot settings say."""
    counts = _counts(config)
    if not counts:
        return [SlotPlan(1, "", static=False, amounts=amounts)]
    flags = config.family(slots.SLOT_TYPE_BACKFILL)
    plans = [  # Primary slots divide the machine, and backfill slots divide it again.
        plan._replace(backfill=backfill)
        for backfill in (False, True)
        for plan in _divide(
            config, amounts, {t: n for t, n in counts.items() if flags.get(t, False) == backfill}
        )
    ]
    plans.sort(key=lambda plan: int(plan.type or 0))
    return [plan._replace(number=number) for number, plan in enumerate(plans, 1)]


def _divide(config: Config, amounts: dict[str, int], counts: dict[str, int]) -> list[SlotPlan]:
    shares = {type: _shares(config, type, amounts) for type in counts}
    fixed = {type: set(own) for type, own in shares.items()}
    for resource, total in amounts.items():
        _distribute(config, resource, total, shares, counts)
    types = list(Counter(counts).elements())
    flexible = config.family(slots.SLOT_TYPE_PARTITIONABLE)
    lone = len(types) == 1 and types != [""]
    plans = [
        SlotPlan(0, type, not flexible.get(type, lone), {r: shares[type][r] for r in amounts})
        for type in types
    ]
    for resource in amounts.keys() - BASIC:  # Two GPUs among twelve slots must not vanish.
        left = amounts[resource] - sum(plan.amounts[resource] for plan in plans)
        for plan in [plan for plan in plans if resource not in fixed[plan.type]][:left]:
            plan.amounts[resource] += 1
    return plans


def _counts(config: Config) -> dict[str, int]:
    counts = config.family(slots.NUM_SLOTS_TYPE)
    if not counts and (equal := config[slots.NUM_SLOTS]):
        counts = {"": equal}
    counts = counts or dict.fromkeys(config.family(slots.SLOT_TYPE), 1)
    if sum(counts.values()) > MAX_SLOTS:
        cause = f"the machine would have {sum(counts.values())} slots, and may have {MAX_SLOTS}"
        raise KunturError(cause, "use a partitionable slot", _where(config, next(iter(counts))))
    return {
        type: counts[type] for type in sorted(counts, key=lambda n: int(n or 0)) if counts[type]
    }


def _where(config: Config, type: str) -> str:
    names = (f"SLOT_TYPE_{type}", f"NUM_SLOTS_TYPE_{type}", "NUM_SLOTS")
    return next(filter(None, map(config.where, names)), "")


def _shares(config: Config, type: str, amounts: dict[str, int]) -> dict[str, int]:
    """What a slot of this type has of each resource that is not left to `auto`."""
    name = f"SLOT_TYPE_{type}"
    known = {resource.lower(): resource for resource in amounts}
    texts: dict[str, str] = {}
    try:
        # A comma, a new line, or a space before the next `name =`, ends an item.
        for item in re.split(r"[,\n](?![^(]*\))|\s(?=\w+\s*=(?!=))", config.text(name) or ""):
            word, equals, text = (part.strip() for part in item.partition("="))
            key = _ABBREVIATIONS.get(word.lower(), word.lower())
            if not equals:
                texts = dict.fromkeys(amounts if word else (), word) | texts
            elif key in known:
                texts[known[key]] = text
            elif key != "swap":
                guess = did_you_mean(word, list(amounts))
                fix = f"did you mean {guess}?" if guess else f"name one of {', '.join(amounts)}"
                raise KunturError(f"the machine has no resource {word}", fix)
        fixed = {resource: text for resource, text in texts.items() if text.lower() != "auto"}
        return {resource: _amount(resource, text, amounts) for resource, text in fixed.items()}
    except KunturError as error:
        raise KunturError(f"{name}: {error.cause}", error.fix, config.where(name)) from None


def _amount(resource: str, text: str, amounts: dict[str, int]) -> int:
    decimal, unit = r"([0-9]{1,18}(?:\.[0-9]{1,18})?)", _UNITS.get(resource.lower())
    if found := re.fullmatch(rf"{decimal}\s*%", text):
        return math.floor(Fraction(found[1]) / 100 * amounts[resource])
    found = re.fullmatch(r"([0-9]{1,18})\s*/\s*([1-9][0-9]{0,17})", text)
    if found and int(found[1]) <= int(found[2]):  # Otherwise it is a sum, as in $(MEMORY) / 4.
        return int(found[1]) * amounts[resource] // int(found[2])
    if unit and (found := re.fullmatch(rf"{decimal}\s*([kmgt])(?:i?b)?", text.lower())):
        return math.floor(Fraction(found[1]) * _KIB[found[2]] / _KIB[unit[0]])
    try:
        return whole_count(text)
    except KunturError:
        fix = "write a number, a size such as 2G, a part such as 25% or 1/4, or auto"
        raise KunturError(f"{text!r} is not an amount of {resource}", fix) from None


def _distribute(
    config: Config,
    resource: str,
    total: int,
    shares: dict[str, dict[str, int]],
    counts: dict[str, int],
) -> None:
    """Divide what is left of a resource equally among the slots with no fixed share of it."""
    left, unit = total, _UNITS.get(resource.lower(), ("", ""))[1]
    raises = {"Cpus": ", or raise NUM_CPUS", "Memory": ", or raise MEMORY"}.get(resource, "")
    fix = f"make the slots fewer or smaller{raises}"
    for type, count in counts.items():
        left -= count * shares[type].get(resource, 0)
        if left < 0:
            cause = (
                f"the slots need {total - left}{unit} of {resource}, and the machine has {total}"
            )
            raise KunturError(cause, fix, _where(config, type))
    unspecified = sum(count for type, count in counts.items() if resource not in shares[type])
    for type in counts:
        got = shares[type].setdefault(resource, left // max(unspecified, 1))
        if not got and resource in BASIC:
            cause = f"some slots would have no {resource}, of the machine's {total}{unit}"
            raise KunturError(cause, fix, _where(config, type))


class Hook(NamedTuple):
    """The settings of one STARTD_CRON job: a program that prints attributes for slot ads."""

    name: str
    program: str
    arguments: str
    environment: str
    directory: str
    mode: str
    period: float
    prefix: str
    slots: list[int]
    kills: bool
    reruns: bool


def hooks(config: Config) -> list[Hook]:
    names = {name.lower(): name for name in config[slots.STARTD_CRON_JOBLIST]}
    return [_hook(config, name) for name in names.values()]


def _hook(config: Config, name: str) -> Hook:
    """Read and check the settings of the STARTD_CRON job `name`."""

    def get(setting: Setting[T], default: T) -> T:
        return config.member(setting, name) or default

    hook = Hook(
        name=name,
        program=get(slots.CRON_EXECUTABLE, ""),
        arguments=get(slots.CRON_ARGS, ""),
        environment=get(slots.CRON_ENV, ""),
        directory=config.path(get(slots.CRON_CWD, "")) or "/",
        mode=get(slots.CRON_MODE, "periodic"),
        period=get(slots.CRON_PERIOD, 0.0),
        prefix=get(slots.CRON_PREFIX, ""),
        slots=get(slots.CRON_SLOTS, []),
        kills=get(slots.CRON_KILL, False),
        reruns=get(slots.CRON_RECONFIG_RERUN, False),
    )
    if not hook.program or (hook.mode == "periodic" and not hook.period):
        part = "PERIOD" if hook.program else "EXECUTABLE"
        fix, where = f"set STARTD_CRON_{name}_{part}", config.where("STARTD_CRON_JOBLIST")
        raise KunturError(f"the hook {name} has no {part.lower()}", fix, where)
    return hook._replace(program=config.path(hook.program))


def check(config: Config) -> None:
    """Check the slot, hook and sleep settings, without looking at the machine's disks and
    devices."""
    named = [*config.family(machine.MACHINE_RESOURCE_INVENTORY)]
    named += config.family(machine.MACHINE_RESOURCE)
    amounts = dict.fromkeys(("Disk", "GPUs", *named), MOST) | {
        "Cpus": config[machine.NUM_CPUS],
        "Memory": max(0, config[machine.MEMORY] - config[machine.RESERVED_MEMORY]),
    }
    for plan in divide(config, amounts):
        plan.attributes(config)
        for setting in PER_SLOT:
            plan.value(config, setting)
    hooks(config)
    if config[energy.HIBERNATE] and not (config[energy.HIBERNATE_COMMAND] or system.CAN_SLEEP):
        cause = "HIBERNATE is set, but Kuntur has no command with which to make the machine sleep"
        fix = "set HIBERNATE_COMMAND, as docs/admin/energy.md describes"
        raise KunturError(cause, fix, config.where("HIBERNATE"))
