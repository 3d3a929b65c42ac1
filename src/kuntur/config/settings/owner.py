"""How jobs yield to the machine's owner. See [Machines](../admin/machines.md)."""

from kuntur.config.setting import Setting, expression, number, optional, seconds, string, words

SUSPEND = Setting("SUSPEND", expression, "false", "When a running job is frozen.")
WANT_SUSPEND = Setting(
    "WANT_SUSPEND",
    expression,
    "$(SUSPEND:false)",
    "While false, PREEMPT decides and SUSPEND does not.",
)
CONTINUE = Setting("CONTINUE", expression, "true", "When a frozen job goes on.")
PREEMPT = Setting("PREEMPT", expression, "false", "When a job is evicted.")
KILL = Setting("KILL", expression, "false", "When an evicted job that has not left is killed.")
WANT_HOLD = Setting("WANT_HOLD", expression, "false", "When a job is put on hold.")
WANT_HOLD_REASON = Setting("WANT_HOLD_REASON", expression, "undefined", "Its HoldReason.")
WANT_HOLD_SUBCODE = Setting("WANT_HOLD_SUBCODE", expression, "0", "Its HoldReasonSubCode.")
IS_OWNER = Setting(
    "IS_OWNER",
    optional(expression),
    "",
    "When an idle slot is in the state Owner, and takes no job. Unset, that state shows that the "
    "owner's typing or load makes START false.",
)
RULES = (
    *(SUSPEND, WANT_SUSPEND, CONTINUE, PREEMPT, KILL),
    *(WANT_HOLD, WANT_HOLD_REASON, WANT_HOLD_SUBCODE),
)

POLLING_INTERVAL = Setting(
    "POLLING_INTERVAL", seconds, "2", "Seconds between two looks at the owner, if a policy asks."
)
CONSOLE_DEVICES = Setting(
    "CONSOLE_DEVICES",
    words,
    "logind console tty[0-9]*",
    "Patterns under /dev whose use resets ConsoleIdle and KeyboardIdle. `logind` stands for "
    "graphical sessions.",
)
KEYBOARD_DEVICES = Setting(
    "KEYBOARD_DEVICES", words, "pts/[0-9]*", "Those whose use resets only KeyboardIdle."
)

# The names are HTCondor's, so that sites' own policies can use them.
START_IDLE_TIME = Setting(
    "StartIdleTime", number, "15 * $(MINUTE)", "Desktop: idle seconds before jobs start."
)
CONTINUE_IDLE_TIME = Setting(
    "ContinueIdleTime", number, "5 * $(MINUTE)", "Desktop: idle seconds before frozen ones go on."
)
MAX_SUSPEND_TIME = Setting(
    "MaxSuspendTime", number, "10 * $(MINUTE)", "Desktop: seconds frozen before eviction."
)
BACKGROUND_LOAD = Setting(
    "BackgroundLoad", number, "0.3", "Desktop: cores that the owner may use while jobs start."
)
HIGH_LOAD = Setting("HighLoad", number, "0.5", "The owner's load at which CpuBusyTime counts.")
STATE_TIMER = Setting(
    "StateTimer", string, "(time() - EnteredCurrentState)", "A macro for policies."
)
ACTIVITY_TIMER = Setting(
    "ActivityTimer", string, "(time() - EnteredCurrentActivity)", "A macro for policies."
)
