"""The defaults and limits of condor_submit."""

from kuntur.config.setting import (
    Setting,
    boolean,
    count,
    expression,
    one_of,
    optional,
    string,
    verbatim,
    words,
)
from kuntur.errors import KunturError

_UNIVERSE = one_of(
    *("vanilla", "scheduler", "grid", "java", "parallel", "local", "vm", "container", "docker"),
    also="5 7 9 10 11 12 13",
)


def file_checks(text: str) -> str:
    try:
        return "warn" if text.lower() == "warn" else str(boolean(text)).lower()
    except KunturError as error:
        raise KunturError(error.cause, "write true, false or warn") from None


def missing_units(text: str) -> str:
    return text and one_of("warn", "error")(text)


DEFAULT_UNIVERSE = Setting(
    "DEFAULT_UNIVERSE", _UNIVERSE, "vanilla", "The universe of a job that names none."
)
JOB_DEFAULT_REQUESTCPUS = Setting(
    "JOB_DEFAULT_REQUESTCPUS", string, "1", "The cores of a job with no request_cpus."
)
JOB_DEFAULT_REQUESTGPUS = Setting(
    "JOB_DEFAULT_REQUESTGPUS", string, "", "The GPUs of a job with no request_gpus."
)
JOB_DEFAULT_REQUESTMEMORY = Setting(
    "JOB_DEFAULT_REQUESTMEMORY",
    string,
    "ifThenElse(MemoryUsage =!= undefined && MemoryUsage > 128, MemoryUsage, 128)",
    "The memory reserved for a job with no request_memory. The job may use more.",
)
JOB_DEFAULT_REQUESTDISK = Setting(
    "JOB_DEFAULT_REQUESTDISK",
    string,
    "DiskUsage",
    "The disk reserved for a job with no request_disk. The job may use more.",
)
JOB_DEFAULT_NOTIFICATION = Setting(
    "JOB_DEFAULT_NOTIFICATION",
    one_of("Never", "Always", "Complete", "Error", "Start"),
    "Never",
    "When to send mail about a job that has no `notification`.",
)
DEFAULT_JOB_MAX_RETRIES = Setting(
    "DEFAULT_JOB_MAX_RETRIES",
    count,
    "2",
    "The number of retries of a job that has retry_until or success_exit_code, but no max_retries.",
)
DEFAULT_RANK = Setting(
    "DEFAULT_RANK", optional(expression), "", "The rank of a job that has no `rank`."
)
APPEND_RANK = Setting(
    "APPEND_RANK", optional(expression), "", "An expression that is added to every job's rank."
)
APPEND_REQUIREMENTS = Setting(
    "APPEND_REQUIREMENTS", optional(expression), "", "One more clause in every job's requirements."
)
DEFAULT_RANK_VANILLA = Setting(
    "DEFAULT_RANK_VANILLA",
    optional(expression),
    "",
    "Replaces DEFAULT_RANK for vanilla universe jobs.",
)
APPEND_RANK_VANILLA = Setting(
    "APPEND_RANK_VANILLA",
    optional(expression),
    "",
    "Replaces APPEND_RANK for vanilla universe jobs.",
)
APPEND_REQ_VANILLA = Setting(
    "APPEND_REQ_VANILLA",
    optional(expression),
    "",
    "Replaces APPEND_REQUIREMENTS for vanilla universe jobs.",
)
SUBMIT_MAX_PROCS_IN_CLUSTER = Setting(
    "SUBMIT_MAX_PROCS_IN_CLUSTER",
    count,
    "0",
    "The most jobs that condor_submit puts in a cluster. 0 means no limit.",
)
SUBMIT_FACTORY_JOBS_BY_DEFAULT = Setting(
    "SUBMIT_FACTORY_JOBS_BY_DEFAULT", boolean, "false", "Whether condor_submit implies -factory."
)
SUBMIT_SKIP_FILECHECKS = Setting(
    "SUBMIT_SKIP_FILECHECKS",
    file_checks,
    "false",
    "`true` or `warn` to queue a job whose inputs or output directories are missing.",
)
SUBMIT_EXPRS = Setting("SUBMIT_EXPRS", words, "", "More names for SUBMIT_ATTRS.")
SUBMIT_ATTRS = Setting(
    "SUBMIT_ATTRS",
    words,
    "",
    "Settings that condor_submit copies into every job as attributes. A submit command overrides "
    "one, unless its name here starts with +.",
)
SUBMIT_REQUEST_MISSING_UNITS = Setting(
    "SUBMIT_REQUEST_MISSING_UNITS",
    missing_units,
    "",
    "What to do about a request_memory or request_disk that has no unit: `warn` or `error`.",
)
WARN_ON_UNUSED_SUBMIT_FILE_MACROS = Setting(
    "WARN_ON_UNUSED_SUBMIT_FILE_MACROS",
    boolean,
    "true",
    "Whether condor_submit warns about lines that nothing uses. Its option -unused reverses this.",
)
CONTAINER_SHARED_FS = Setting(
    "CONTAINER_SHARED_FS",
    words,
    "/cvmfs",
    "Directories that every machine has. Container images in them are not transferred.",
)
SUBMIT_ALLOW_GETENV = Setting(
    "SUBMIT_ALLOW_GETENV", boolean, "true", "Whether condor_submit allows `getenv = true`."
)
SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES = Setting(
    "SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES",
    one_of("YES", "NO", "IF_NEEDED", also="true always false never auto"),
    "IF_NEEDED",
    "The default of should_transfer_files.",
)
SUBMIT_TEMPLATE_NAMES = Setting(
    "SUBMIT_TEMPLATE_NAMES", words, "", "The templates that submit files may use."
)
SUBMIT_TEMPLATE = Setting(
    "SUBMIT_TEMPLATE_<name>",
    verbatim,
    "",
    "The lines that `use template : <name>(a, b)` stands for, with $(1) and $(2) for a and b.",
)
