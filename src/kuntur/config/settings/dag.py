"""Workflows. A DAG's CONFIG file overrules these for that DAG."""

from kuntur.config.setting import Setting, boolean, count, integer, words

DAGMAN_MAX_JOBS_SUBMITTED = Setting(
    "DAGMAN_MAX_JOBS_SUBMITTED", count, "0", "Nodes in the queue at once. 0 is no limit."
)
DAGMAN_MAX_JOBS_IDLE = Setting(
    "DAGMAN_MAX_JOBS_IDLE", count, "1000", "With so many jobs idle or held, no node is submitted."
)
DAGMAN_MAX_PRE_SCRIPTS = Setting("DAGMAN_MAX_PRE_SCRIPTS", count, "20", "PRE scripts at once.")
DAGMAN_MAX_POST_SCRIPTS = Setting("DAGMAN_MAX_POST_SCRIPTS", count, "20", "POST scripts at once.")
DAGMAN_MAX_HOLD_SCRIPTS = Setting("DAGMAN_MAX_HOLD_SCRIPTS", count, "20", "HOLD scripts at once.")
DAGMAN_DEFAULT_PRIORITY = Setting(
    "DAGMAN_DEFAULT_PRIORITY", integer, "0", "Added to the priority of every node's jobs."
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
    "DAGMAN_DEFAULT_APPEND_VARS", boolean, "false", "Let VARS overrule the submit file's own lines."
)
DAGMAN_AUTO_RESCUE = Setting(
    "DAGMAN_AUTO_RESCUE", boolean, "true", "Go on from the newest rescue file."
)
DAGMAN_MAX_RESCUE_NUM = Setting(
    "DAGMAN_MAX_RESCUE_NUM", count, "100", "The rescue file of this number is written over."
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
    "Further variables that a DAG takes from the shell, or `true` for all.",
)
