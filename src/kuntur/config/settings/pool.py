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
QUEUE_SUPER_USERS = Setting(
    "QUEUE_SUPER_USERS", words, "", "HTCondor's name for POOL_ADMINISTRATORS."
)
NETWORK_INTERFACE = Setting(
    "NETWORK_INTERFACE",
    interfaces,
    "*",
    "Where a manager and an access point listen: an IP address, an interface such as "
    "eth0, or a list of these, with * as a wildcard. They use one address that matches. * "
    "alone means all addresses.",
)
CERTIFICATE_LIFETIME = Setting(
    "CERTIFICATE_LIFETIME",
    seconds,
    "30 * 86400",
    "Seconds for which a server's certificate is valid. It is replaced after a third of that time.",
)
USER_TOKEN_LIFETIME = Setting(
    "USER_TOKEN_LIFETIME",
    duration,
    "180 * 86400",
    "Seconds for which a remote user's token is valid.",
)
SHUTDOWN_GRACEFUL_TIMEOUT = Setting(
    "SHUTDOWN_GRACEFUL_TIMEOUT",
    duration,
    "60",
    "Seconds that running jobs have to save their work when a shared host shuts down under "
    "systemd. A job with a shorter vacate time gets that.",
)
FIRST_DEDICATED_UID = Setting(
    "FIRST_DEDICATED_UID",
    between(1, 61182),
    "60600",
    "The first user id under which a shared host runs the jobs of users who have no "
    "account there. The ids go up to 61183, and no other account may have one of them.",
)
RUN_OTHERS_JOBS = Setting(
    "RUN_OTHERS_JOBS",
    boolean,
    "false",
    "Whether a machine that joined a shared pool without root also runs other users' "
    "jobs. They all run as the user who joined, and are not isolated from each other.",
)
SUBMIT_HOST_RUNS_JOBS = Setting(
    "SUBMIT_HOST_RUNS_JOBS",
    boolean,
    "false",
    "Whether a machine that joined as a submit host also runs jobs, as a workstation may.",
)
