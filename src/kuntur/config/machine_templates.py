"""The `use` templates for slots, hooks and owners' policies."""

CRON_MODES = ("OneShot", "Periodic", "Continuous")


def _lines(values: dict[str, str], prefix: str = "") -> str:
    return "\n".join(f"{prefix}{name} = {value}" for name, value in values.items())


def _needs(count: int, what: str) -> str:
    return f"if ! $({count}?)\n    error : give {what}\nendif\n"


def _slots(count: str, shape: str, partitionable: str) -> str:
    return f"""SLOT_TYPE_$(1:1) = {shape}
SLOT_TYPE_$(1:1)_PARTITIONABLE = {partitionable}
NUM_SLOTS_TYPE_$(1:1) = {count}"""


def _hook(mode: str, program: int, what: str) -> str:
    """A hook whose first two arguments are STARTD_CRON or SCHEDD_CRON, and its name."""
    return f"""{_needs(program, what)}$(1)_JOBLIST = $($(1)_JOBLIST) $(2)
$(1)_$(2)_MODE = {mode}
$(1)_$(2)_EXECUTABLE = $({program})
$(1)_$(2)_ARGS = $({program + 1}+)"""


def _if_exceeded(name: str, condition: str, subcode: int, reason: str) -> tuple[str, str]:
    """The templates that evict, and that hold, a job for which the condition is true."""
    return (
        f"{name} = {condition}\nuse POLICY : Preempt_If({name})",
        f"{name} = {condition}\nuse POLICY : Want_Hold_If({name}, {subcode}, {reason})",
    )


_FRAGMENTS = """PolicyExprFragments = 1
KeyboardBusy = (KeyboardIdle < 60)
KeyboardNotBusy = (KeyboardIdle >= 60)
ConsoleBusy = (ConsoleIdle < 60)
NonCondorLoadAvg = (LoadAvg - CondorLoadAvg)
CpuIdle = ($(NonCondorLoadAvg) <= $(BackgroundLoad))
CpuBusy = ($(NonCondorLoadAvg) >= $(HighLoad))
CpuBusyTimer = CpuBusyTime
JustCpu = ($(CpuBusy) && $(KeyboardNotBusy))
MachineBusy = ($(CpuBusy) || $(KeyboardBusy))
IsVanilla = (TARGET.JobUniverse == 5)
IsMPI = (TARGET.JobUniverse == 8)
IsVM = (TARGET.JobUniverse == 13)
SmallJob = (TARGET.ImageSize < 15 * 1024)
ActivationTimer = (time() - (JobStart ?: time()))"""
_WITH_FRAGMENTS = """if ! defined PolicyExprFragments
    use FEATURE : Policy_Expr_Fragments
endif
"""
# A wait that is shorter than the minute of KeyboardBusy must not start jobs only to freeze them.
_DESKTOP = {
    "START": "(KeyboardIdle > $(StartIdleTime) && $(CpuIdle))",
    "SUSPEND": "(KeyboardIdle < min({60, $(StartIdleTime), $(ContinueIdleTime)}) "
    "|| CpuBusyTime > 120)",
    "CONTINUE": "(KeyboardIdle > $(ContinueIdleTime) && $(CpuIdle))",
    "PREEMPT": '(Activity == "Suspended" ? $(ActivityTimer) > $(MaxSuspendTime) : SUSPEND)',
    "MaxJobRetirementTime": "0",
}
_ALWAYS = {
    **dict.fromkeys(("START", "CONTINUE"), "true"),
    **dict.fromkeys(("SUSPEND", "PREEMPT", "KILL", "WANT_SUSPEND"), "false"),
}
_OTHER_RULES = {"WANT_VACATE": "true", "KILL": "false", "PREEMPTION_REQUIREMENTS": "false"}
_UWCS = _DESKTOP | _OTHER_RULES | {"WANT_SUSPEND": "$(UWCS_SUSPEND)"}
# Jobs stop starting half an hour before work begins, and leave ten minutes before it.
_HOURS = """WorkdayBeginHour = $(1:8)
WorkdayEndHour = $(2:17)
IsWorkday = true
if $(3?)
    IsWorkday = (ClockDay >= ($(3)) && ClockDay <= ($(4:5)))
endif
WorkdayLasts = ($(IsWorkday) && ClockMin <= 60 * ($(WorkdayEndHour)))
RunJobsHours = !($(WorkdayLasts) && ClockMin > 60 * ($(WorkdayBeginHour)) - 30)
NoJobsHours = ($(WorkdayLasts) && ClockMin > 60 * ($(WorkdayBeginHour)) - 10)"""
_NEVER_SUSPENDS = "\nSUSPEND = false\nWANT_SUSPEND = false\nMaxJobRetirementTime = 0"
_DESKTOP_HOURS = """use FEATURE : Policy_Hours_To_Start($(1+))
START = $(RunJobsHours)
PREEMPT = $(NoJobsHours)"""
_DESKTOP_IDLE = f"""if $(1?)
    use FEATURE : Policy_Hours_To_Start($(1+))
endif
START = ({_DESKTOP["START"]} || $(RunJobsHours:false))
PREEMPT = ((KeyboardIdle < min({{60, $(StartIdleTime)}}) || CpuBusyTime > 120) && \\
    $(NoJobsHours:true))"""
_CPUS = _if_exceeded(
    "CPU_EXCEEDED",
    "(MY.CpusUsage > MY.Cpus + 0.8)",
    101,
    "The job used more cores than it requested",
)
EVICT_AT_RUNTIME, HOLD_AT_RUNTIME = _if_exceeded(
    "RUNTIME_EXCEEDED",
    "(time() - MY.JobStart > $(MAX_JOB_RUNTIME))",
    103,
    "The job ran past the limit of $INT(MAX_JOB_RUNTIME) seconds",
)
_PREEMPT_IF = f"""{_needs(1, "the name of the setting that holds the condition")}\
PREEMPT = ($($(1))) =?= true || ($(PREEMPT))
WANT_SUSPEND = ($($(1))) =!= true && ($(WANT_SUSPEND))
MaxJobRetirementTime = ($($(1))) =?= true ? 0 : ($(MaxJobRetirementTime))"""
_HOLD_IF = f"""{_needs(3, "the name of the condition's setting, a subcode and a reason")}\
WANT_HOLD = ($($(1))) =?= true || ($(WANT_HOLD))
WANT_HOLD_SUBCODE = ($($(1))) =?= true ? $(2) : ($(WANT_HOLD_SUBCODE))
WANT_HOLD_REASON = ($($(1))) =?= true ? "$(3+)" : ($(WANT_HOLD_REASON))"""

FEATURES = {
    "PartitionableSlot": _slots("1", "$(2+:100%)", "true"),
    "StaticSlots": _slots("$(2:$(NUM_CPUS))", "$(3+:auto)", "false"),
    "OneShotCronHook": _hook("OneShot", 3, "a name and a program"),
    "ContinuousCronHook": _hook("WaitForExit", 3, "a name and a program"),
    "PeriodicCronHook": _hook("Periodic", 4, "a name, a period and a program")
    + "\n$(1)_$(2)_PERIOD = $(3)",
    **{
        f"StartdCron{mode}": f"use FEATURE : {mode}CronHook(STARTD_CRON, $(0))"
        for mode in CRON_MODES
    },
    "Policy_Expr_Fragments": _FRAGMENTS,
    "Policy_Hours_To_Start": _HOURS,
    "UWCS_Desktop_Policy_Values": _WITH_FRAGMENTS + _lines(_UWCS, "UWCS_"),
    "TestingMode_Policy_Values": _lines(_ALWAYS | _OTHER_RULES, "TESTINGMODE_"),
}
POLICIES = {
    "Always_Run_Jobs": _lines(_ALWAYS) + "\nNEGOTIATOR_CONSIDER_PREEMPTION = false",
    "Desktop": _WITH_FRAGMENTS + _lines(_DESKTOP),
    "UWCS_Desktop": "use FEATURE : UWCS_Desktop_Policy_Values\nuse POLICY : Desktop",
    "Desktop_Hours": _DESKTOP_HOURS + _NEVER_SUSPENDS,
    "Desktop_Idle": _WITH_FRAGMENTS + _DESKTOP_IDLE + _NEVER_SUSPENDS,
    "Preempt_If_Cpus_Exceeded": _CPUS[0],
    "Hold_If_Cpus_Exceeded": _CPUS[1],
    "Preempt_If_Memory_Exceeded": "MEMORY_EXCEEDED = (TARGET.MemoryUsage > MY.Memory)\n"
    "use POLICY : Preempt_If(MEMORY_EXCEEDED)",
    "Preempt_If_Disk_Exceeded": "DISK_EXCEEDED = (TARGET.DiskUsage > MY.Disk)\n"
    "STARTD_ENFORCE_DISK_LIMITS = false\nuse POLICY : Preempt_If(DISK_EXCEEDED)",
    "Preempt_If": _PREEMPT_IF,
    "Want_Hold_If": _HOLD_IF,
}
