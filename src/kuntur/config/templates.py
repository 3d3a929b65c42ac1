"""What `use CATEGORY : NAME` stands for in a configuration file."""

from kuntur.config import machine_templates
from kuntur.errors import KunturError, did_you_mean

_RAN_TOO_LONG = "(JobStatus == 2 && time() - JobCurrentStartDate > $(MAX_JOB_RUNTIME))"
# A machine applies the limit to its own jobs, and a manager to the whole pool's.
_LIMIT = "MAX_JOB_RUNTIME = $(1:24 * $(HOUR))"
_EVICT_AT_LIMIT = f"""{_LIMIT}
{machine_templates.EVICT_AT_RUNTIME}
SYSTEM_PERIODIC_VACATE = {_RAN_TOO_LONG} || ($(SYSTEM_PERIODIC_VACATE:false))"""
_HOLD_AT_LIMIT = f"""{_LIMIT}
{machine_templates.HOLD_AT_RUNTIME}
SYSTEM_PERIODIC_HOLD = {_RAN_TOO_LONG} || ($(SYSTEM_PERIODIC_HOLD:false))
SYSTEM_PERIODIC_HOLD_SUBCODE = {_RAN_TOO_LONG} ? 103 : ($(SYSTEM_PERIODIC_HOLD_SUBCODE:0))
SYSTEM_PERIODIC_HOLD_REASON = {_RAN_TOO_LONG} ? \\
    strcat("The job ran past this pool's limit of ", $(MAX_JOB_RUNTIME), " seconds") : \\
    ($(SYSTEM_PERIODIC_HOLD_REASON:undefined))"""
_MAP_FILE = """if ! $(2?)
    error : a user map needs a name and a file
endif
SCHEDD_CLASSAD_USER_MAP_NAMES = $(SCHEDD_CLASSAD_USER_MAP_NAMES) $(1)
CLASSAD_USER_MAPFILE_$(1) = $(2)"""
_ATTRIBUTE_FROM_MAP = """if ! $(3?)
    error : give the attribute to set, the one to look up, and the map's name
elif $(4?)
    use FEATURE : ScheddUserMapFile($(3), $(4))
endif
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) Map$(1)
JOB_TRANSFORM_Map$(1) = EVALSET $(1) userMap("$(3)", $(2))"""
_PROJECT_NAME = """if ! $(1?)
    error : give the map's name
elif $(2?)
    use FEATURE : ScheddUserMapFile($(1), $(2))
endif
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) ProjectName
JOB_TRANSFORM_ProjectName = EVALSET ProjectName userMap("$(1)", Owner, ProjectName)
SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) InProject
SUBMIT_REQUIREMENT_InProject = isString(ProjectName)
SUBMIT_REQUIREMENT_InProject_REASON = strcat(Owner, " is in no project")"""
_ACCOUNTING_GROUP = """use FEATURE : ScheddUserMapFile(AccountingGroups, $(1))
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) AccountingGroups
JOB_TRANSFORM_AccountingGroups @=end
    EVALSET RequestedAcctGroup AcctGroup
    EVALSET AcctGroupUser Owner
    EVALSET AcctGroup userMap("AccountingGroups", Owner, RequestedAcctGroup)
    EVALSET AccountingGroup strcat(AcctGroup, ".", Owner)
@end
IMMUTABLE_JOB_ATTRS = $(IMMUTABLE_JOB_ATTRS) AccountingGroup AcctGroup AcctGroupUser
SUBMIT_REQUIREMENT_NAMES = $(SUBMIT_REQUIREMENT_NAMES) InGroup
SUBMIT_REQUIREMENT_InGroup = isString(AcctGroup) && \\
    (!$(2:true) || (RequestedAcctGroup ?: AcctGroup) == AcctGroup)
SUBMIT_REQUIREMENT_InGroup_REASON = \\
    strcat(Owner, " is not in the accounting group ", RequestedAcctGroup ?: "of anybody")"""


def _daemons(names: str) -> str:
    return f"DAEMON_LIST = $(DAEMON_LIST:MASTER) {names}"


def _no_effect(reason: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), f"warning : this has no effect: {reason}")


_SCHEDD_HOOKS = " ".join(f"ScheddCron{mode}" for mode in machine_templates.CRON_MODES)
_SECURE = "# Every caller is authenticated, and all traffic between hosts is encrypted, without it."
# A site's later lines may add to these lists.
_RECOMMENDED = f"{_SECURE}\nALLOW_READ = *\nALLOW_WRITE = *"

TEMPLATES: dict[str, dict[str, str]] = {
    "ROLE": {
        "Personal": _daemons("COLLECTOR NEGOTIATOR SCHEDD STARTD"),
        **dict.fromkeys(
            ("CentralManager", "get_htcondor_central_manager"), _daemons("COLLECTOR NEGOTIATOR")
        ),
        **dict.fromkeys(("Submit", "get_htcondor_submit"), _daemons("SCHEDD")),
        **dict.fromkeys(("Execute", "get_htcondor_execute"), _daemons("STARTD")),
    },
    "FEATURE": {
        "GPUs": "# GPUs are found without it.",
        "OAuth": "# Tokens are stored and renewed without it.",
        **machine_templates.FEATURES,
        "ScheddUserMapFile": _MAP_FILE,
        "SetJobAttrFromUserMap": _ATTRIBUTE_FROM_MAP,
        "AssignProjectName": _PROJECT_NAME,
        "JobsHaveInstanceIDs": "SYSTEM_JOB_MACHINE_ATTRS = $(SYSTEM_JOB_MACHINE_ATTRS) "
        "CloudInstanceID",
        "AssignAccountingGroup": _ACCOUNTING_GROUP,
        **_no_effect("the only hooks are StartdCron*", _SCHEDD_HOOKS),
        **_no_effect(
            "this feature is not implemented",
            "Adstash ChildCollector CommonCloudAttributesAWS CommonCloudAttributesGoogle Ganglia "
            "DefaultCheckpointDestination HPC_Annex GPUsMonitor Monitor KRB Librarian PelicanCache "
            "PelicanRetryPolicy Remote_Config Remote_Runtime_Config",
        ),
    },
    "POLICY": {
        **machine_templates.POLICIES,
        "Hold_If_Memory_Exceeded": "CGROUP_MEMORY_LIMIT_POLICY = hard",
        "Hold_If_Disk_Exceeded": "STARTD_ENFORCE_DISK_LIMITS = true",
        "Hold_If_Runtime_Exceeds": _HOLD_AT_LIMIT,
        "Preempt_If_Runtime_Exceeds": _EVICT_AT_LIMIT,
        "Limit_Job_Runtimes": _EVICT_AT_LIMIT,
        "OnlyRegisteredCheckpointDestinations": "# Checkpoints go only to the submit host.",
        **_no_effect("only the machine's own rules can read CpusUsage", "Startd_Publish_CpusUsage"),
    },
    "SECURITY": {
        **dict.fromkeys(("Host_Based", "With_Authentication", "Strong"), _SECURE),
        **dict.fromkeys(("Recommended", "Recommended_v9_0", "Recommended_v24_0"), _RECOMMENDED),
        **dict.fromkeys(("User_Based", "get_htcondor_idtokens"), _RECOMMENDED),
        "FIPS": "FIPS = true",
    },
}


def names(category: str) -> list[str]:
    if category.upper() not in TEMPLATES:
        raise KunturError(f"use has no category {category}", f"use {' or '.join(TEMPLATES)}")
    return list(TEMPLATES[category.upper()])


def body(category: str, name: str) -> str:
    known = names(category)
    for spelling in known:
        if spelling.lower() == name.lower():
            return TEMPLATES[category.upper()][spelling]
    guess = did_you_mean(name, known)
    fix = f"did you mean {guess}?" if guess else f"`condor_config_val use {category}` lists them"
    raise KunturError(f"there is no template {category}:{name}", fix)
