"""This machine as a worker: what it offers, and how it runs jobs."""

import re

from kuntur.config.setting import (
    Setting,
    attribute,
    boolean,
    command,
    count,
    environment,
    expression,
    one_of,
    seconds,
    string,
    words,
)
from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt


def nice_value(text: str) -> int:
    """Parse a nice value. As in the kernel, a value above 19 means 19."""
    return min(count(text), 19)


def nice_value_or_nothing(text: str) -> int | None:
    return nice_value(text) if text else None


def resource(text: str) -> str:
    """An amount, or the names of devices."""
    if re.fullmatch(r"[-+]?[\d.]+(?:[eE][-+]?\d+)?", text):
        return str(count(text))
    return text


def memory_policy(text: str) -> str:
    if text.lower() in ("soft", "custom"):
        fix = "write hard to hold a job that exceeds its request_memory, or none to let it continue"
        raise KunturError(f"the policy {text} is not implemented", fix)
    return one_of("hard", "none")(text)


def device_variables(text: str) -> list[tuple[str, str, str]]:
    """Each variable's name, and the pattern and replacement that change a device's name in it."""
    variables = []
    for item in re.findall(r"[^\s,=]*=\S*|[^\s,]+", text):
        name, _, rule = item.rstrip(",").partition("=")
        pattern, replacement, *_ = [*rule[1:].split(rule[0]), ""] if rule else ("", "")
        try:
            re.sub(pattern, replacement, "")
            if not name:
                raise re.error("it names no variable")
            variables.append((name, pattern, replacement))
        except (re.error, IndexError, OverflowError, RecursionError) as error:
            fix = "write NAME or NAME=/pattern/replacement/"
            raise KunturError(f"{excerpt(item)}: {error}", fix) from None
    return variables


NUM_CPUS = Setting("NUM_CPUS", count, "$(DETECTED_CPUS_LIMIT)", "Cores that jobs may use.")
MEMORY = Setting("MEMORY", count, "$(DETECTED_MEMORY)", "The machine's memory in MiB.")
RESERVED_MEMORY = Setting("RESERVED_MEMORY", count, "0", "MiB of MEMORY that jobs may not use.")
DISK = Setting("DISK", count, "0", "Scratch space in KiB. 0 means all the free space in EXECUTE.")
RESERVED_DISK = Setting(
    "RESERVED_DISK", count, "0", "MiB of the scratch space that jobs may not use."
)
EXECUTE = Setting(
    "EXECUTE",
    string,
    "",
    "The directory for jobs' scratch directories. By default they are in the pool's own directory.",
)
MACHINE_RESOURCE = Setting(
    "MACHINE_RESOURCE_<name>",
    resource,
    "",
    "A custom resource for `request_<name>`: an amount, or the names of its devices.",
)
MACHINE_RESOURCE_INVENTORY = Setting(
    "MACHINE_RESOURCE_INVENTORY_<name>",
    command,
    "",
    "A command that prints `Detected<name>`, and an ad for each device. If neither this "
    "nor MACHINE_RESOURCE_GPUs is set, Kuntur finds the GPUs itself.",
)
ENVIRONMENT_FOR_ASSIGNED = Setting(
    "ENVIRONMENT_FOR_Assigned<name>",
    device_variables,
    "",
    "Environment variables that list a job's devices, each as `NAME` or "
    "`NAME=/pattern/replacement/`. For GPUs the default is CUDA_VISIBLE_DEVICES, or "
    "ROCR_VISIBLE_DEVICES for AMD's.",
)
ENVIRONMENT_VALUE_FOR_UNASSIGNED = Setting(
    "ENVIRONMENT_VALUE_FOR_UnAssigned<name>",
    string,
    "",
    "The value of those variables for a job that has no such device. For GPUs the default is -1.",
)

START = Setting("START", expression, "true", "The machine starts only jobs for which this is true.")
RANK = Setting(
    "RANK",
    expression,
    "0",
    "The machine prefers jobs for which this is higher. A job preempts one with a lower rank.",
)
SLOT_WEIGHT = Setting(
    "SLOT_WEIGHT", attribute("SlotWeight"), "Cpus", "How much usage a slot counts as in fair share."
)
MAX_JOB_RETIREMENT_TIME = Setting(
    "MaxJobRetirementTime",
    attribute("MaxJobRetirementTime"),
    "0",
    "Seconds that a job may run, from its start, before it may be evicted.",
)
MACHINE_MAX_VACATE_TIME = Setting(
    "MachineMaxVacateTime",
    attribute("MachineMaxVacateTime"),
    "600",
    "The most seconds that a job has to exit after the signal to stop. Then it is killed.",
)
WANT_VACATE = Setting(
    "WANT_VACATE", expression, "true", "If this is false, an evicted job is killed at once."
)
STARTD_ATTRS = Setting(
    "STARTD_ATTRS", words, "", "Settings to publish as attributes of the machine's ad."
)
UPDATE_INTERVAL = Setting(
    "UPDATE_INTERVAL", seconds, "60", "Seconds between two reports of the machine's load."
)

BASE_CGROUP = Setting(
    "BASE_CGROUP",
    string,
    ".",
    "The parent of the jobs' cgroups: `.` for the pool's own cgroup, or a path from the "
    "root. If it is empty, no cgroups are used.",
)
CGROUP_MEMORY_LIMIT_POLICY = Setting(
    "CGROUP_MEMORY_LIMIT_POLICY",
    memory_policy,
    "hard",
    "`hard` holds a job that uses more memory than it requested. `none` lets the job continue.",
)
STARTD_ENFORCE_DISK_LIMITS = Setting(
    "STARTD_ENFORCE_DISK_LIMITS",
    boolean,
    "true",
    "Hold a job that uses more disk than its request_disk.",
)
STARTER_ALLOW_RUNAS_OWNER = Setting(
    "STARTER_ALLOW_RUNAS_OWNER",
    boolean,
    "true",
    "If this is false, a shared host runs every job in a slot under a dedicated account.",
)
JOB_RENICE_INCREMENT = Setting(
    "JOB_RENICE_INCREMENT",
    nice_value,
    "0",
    "The nice value of jobs. It is also added to JOB_GROUP_NICE.",
)
JOB_GROUP_NICE = Setting(
    "JOB_GROUP_NICE",
    nice_value_or_nothing,
    "",
    "How far jobs are behind the machine's other work for the CPU, from 0 to 19. The default is 10 "
    "on a shared host, and 0 in a personal pool.",
)
STARTER_JOB_ENVIRONMENT = Setting(
    "STARTER_JOB_ENVIRONMENT",
    environment,
    "",
    "Environment variables for every job, written as in a submit file.",
)
STARTER_NUM_THREADS_ENV_VARS = Setting(
    "STARTER_NUM_THREADS_ENV_VARS",
    words,
    "CUBACORES GOMAXPROCS JULIA_NUM_THREADS MKL_NUM_THREADS NUMEXPR_NUM_THREADS OMP_NUM_THREADS "
    "OMP_THREAD_LIMIT OPENBLAS_NUM_THREADS PYTHON_CPU_COUNT ROOT_MAX_THREADS "
    "TF_LOOP_PARALLEL_ITERATIONS TF_NUM_THREADS",
    "Environment variables that are set to the job's number of cores.",
)
