"""The queue: leases, limits, and the site's policies for jobs."""

from kuntur.config.setting import Setting, duration, expression, number, string

SCHEDD_NAME = Setting("SCHEDD_NAME", string, "$(FULL_HOSTNAME)", "The queue's name.")
JOB_DEFAULT_LEASE_DURATION = Setting(
    "JOB_DEFAULT_LEASE_DURATION",
    duration,
    "2400",
    "Seconds for which jobs run on while their machine cannot reach the manager.",
)
PERIODIC_EXPR_INTERVAL = Setting(
    "PERIODIC_EXPR_INTERVAL",
    number,
    "60",
    "Seconds between two looks at a policy that reads the clock, and the least time for which a "
    "job stays held before a policy releases it.",
)
BAD_MACHINE_REST = Setting(
    "BAD_MACHINE_REST",
    duration,
    "600",
    "Seconds of the first rest of a machine that fails jobs which do well elsewhere; 0 for none.",
)
BAD_MACHINE_FAILURE_TIME = Setting(
    "BAD_MACHINE_FAILURE_TIME",
    duration,
    "60",
    "A failure after more seconds never blames a machine.",
)
START_LOCAL_UNIVERSE = Setting(
    "START_LOCAL_UNIVERSE",
    expression,
    "TotalLocalJobsRunning < 200",
    "When a submit host starts another local universe job.",
)
START_SCHEDULER_UNIVERSE = Setting(
    "START_SCHEDULER_UNIVERSE",
    expression,
    "TotalSchedulerJobsRunning < 500",
    "When it starts another scheduler universe job, such as a DAG.",
)
START_GRID_UNIVERSE = Setting(
    "START_GRID_UNIVERSE",
    expression,
    "TotalGridJobsRunning < 1000",
    "When it hands another grid universe job to its resource.",
)
CONCURRENCY_LIMIT = Setting(
    "<name>_LIMIT", number, "", "How much of a concurrency limit running jobs may use in all."
)
CONCURRENCY_LIMIT_DEFAULT = Setting(
    "CONCURRENCY_LIMIT_DEFAULT", number, "2308032", "The size of a limit that is not set."
)
CONCURRENCY_LIMIT_SET = Setting(
    "CONCURRENCY_LIMIT_DEFAULT_<name>", number, "", "The same for each limit `<name>.ANYTHING`."
)
