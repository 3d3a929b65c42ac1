"""The `use` templates for slots, hooks and owners' policies."""


def _needs(count: int, what: str) -> str:
    return f"if ! $({count}?)\n    error : give {what}\nendif\n"


def _slots(count: str, shape: str, partitionable: str) -> str:
    return f"""SLOT_TYPE_$(1:1) = {shape}
SLOT_TYPE_$(1:1)_PARTITIONABLE = {partitionable}
NUM_SLOTS_TYPE_$(1:1) = {count}"""


def _hook(mode: str, program: int, what: str) -> str:
    return f"""{_needs(program, what)}STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) $(1)
STARTD_CRON_$(1)_MODE = {mode}
STARTD_CRON_$(1)_EXECUTABLE = $({program})
STARTD_CRON_$(1)_ARGS = $({program + 1}+)"""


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
ActivationTimer = (time() - (JobStart ?: time()))"""
# A wait that is shorter than the minute of KeyboardBusy must not start jobs only to freeze them.
_DESKTOP = """if ! defined PolicyExprFragments
    use FEATURE : Policy_Expr_Fragments
endif
START = (KeyboardIdle > $(StartIdleTime) && $(CpuIdle))
SUSPEND = (KeyboardIdle < min({60, $(StartIdleTime), $(ContinueIdleTime)}) || CpuBusyTime > 120)
CONTINUE = (KeyboardIdle > $(ContinueIdleTime) && $(CpuIdle))
PREEMPT = (Activity == "Suspended" ? $(ActivityTimer) > $(MaxSuspendTime) : SUSPEND)
MaxJobRetirementTime = 0"""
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
    "StartdCronOneShot": _hook("OneShot", 2, "a name and a program"),
    "StartdCronContinuous": _hook("WaitForExit", 2, "a name and a program"),
    "StartdCronPeriodic": _hook("Periodic", 3, "a name, a period and a program")
    + "\nSTARTD_CRON_$(1)_PERIOD = $(2)",
    "Policy_Expr_Fragments": _FRAGMENTS,
}
POLICIES = {
    "Always_Run_Jobs": "START = true\nSUSPEND = false\nCONTINUE = true\nPREEMPT = false\n"
    "KILL = false\nWANT_SUSPEND = false\nNEGOTIATOR_CONSIDER_PREEMPTION = false",
    "Desktop": _DESKTOP,
    "UWCS_Desktop": "use POLICY : Desktop",
    "Preempt_If": _PREEMPT_IF,
    "Want_Hold_If": _HOLD_IF,
}
