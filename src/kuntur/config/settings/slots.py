"""How this machine is divided into slots, and what each of them says of itself."""

import re

from kuntur.config.setting import (
    Setting,
    arguments,
    boolean,
    count,
    environment,
    string,
    words,
)
from kuntur.errors import KunturError

SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600}
MODES = ("periodic", "waitforexit", "oneshot")


def period(text: str) -> float:
    if not (found := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?)\s*([smh]?)", text.lower())):
        raise KunturError(f"{text} is not a period", "write one such as 30s, 5m or 2h")
    return float(found[1]) * SECONDS_IN[found[2]]


def mode(text: str) -> str:
    if text.lower() not in MODES:
        raise KunturError(f"Kuntur has no mode {text}", "write Periodic, WaitForExit or OneShot")
    return text.lower()


def numbers(text: str) -> list[int]:
    return [count(word) for word in words(text)]


NUM_SLOTS = Setting("NUM_SLOTS", count, "0", "With no slot types, this many equal static slots.")
SLOT_TYPE = Setting(
    "SLOT_TYPE_<n>",
    string,
    "",
    "What each slot of a type has, as in `cpus=1, memory=2G, disk=10%`. Slots share the rest.",
)
NUM_SLOTS_TYPE = Setting("NUM_SLOTS_TYPE_<n>", count, "", "How many slots are of that type.")
SLOT_TYPE_PARTITIONABLE = Setting(
    "SLOT_TYPE_<n>_PARTITIONABLE",
    boolean,
    "",
    "Whether jobs take only what they request of them. By default, only if there is one slot.",
)
MAX_MEMORY_PER_USER = Setting(
    "MAX_MEMORY_PER_USER", count, "0", "MiB that one user's slots may have here; 0 for no cap."
)

STARTD_CRON_JOBLIST = Setting(
    "STARTD_CRON_JOBLIST", words, "", "Hooks: programs that print attributes for the slots' ads."
)
CRON_EXECUTABLE = Setting("STARTD_CRON_<name>_EXECUTABLE", string, "", "A hook's program.")
CRON_ARGS = Setting("STARTD_CRON_<name>_ARGS", arguments, "", "Its arguments.")
CRON_ENV = Setting("STARTD_CRON_<name>_ENV", environment, "", "Its variables, as in a submit file.")
CRON_CWD = Setting("STARTD_CRON_<name>_CWD", string, "", "Its directory.")
CRON_MODE = Setting(
    "STARTD_CRON_<name>_MODE", mode, "", "Periodic (the default), WaitForExit or OneShot."
)
CRON_PERIOD = Setting(
    "STARTD_CRON_<name>_PERIOD",
    period,
    "",
    "The time from one start to the next or, for WaitForExit, from an end to the next start.",
)
CRON_PREFIX = Setting("STARTD_CRON_<name>_PREFIX", string, "", "Goes before its attributes' names.")
CRON_SLOTS = Setting(
    "STARTD_CRON_<name>_SLOTS", numbers, "", "The slots that get them, if not all."
)
CRON_KILL = Setting("STARTD_CRON_<name>_KILL", boolean, "", "Kill it if it outlasts its period.")
CRON_RECONFIG_RERUN = Setting(
    "STARTD_CRON_<name>_RECONFIG_RERUN", boolean, "", "Start it afresh at each reconfiguration."
)
