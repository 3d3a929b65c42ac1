"""Pools of several machines and users."""

from kuntur.config.setting import (
    Setting,
    between,
    boolean,
    duration,
    seconds,
    words,
)


def interfaces(text: str) -> list[str]:
    """Patterns for the names or addresses of network cards. An empty list means every card."""
    patterns = [word.strip("[]").lower() for word in words(text)]
    return [] if "*" in patterns else patterns


POOL_ADMINISTRATORS = Setting(
    "POOL_ADMINISTRATORS",
    words,
    "$(QUEUE_SUPER_USERS:root)",
    "Users who may administer a shared pool and everybody's jobs, from any submit host.",
)
QUEUE_SUPER_USERS = Setting("QUEUE_SUPER_USERS", words, "", "HTCondor's name for those users.")
NETWORK_INTERFACE = Setting(
    "NETWORK_INTERFACE",
    interfaces,
    "*",
    "Where a manager and an access point listen: an IP address or a card such as eth0, or a list "
    "of these, with * as a wildcard. They take one address that matches. * alone means all.",
)
CERTIFICATE_LIFETIME = Setting(
    "CERTIFICATE_LIFETIME",
    seconds,
    "30 * 86400",
    "Seconds for which a server's certificate holds. It is replaced after a third of that.",
)
USER_TOKEN_LIFETIME = Setting(
    "USER_TOKEN_LIFETIME", duration, "180 * 86400", "Seconds for which a remote user's token holds."
)
FIRST_DEDICATED_UID = Setting(
    "FIRST_DEDICATED_UID",
    between(1, 61183),
    "60600",
    "The first user id under which a shared host runs the jobs of users whom it does not know. "
    "They go up to 61183, and must be no account's.",
)
RUN_OTHERS_JOBS = Setting(
    "RUN_OTHERS_JOBS",
    boolean,
    "false",
    "Whether a machine that joined a shared pool without root takes other users' jobs too. "
    "They all run as the user who joined, with nothing to keep them apart.",
)
SUBMIT_HOST_RUNS_JOBS = Setting(
    "SUBMIT_HOST_RUNS_JOBS",
    boolean,
    "false",
    "Whether a machine that joined as a submit host offers slots too, as a workstation may.",
)
