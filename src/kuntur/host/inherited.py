"""The names and environment variables with which daemons are started."""

import os

CONFIG_VARIABLES = ("KUNTUR_CONFIG", "CONDOR_CONFIG")
USERS_MODULES = {"courier": "kuntur.access.courier", "runner": "kuntur.agent.runner"}
PUBLIC_VARIABLES = ("PATH", "PYTHONPATH", "LANG", "LC_ALL", "TZ", *CONFIG_VARIABLES)
BAD_SETTING = 78  # The exit status of a daemon that a setting has stopped: EX_CONFIG.
RUNNER_NUMBER = "KUNTUR_RUNNER_NUMBER"  # The variable that tells a runner which it is.


def numbered(name: str, number: int) -> str:
    """A name with a runner's number, as in `runner-2`. The usual runner has 0, which is left
    out."""
    return f"{name}-{number}" if number else name


def role_of(name: str) -> str:
    """The role in a daemon's name: `runner`, for `runner-2.alice`."""
    return name.partition(".")[0].partition("-")[0]


def own_environment() -> dict[str, str]:
    """This process's variables, with absolute paths, since a daemon works in another directory."""
    files = {name: os.environ.get(name, "") for name in CONFIG_VARIABLES}
    absolute = {name: os.path.abspath(path) for name, path in files.items() if os.path.exists(path)}
    return {**os.environ, **absolute}


def public_environment() -> dict[str, str]:
    """Those of this process's variables that every user of a shared host may see."""
    return {
        name: value
        for name, value in own_environment().items()
        if name in PUBLIC_VARIABLES or name.lower().startswith("_condor_")
    }
