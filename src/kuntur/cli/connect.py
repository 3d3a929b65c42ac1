"""Which pool a command talks to."""

import os

from kuntur import config
from kuntur.cli.options import Arguments, Option
from kuntur.client.pool import Pool
from kuntur.config.settings.general import COLLECTOR_HOST, CONDOR_HOST, FULL_HOSTNAME
from kuntur.errors import KunturError
from kuntur.host import membership
from kuntur.host.home import Home

POOL = Option("pool", "HOST", "The pool whose manager is on HOST, which you must have joined.")
POOL_OPTIONS = (Option("name", "HOST", "Keep to this submit host.", aliases=("n",)), POOL)
LOOPBACK = ("localhost", "127.0.0.1")


def connect(arguments: Arguments | None = None, *options: Option) -> Pool:
    """`options` are those that say where the pool is, if they are not POOL_OPTIONS."""
    settings = config.load()
    given = {o.name: arguments.last(o.name) for o in options or POOL_OPTIONS} if arguments else {}
    home = _home_of(given.pop("pool", None) or _configured_manager(settings), settings)
    own = membership.load(home)
    if own and own.role == "user":
        from kuntur.client.remote import RemotePool

        pool: Pool = RemotePool(home, own)
    else:
        pool = Pool(home)
    for option, name in given.items():
        if name and own:
            pool.where = {"host": name}
            pool.where = {"host": pool.site()["name"]}
        elif name and not _is_this_host(name.rpartition("@")[2], settings):
            cause = f"cannot reach {name}: this host's personal pool has no other submit host"
            raise KunturError(cause, f"leave out -{option}, or join that pool with `kuntur join`")
    return pool


def is_remote_user(arguments: Arguments) -> bool:
    manager = arguments.last("pool")
    own = membership.load(_home_of(manager, config.load()) if manager else Home.locate())
    return bool(own and own.role == "user")


def refuse_other_pools(settings: config.Config) -> None:
    """A pool that is configured and out of reach must never turn into an empty personal one."""
    if not membership.load(Home.locate()):
        _home_of(_configured_manager(settings), settings)


def _configured_manager(settings: config.Config) -> str:
    if not any(setting.name in settings.table for setting in (COLLECTOR_HOST, CONDOR_HOST)):
        return ""  # Looking up a default would load every setting.
    return settings[COLLECTOR_HOST]


def _home_of(manager: str, settings: config.Config) -> Home:
    home = Home.locate()
    if not manager:
        return home
    host = membership.split_address(manager.split(",")[0].strip())[0]
    for place in (home, Home.visited(host)):
        own = membership.load(place)
        hosts = [membership.split_address(address)[0] for address in own.managers] if own else []
        if any(host in (name, name.partition(".")[0]) for name in hosts):
            return place
    if _is_this_host(manager, settings):
        return home
    if (own := membership.load(home)) and host in _managers_names(home, own):
        return home
    fix = "run the line that `kuntur invite` prints there, or drop -pool and CONDOR_HOST"
    raise KunturError(f"cannot reach the pool on {manager}: you have not joined it", fix)


def _managers_names(home: Home, own: membership.Membership) -> set[str]:
    """A manager may be dialled by one name, or by number, and be known by another."""
    from kuntur.client.remote import RemotePool

    pool = RemotePool(home, own) if own.role == "user" else Pool(home)
    names = [
        name.lower() for name, role, *_ in pool.call("members", {})["members"] if role == "manager"
    ]
    return {*names, *(name.partition(".")[0] for name in names)}


def _is_this_host(address: str, settings: config.Config) -> bool:
    host = address.partition(":")[0].lower()
    if host in LOOPBACK:
        return True
    names = (settings[FULL_HOSTNAME].lower(), os.uname().nodename.lower())
    return any(host in (name, name.partition(".")[0]) for name in names)
