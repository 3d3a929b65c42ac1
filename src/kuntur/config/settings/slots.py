"""How this machine is divided into slots, and the hooks that add attributes to their ads."""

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


NUM_SLOTS = Setting(
    "NUM_SLOTS",
    count,
    "0",
    "Divide the machine into this many equal static slots, if it has no slot types.",
)
SLOT_TYPE = Setting(
    "SLOT_TYPE_<n>",
    string,
    "",
    "The resources of each slot of this type, as in `cpus=1, memory=2G, disk=10%`. The "
    "slots share resources that are not listed.",
)
NUM_SLOTS_TYPE = Setting("NUM_SLOTS_TYPE_<n>", count, "", "The number of slots of this type.")
SLOT_TYPE_PARTITIONABLE = Setting(
    "SLOT_TYPE_<n>_PARTITIONABLE",
    boolean,
    "",
    "Whether a job takes only what it requests from such a slot. By default this is true "
    "only if the machine has one slot.",
)
SLOT_TYPE_BACKFILL = Setting(
    "SLOT_TYPE_<n>_BACKFILL",
    boolean,
    "",
    "Whether such a slot offers again the resources that the other slots are not using.",
)
MAX_MEMORY_PER_USER = Setting(
    "MAX_MEMORY_PER_USER",
    count,
    "0",
    "The most memory, in MiB, that one user's slots may have on this machine. 0 means no limit.",
)

STARTD_CRON_JOBLIST = Setting(
    "STARTD_CRON_JOBLIST",
    words,
    "",
    "The names of the hooks, which are programs that print attributes for the slots' ads.",
)
CRON_EXECUTABLE = Setting("STARTD_CRON_<name>_EXECUTABLE", string, "", "The hook's program.")
CRON_ARGS = Setting("STARTD_CRON_<name>_ARGS", arguments, "", "The hook's arguments.")
CRON_ENV = Setting(
    "STARTD_CRON_<name>_ENV",
    environment,
    "",
    "The hook's environment variables, as in a submit file.",
)
CRON_CWD = Setting("STARTD_CRON_<name>_CWD", string, "", "The hook's working directory.")
CRON_MODE = Setting(
    "STARTD_CRON_<name>_MODE", mode, "", "Periodic (the default), WaitForExit or OneShot."
)
CRON_PERIOD = Setting(
    "STARTD_CRON_<name>_PERIOD",
    period,
    "",
    "The time from one start of the hook to the next. With WaitForExit, the time from its "
    "exit to the next start.",
)
CRON_PREFIX = Setting(
    "STARTD_CRON_<name>_PREFIX", string, "", "A prefix for the names of the hook's attributes."
)
CRON_SLOTS = Setting(
    "STARTD_CRON_<name>_SLOTS",
    numbers,
    "",
    "The slots that get the hook's attributes. By default, all.",
)
CRON_KILL = Setting(
    "STARTD_CRON_<name>_KILL", boolean, "", "Kill the hook if it runs longer than its period."
)
CRON_RECONFIG_RERUN = Setting(
    "STARTD_CRON_<name>_RECONFIG_RERUN",
    boolean,
    "",
    "Start the hook again at each reconfiguration.",
)
