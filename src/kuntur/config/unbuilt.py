"""HTCondor's settings that Kuntur does not act on. A declared setting overrules these tables."""

# Why a setting has no effect, and patterns for the names that this is true of.
REASONS = {
    "groups are served in the order of how much of their quotas they use": (
        "GROUP_SORT_EXPR GROUP_AUTOREGROUP* GROUP_QUOTA_ROUND_ROBIN_RATE"
    ),
    "all users are of this pool, and their usage is kept in its store": (
        "ACCOUNTANT_* REMOTE_PRIO_FACTOR NICE_USER_ACCOUNTING_GROUP_NAME"
    ),
    "preemption is decided afresh each time, in slots of any kind": (
        "PREEMPTION_*_STABLE ALLOW_PSLOT_PREEMPTION NEGOTIATOR_CONSIDER_EARLY_PREEMPTION"
    ),
    "static slots are not built yet, and the machine is one partitionable slot": (
        "NUM_SLOTS NUM_SLOTS_TYPE_* SLOT_TYPE_* SLOT[0-9]* CONSUMPTION_* MODIFY_REQUEST_EXPR_*"
    ),
    "owners' policies are not built yet, apart from START": (
        "SUSPEND CONTINUE PREEMPT KILL WANT_SUSPEND WANT_HOLD WANT_HOLD_* IS_OWNER KBDD* "
        "CONSOLE_DEVICES SLOTS_CONNECTED_TO_* STARTD_HAS_BAD_UTMP HIBERNAT* ROOSTER_*"
    ),
    "pools of several machines are not built yet": (
        "FLOCK_* CCB_* *SHARED_PORT* NETWORK_INTERFACE BIND_ALL_INTERFACES ENABLE_IPV[46] "
        "*LOWPORT *HIGHPORT PRIVATE_NETWORK_* HAD_* HA_* REPLICATION_* COLLECTOR_* SCHEDD_HOST "
        "DEFAULT_DOMAIN_NAME NO_DNS TRUST_* SOFT_UID_DOMAIN DEFRAG_* DEDICATEDSCHEDULER"
    ),
    "this pool opens no port, and serves only its owner": (
        "SEC_* ALLOW_* DENY_* HOSTALLOW_* AUTH_* KERBEROS_* CERTIFICATE_MAPFILE "
        "QUEUE_SUPER_USER* CONDOR_IDS"
    ),
    "Kuntur acts on each change at once, with no cycle to time": (
        "NEGOTIATOR_INTERVAL NEGOTIATOR_MIN_INTERVAL NEGOTIATOR_CYCLE_DELAY SCHEDD_INTERVAL "
        "SCHEDD_MIN_INTERVAL POLLING_INTERVAL JOB_START_DELAY JOB_START_COUNT CLAIM_WORKLIFE "
        "DAGMAN_*_INTERVAL DAGMAN_SUBMIT_DELAY DAGMAN_HOLD_CLAIM_TIME"
    ),
    "the pool keeps its files and logs in KUNTUR_HOME": (
        "LOCAL_DIR LOG SPOOL LOCK RUN HISTORY MAX_HISTORY_* MAX_*_LOG *_DEBUG MASTER_LOG "
        "SCHEDD_LOG SHADOW_LOG STARTD_LOG STARTER_LOG NEGOTIATOR_LOG"
    ),
    "Kuntur's DAGs lack this setting": "DAGMAN_*",
    "Kuntur reruns an evicted job at once": "SYSTEM_ON_VACATE_COOL_DOWN",
    "cron hooks are not built": "STARTD_CRON_* SCHEDD_CRON_* BENCHMARKS_* RUNBENCHMARKS",
    "Kuntur lacks this setting": "NEGOTIATOR_* EVENT_LOG* MAX_JOBS_* JOB_ROUTER_* GRIDMANAGER_*",
}

# Values that ask for what Kuntur does anyway.
HARMLESS = {
    "suspend": "false",
    "want_suspend": "false",
    "continue": "true",
    "preempt": "false",
    "kill": "false",
    "allow_pslot_preemption": "true",
    "group_autoregroup": "false",
    "runbenchmarks": "false",
    "num_slots": "1",
    "num_slots_type_1": "1",
    "slot_type_1": "100%",
    "slot_type_1_partitionable": "true",
}
