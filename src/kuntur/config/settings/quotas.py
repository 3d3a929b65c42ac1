"""Limits that keep one user from filling the queue, the network or the spool's disk."""

from kuntur.config.setting import Setting, count, integer, optional

# A queued job takes about 360 bytes of the manager's memory, and a cluster or a run about 10 kB.
MAX_JOBS_PER_OWNER = Setting(
    "MAX_JOBS_PER_OWNER",
    count,
    "$(DETECTED_MEMORY) * 550",
    "The most jobs that one user may have in the queue.",
)
MAX_JOBS_SUBMITTED = Setting(
    "MAX_JOBS_SUBMITTED",
    count,
    "$(DETECTED_MEMORY) * 1000",
    "The most jobs that all users together may have in the queue.",
)
MAX_CLUSTERS_PER_OWNER = Setting(
    "MAX_CLUSTERS_PER_OWNER",
    count,
    "$(DETECTED_MEMORY) * 15",
    "The most clusters that one user may have in the queue.",
)
MAX_CLUSTERS_SUBMITTED = Setting(
    "MAX_CLUSTERS_SUBMITTED",
    count,
    "$(DETECTED_MEMORY) * 30",
    "The most clusters that all users together may have in the queue.",
)
MAX_QUEUE_MB_PER_OWNER = Setting(
    "MAX_QUEUE_MB_PER_OWNER",
    count,
    "$(DETECTED_MEMORY) / 5",
    "The most MiB of jobs' attributes that one user may have in the queue.",
)
MAX_QUEUE_MB_SUBMITTED = Setting(
    "MAX_QUEUE_MB_SUBMITTED",
    count,
    "$(DETECTED_MEMORY) / 3",
    "The most MiB of jobs' attributes that all users together may have in the queue.",
)
MAX_JOBS_RUNNING = Setting(
    "MAX_JOBS_RUNNING",
    count,
    "$(DETECTED_MEMORY) * 15",
    "The most jobs that may run in slots at once. 0 lets none start.",
)
MAX_TRANSFER_INPUT_MB = Setting(
    "MAX_TRANSFER_INPUT_MB",
    integer,
    "1024 * 1024",
    "A job whose inputs are larger than this many MiB is held. -1 means no limit.",
)
MAX_TRANSFER_OUTPUT_MB = Setting(
    "MAX_TRANSFER_OUTPUT_MB",
    integer,
    "1024 * 1024",
    "A job whose outputs are larger than this many MiB is held, and the largest do not come back. "
    "-1 means no limit.",
)
MAX_SPOOL_MB_PER_OWNER = Setting(
    "MAX_SPOOL_MB_PER_OWNER",
    optional(integer),
    "",
    "The MiB that one user may keep in a submit host's spool. -1 means no limit. If it is empty, "
    "the limit is a quarter of the spool's disk on a shared host, and there is none on any other.",
)
