"""HTCondor's settings that have no effect in Kuntur, and why.

A setting that `settings/` declares does have an effect, even if a pattern here matches it.
"""

# Why a setting has no effect, and patterns for the names that this is true of.
REASONS = {
    "groups are served in the order of how much of their quotas they use": (
        "GROUP_SORT_EXPR GROUP_AUTOREGROUP* GROUP_QUOTA_ROUND_ROBIN_RATE"
    ),
    "all users belong to this pool, and their usage is kept in its database": (
        "ACCOUNTANT_* REMOTE_PRIO_FACTOR NICE_USER_ACCOUNTING_GROUP_NAME"
    ),
    "preemption is decided again each time, in slots of any kind": (
        "PREEMPTION_*_STABLE ALLOW_PSLOT_PREEMPTION NEGOTIATOR_CONSIDER_EARLY_PREEMPTION"
    ),
    "slots can differ only in their policies and in STARTD_ATTRS": "SLOT_TYPE_* SLOT[0-9]*",
    "a dynamic slot is its job's request, rounded up": "CONSUMPTION_* MODIFY_REQUEST_EXPR_*",
    "the agent watches the owner itself, for all slots": (
        "KBDD* SLOTS_CONNECTED_TO_* STARTD_HAS_BAD_UTMP STARTD_LATCH_EXPRS"
    ),
    "HIBERNATE_COMMAND and WAKE_* replace it": "HIBERNATION_* ROOSTER_* UNHIBERNATE OFFLINE_*",
    "hosts connect to the manager that their invite names; see `kuntur invite -help`": (
        "CCB_* *SHARED_PORT* BIND_ALL_INTERFACES ENABLE_IPV[46] *LOWPORT *HIGHPORT HAD_* HA_* "
        "PRIVATE_NETWORK_* REPLICATION_* COLLECTOR_* SCHEDD_HOST DEFAULT_DOMAIN_NAME NO_DNS"
    ),
    "hosts and users join by invite over TLS, and POOL_ADMINISTRATORS manage the pool": (
        "SEC_* ALLOW_* DENY_* HOSTALLOW_* AUTH_* KERBEROS_* CERTIFICATE_MAPFILE CONDOR_IDS "
        "QUEUE_SUPER_USER* TRUST_* SOFT_UID_DOMAIN"
    ),
    "Kuntur acts on each change at once, and has no cycle or interval": (
        "NEGOTIATOR_INTERVAL NEGOTIATOR_MIN_INTERVAL NEGOTIATOR_CYCLE_DELAY SCHEDD_INTERVAL "
        "SCHEDD_MIN_INTERVAL JOB_START_DELAY JOB_START_COUNT CLAIM_WORKLIFE "
        "DAGMAN_*_INTERVAL DAGMAN_SUBMIT_DELAY DAGMAN_HOLD_CLAIM_TIME"
    ),
    "the pool keeps its files and logs in KUNTUR_HOME": (
        "LOCAL_DIR LOG SPOOL LOCK RUN MAX_*_LOG *_DEBUG MASTER_LOG "
        "SCHEDD_LOG SHADOW_LOG STARTD_LOG STARTER_LOG NEGOTIATOR_LOG"
    ),
    "this DAGMan setting is not implemented": "DAGMAN_*",
    "history is in the store, and HISTORY_RETENTION_DAYS limits it": "HISTORY MAX_HISTORY_*",
    "Kuntur reruns an evicted job at once": "SYSTEM_ON_VACATE_COOL_DOWN",
    "these hooks are not implemented": "STARTD_CRON_* SCHEDD_CRON_* BENCHMARKS_* RUNBENCHMARKS",
    "this setting is not implemented": (
        "NEGOTIATOR_* EVENT_LOG* MAX_JOBS_* JOB_ROUTER_* GRIDMANAGER_* FLOCK_* DEFRAG_* "
        "DEDICATEDSCHEDULER"
    ),
}

# Values that ask for what Kuntur does anyway.
HARMLESS = {
    "allow_pslot_preemption": "true",
    "group_autoregroup": "false",
    "runbenchmarks": "false",
}
