"""This machine as a worker: what it offers, and how it runs jobs."""

from kuntur.config.setting import Setting, boolean, expression, integer, number, string, words
from kuntur.errors import KunturError


def amount(text: str) -> int:
    if (value := integer(text)) < 0:
        raise KunturError(f"{text} is less than 0")
    return value


def seconds(text: str) -> float:
    if (value := number(text)) <= 0:
        raise KunturError(f"{text} is not more than 0")
    return value


NUM_CPUS = Setting("NUM_CPUS", amount, "$(DETECTED_CPUS_LIMIT)", "Cores that jobs may use.")
MEMORY = Setting("MEMORY", amount, "$(DETECTED_MEMORY)", "The machine's memory in MiB.")
RESERVED_MEMORY = Setting("RESERVED_MEMORY", amount, "0", "MiB of that to keep from jobs.")
DISK = Setting("DISK", amount, "0", "Scratch space in KiB; 0 for all that is free in EXECUTE.")
RESERVED_DISK = Setting("RESERVED_DISK", amount, "0", "MiB of that to keep from jobs.")
EXECUTE = Setting(
    "EXECUTE", string, "", "Where jobs' scratch folders go, if not in the pool's own folder."
)
MACHINE_RESOURCE = Setting(
    "MACHINE_RESOURCE_<name>",
    string,
    "",
    "A resource for `request_<name>`: an amount, or the names of its devices.",
)
MACHINE_RESOURCE_INVENTORY = Setting(
    "MACHINE_RESOURCE_INVENTORY_<name>",
    string,
    "",
    "A command that prints `Detected<name>`, and an ad for each device. "
    "With neither setting, GPUs are found through NVML.",
)
ENVIRONMENT_FOR_ASSIGNED = Setting(
    "ENVIRONMENT_FOR_Assigned<name>",
    words,
    "",
    "Variables that list a job's devices, each as `NAME` or `NAME=/pattern/replacement/`. "
    "For GPUs the default is CUDA_VISIBLE_DEVICES.",
)
ENVIRONMENT_VALUE_FOR_UNASSIGNED = Setting(
    "ENVIRONMENT_VALUE_FOR_UnAssigned<name>",
    string,
    "",
    "Their value for a job with no such device. For GPUs the default is -1.",
)

START = Setting("START", expression, "true", "Which jobs this machine takes.")
RANK = Setting("RANK", expression, "0", "Which it prefers. A job displaces one that ranks lower.")
SLOT_WEIGHT = Setting("SLOT_WEIGHT", expression, "Cpus", "What a slot counts for in fair share.")
MAX_JOB_RETIREMENT_TIME = Setting(
    "MaxJobRetirementTime", expression, "0", "Seconds from its start before a job may be evicted."
)
MACHINE_MAX_VACATE_TIME = Setting(
    "MachineMaxVacateTime", expression, "600", "The most seconds from a soft kill to a hard one."
)
WANT_VACATE = Setting("WANT_VACATE", expression, "true", "If false, there are no seconds between.")
STARTD_ATTRS = Setting("STARTD_ATTRS", words, "", "Settings to put in the machine's ad.")
UPDATE_INTERVAL = Setting(
    "UPDATE_INTERVAL", seconds, "60", "Seconds between two reports of the machine's load."
)

BASE_CGROUP = Setting(
    "BASE_CGROUP",
    string,
    ".",
    "The cgroup under which jobs get theirs: `.` for the pool's own, a path from the root, "
    "or nothing to use no cgroups.",
)
CGROUP_MEMORY_LIMIT_POLICY = Setting(
    "CGROUP_MEMORY_LIMIT_POLICY",
    string,
    "hard",
    "`none` lets jobs use more memory than they requested.",
)
STARTD_ENFORCE_DISK_LIMITS = Setting(
    "STARTD_ENFORCE_DISK_LIMITS", boolean, "true", "Hold a job that passes its request_disk."
)
JOB_RENICE_INCREMENT = Setting("JOB_RENICE_INCREMENT", amount, "0", "The nice value of jobs.")
STARTER_JOB_ENVIRONMENT = Setting(
    "STARTER_JOB_ENVIRONMENT", string, "", "Variables for every job, written as in a submit file."
)
STARTER_NUM_THREADS_ENV_VARS = Setting(
    "STARTER_NUM_THREADS_ENV_VARS",
    words,
    "CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS OMP_NUM_THREADS "
    "OMP_THREAD_LIMIT OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS "
    "TF_LOOP_PARALLEL_ITERATIONS TF_NUM_THREADS",
    "Variables that tell a job how many cores it has.",
)
