"""Which pool a command talks to."""

import os

from kuntur import config
from kuntur.cli.options import Arguments, Option
from kuntur.client.pool import Pool
from kuntur.config.settings.general import COLLECTOR_HOST, CONDOR_HOST, FULL_HOSTNAME
from kuntur.errors import KunturError

POOL = Option("pool", "HOST", "The pool to ask, which must be this host's.")
POOL_OPTIONS = (
    Option("name", "NAME", "The access point to ask, which must be this host.", aliases=("n",)),
    POOL,
)
LOOPBACK = ("", "localhost", "127.0.0.1")
ONE_MACHINE = "pools of several machines are not built yet"


def connect(arguments: Arguments | None = None, *options: Option) -> Pool:
    """`options` are those that say where the pool is, if they are not POOL_OPTIONS."""
    settings = config.load()
    refuse_other_pools(settings)
    for option in options or POOL_OPTIONS:
        name = arguments.last(option.name) if arguments else None
        if name and not _is_this_host(name.rpartition("@")[2], settings):
            cause = f"cannot reach {name}: {ONE_MACHINE}"
            raise KunturError(cause, f"leave out -{option.name}, to use this host's pool")
    return Pool()


def refuse_other_pools(settings: config.Config) -> None:
    """A pool that is configured and out of reach must never turn into an empty personal one."""
    if not any(setting.name in settings.table for setting in (COLLECTOR_HOST, CONDOR_HOST)):
        return  # Looking up a default would load every setting.
    host = settings[COLLECTOR_HOST]
    if not _is_this_host(host, settings):
        cause = f"cannot reach the pool on {host}: {ONE_MACHINE}"
        raise KunturError(cause, "unset CONDOR_HOST and COLLECTOR_HOST, to use a personal pool")


def _is_this_host(address: str, settings: config.Config) -> bool:
    host = address.partition(":")[0].lower()
    if host in LOOPBACK:
        return True
    names = (settings[FULL_HOSTNAME].lower(), os.uname().nodename.lower())
    return any(host in (name, name.partition(".")[0]) for name in names)
