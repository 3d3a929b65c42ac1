"""When an idle machine sleeps, and how it is woken. See [Energy](../admin/energy.md)."""

from kuntur.config.setting import (
    Setting,
    boolean,
    command,
    count,
    expression,
    number,
    optional,
    seconds,
    string,
)
from kuntur.errors import KunturError


def schedule(text: str) -> list[str]:
    lines = [" ".join(line.split()) for line in text.replace("\n", ";").split(";") if line.strip()]
    for line in lines:
        from datetime import datetime

        from cronsim import CronSim, CronSimError

        try:
            if len(line.split()) != 5:
                raise CronSimError("It does not have five fields")
            next(CronSim(line, datetime.now()))
        except (CronSimError, StopIteration, ValueError) as error:
            fix = "write MINUTE HOUR DAY MONTH WEEKDAY as for cron, such as 30 6 * * mon-fri"
            raise KunturError(f"{line} is not a valid schedule. {error}".strip(), fix) from None
    return lines


def figure(text: str) -> float:
    if not 0 <= (value := number(text)) < 1e6:
        raise KunturError(f"{text} is not between 0 and a million")
    return value


HIBERNATE = Setting(
    "HIBERNATE",
    optional(expression),
    "",
    'How an idle machine should sleep now: "RAM", "DISK", "SHUTDOWN", or "NONE" to stay awake.',
)
HIBERNATE_COMMAND = Setting(
    "HIBERNATE_COMMAND",
    command,
    "",
    "The command that puts the machine to sleep, such as `sudo -n systemctl`. It gets one "
    "more argument: suspend, hibernate or poweroff.",
)
HIBERNATE_CHECK_INTERVAL = Setting(
    "HIBERNATE_CHECK_INTERVAL",
    count,
    "60",
    "Seconds between two evaluations of HIBERNATE. 0 turns them off.",
)
WAKE_ON_DEMAND = Setting(
    "WAKE_ON_DEMAND", boolean, "true", "Wake the machine when jobs are waiting for it."
)
WAKE_SCHEDULE = Setting(
    "WAKE_SCHEDULE",
    schedule,
    "",
    "Times at which to wake the machine, in the syntax of cron and separated by `;`.",
)
WAKE_INTERFACE = Setting(
    "WAKE_INTERFACE",
    string,
    "",
    "The machine's network interface for wake-on-LAN. By default, that of the default route.",
)
WAKE_TIMEOUT = Setting(
    "WAKE_TIMEOUT", seconds, "180", "Seconds after which an attempt to wake the machine has failed."
)
IDLE_WATTS = Setting(
    "IDLE_WATTS", figure, "60", "The power that the machine uses while it is awake and idle."
)
ASLEEP_WATTS = Setting(
    "ASLEEP_WATTS", figure, "2", "The power that the machine uses while it sleeps."
)
CO2_KG_PER_KWH = Setting(
    "CO2_KG_PER_KWH",
    figure,
    "0.537",
    "The emission factor of your electricity. Set it on the manager.",
)
