"""How jobs yield to the machine's owner. See [Machines](../admin/machines.md)."""

from kuntur.config.setting import Setting, expression, number, optional, seconds, string, words

SUSPEND = Setting("SUSPEND", expression, "false", "A running job is suspended when this is true.")
WANT_SUSPEND = Setting(
    "WANT_SUSPEND",
    expression,
    "$(SUSPEND:false)",
    "While this is false, SUSPEND is ignored and PREEMPT decides.",
)
CONTINUE = Setting("CONTINUE", expression, "true", "A suspended job continues when this is true.")
PREEMPT = Setting("PREEMPT", expression, "false", "A job is evicted when this is true.")
KILL = Setting(
    "KILL",
    expression,
    "false",
    "An evicted job that has not yet exited is killed when this is true.",
)
WANT_HOLD = Setting("WANT_HOLD", expression, "false", "A job is put on hold when this is true.")
WANT_HOLD_REASON = Setting(
    "WANT_HOLD_REASON", expression, "undefined", "The HoldReason of a job that WANT_HOLD holds."
)
WANT_HOLD_SUBCODE = Setting(
    "WANT_HOLD_SUBCODE", expression, "0", "The HoldReasonSubCode of a job that WANT_HOLD holds."
)
IS_OWNER = Setting(
    "IS_OWNER",
    optional(expression),
    "",
    "While this is true, an idle slot is in the state Owner and takes no job. If it is "
    "not set, that state means that the owner's typing or load makes START false.",
)
RULES = (
    *(SUSPEND, WANT_SUSPEND, CONTINUE, PREEMPT, KILL),
    *(WANT_HOLD, WANT_HOLD_REASON, WANT_HOLD_SUBCODE),
)

POLLING_INTERVAL = Setting(
    "POLLING_INTERVAL",
    seconds,
    "2",
    "Seconds between two checks of the owner's activity, if a policy reads it.",
)
CONSOLE_DEVICES = Setting(
    "CONSOLE_DEVICES",
    words,
    "logind console tty[0-9]*",
    "Patterns under /dev whose use resets ConsoleIdle and KeyboardIdle. `logind` stands for "
    "graphical sessions.",
)
KEYBOARD_DEVICES = Setting(
    "KEYBOARD_DEVICES",
    words,
    "pts/[0-9]*",
    "Patterns under /dev whose use resets only KeyboardIdle.",
)

# The names are HTCondor's, so that sites' own policies can use them.
START_IDLE_TIME = Setting(
    "StartIdleTime",
    number,
    "15 * $(MINUTE)",
    "For the Desktop policy: seconds that the keyboard must be idle before jobs start.",
)
CONTINUE_IDLE_TIME = Setting(
    "ContinueIdleTime",
    number,
    "5 * $(MINUTE)",
    "For the Desktop policy: seconds that the keyboard must be idle before suspended jobs "
    "continue.",
)
MAX_SUSPEND_TIME = Setting(
    "MaxSuspendTime",
    number,
    "10 * $(MINUTE)",
    "For the Desktop policy: seconds after which a suspended job is evicted.",
)
BACKGROUND_LOAD = Setting(
    "BackgroundLoad",
    number,
    "0.3",
    "For the Desktop policy: jobs start only while the owner uses at most this many cores.",
)
HIGH_LOAD = Setting(
    "HighLoad", number, "0.5", "CpuBusyTime counts while the owner uses at least this many cores."
)
STATE_TIMER = Setting(
    "StateTimer",
    string,
    "(time() - EnteredCurrentState)",
    "A macro for policies: the seconds that the slot has been in its state.",
)
ACTIVITY_TIMER = Setting(
    "ActivityTimer",
    string,
    "(time() - EnteredCurrentActivity)",
    "A macro for policies: the seconds that the slot has been in its activity.",
)
