"""The queue: leases, bad machines, jobs that run on the submit host, and concurrency limits."""

from kuntur.config.setting import Setting, count, duration, expression, number, string

SCHEDD_NAME = Setting("SCHEDD_NAME", string, "$(FULL_HOSTNAME)", "The queue's name.")
JOB_DEFAULT_LEASE_DURATION = Setting(
    "JOB_DEFAULT_LEASE_DURATION",
    duration,
    "2400",
    "Seconds for which jobs keep running while their machine cannot reach the manager.",
)
PERIODIC_EXPR_INTERVAL = Setting(
    "PERIODIC_EXPR_INTERVAL",
    number,
    "60",
    "Seconds between two evaluations of a policy that depends on the time. It is also the "
    "least time for which a job stays held before a policy releases it.",
)
BAD_MACHINE_REST = Setting(
    "BAD_MACHINE_REST",
    duration,
    "600",
    "Seconds for which a machine first gets no jobs if it fails jobs that succeed "
    "elsewhere (a black hole). 0 turns this off.",
)
BAD_MACHINE_FAILURE_TIME = Setting(
    "BAD_MACHINE_FAILURE_TIME",
    duration,
    "60",
    "A job that fails after more seconds than this does not count against its machine.",
)
START_LOCAL_UNIVERSE = Setting(
    "START_LOCAL_UNIVERSE",
    expression,
    "TotalLocalJobsRunning < 200",
    "A submit host starts another local universe job only while this is true.",
)
START_SCHEDULER_UNIVERSE = Setting(
    "START_SCHEDULER_UNIVERSE",
    expression,
    "TotalSchedulerJobsRunning < 500",
    "A submit host starts another scheduler universe job, such as a DAG, only while this is true.",
)
MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = Setting(
    "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER",
    count,
    "200",
    "The most scheduler universe jobs that one user may run at once on a submit host.",
)
START_GRID_UNIVERSE = Setting(
    "START_GRID_UNIVERSE",
    expression,
    "TotalGridJobsRunning < 1000",
    "A submit host sends another grid universe job to its resource only while this is true.",
)
CONCURRENCY_LIMIT = Setting(
    "<name>_LIMIT",
    number,
    "",
    "The size of the concurrency limit `<name>`: how much of it all running jobs may use together.",
)
CONCURRENCY_LIMIT_DEFAULT = Setting(
    "CONCURRENCY_LIMIT_DEFAULT",
    number,
    "2308032",
    "The size of a concurrency limit that has no setting.",
)
CONCURRENCY_LIMIT_SET = Setting(
    "CONCURRENCY_LIMIT_DEFAULT_<name>",
    number,
    "",
    "The size of each concurrency limit `<name>.ANYTHING` that has no setting.",
)
