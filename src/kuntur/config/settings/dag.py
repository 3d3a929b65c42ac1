"""Workflows (DAGs). A DAG's CONFIG file overrides these settings for that DAG."""

from kuntur.config.setting import Setting, boolean, count, integer, words

DAGMAN_MAX_JOBS_SUBMITTED = Setting(
    "DAGMAN_MAX_JOBS_SUBMITTED",
    count,
    "0",
    "The most nodes that may be in the queue at once. 0 means no limit.",
)
DAGMAN_MAX_JOBS_IDLE = Setting(
    "DAGMAN_MAX_JOBS_IDLE",
    count,
    "1000",
    "No more nodes are submitted while this many jobs are idle or held.",
)
DAGMAN_MAX_PRE_SCRIPTS = Setting(
    "DAGMAN_MAX_PRE_SCRIPTS", count, "20", "The most PRE scripts that run at once."
)
DAGMAN_MAX_POST_SCRIPTS = Setting(
    "DAGMAN_MAX_POST_SCRIPTS", count, "20", "The most POST scripts that run at once."
)
DAGMAN_MAX_HOLD_SCRIPTS = Setting(
    "DAGMAN_MAX_HOLD_SCRIPTS", count, "20", "The most HOLD scripts that run at once."
)
DAGMAN_DEFAULT_PRIORITY = Setting(
    "DAGMAN_DEFAULT_PRIORITY",
    integer,
    "0",
    "A number that is added to the priority of every node's jobs.",
)
DAGMAN_SUBMIT_DEPTH_FIRST = Setting(
    "DAGMAN_SUBMIT_DEPTH_FIRST",
    boolean,
    "false",
    "Among ready nodes of one priority, submit first the one that became ready last.",
)
DAGMAN_ALWAYS_RUN_POST = Setting(
    "DAGMAN_ALWAYS_RUN_POST", boolean, "false", "Run a POST script even if the PRE script failed."
)
DAGMAN_DEFAULT_APPEND_VARS = Setting(
    "DAGMAN_DEFAULT_APPEND_VARS",
    boolean,
    "false",
    "Let VARS override the lines of the submit file.",
)
DAGMAN_AUTO_RESCUE = Setting(
    "DAGMAN_AUTO_RESCUE", boolean, "true", "Continue from the newest rescue file, if there is one."
)
DAGMAN_MAX_RESCUE_NUM = Setting(
    "DAGMAN_MAX_RESCUE_NUM",
    count,
    "100",
    "The highest number of a rescue file. After that, this file is overwritten.",
)
DAGMAN_SUPPRESS_JOB_LOGS = Setting(
    "DAGMAN_SUPPRESS_JOB_LOGS", boolean, "false", "Ignore `log` in the nodes' submit files."
)
DAGMAN_SUPPRESS_NOTIFICATION = Setting(
    "DAGMAN_SUPPRESS_NOTIFICATION", boolean, "false", "Send no mail about the nodes' jobs."
)
DAGMAN_CHECK_FILES = Setting(
    "DAGMAN_CHECK_FILES",
    boolean,
    "true",
    "Refuse a DAG whose submit files or sub-DAGs are missing or malformed.",
)
DAGMAN_MANAGER_JOB_APPEND_GETENV = Setting(
    "DAGMAN_MANAGER_JOB_APPEND_GETENV",
    words,
    "",
    "More environment variables that a DAG copies from the shell, or `true` for all.",
)
