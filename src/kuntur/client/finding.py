"""Finds the pool that a client talks to."""

import re

from kuntur import config
from kuntur.client.pool import Pool
from kuntur.config.settings.general import COLLECTOR_HOST, CONDOR_HOST, FULL_HOSTNAME
from kuntur.errors import KunturError
from kuntur.host import membership, system
from kuntur.host.home import Home

LOOPBACK = ("localhost", "127.0.0.1")


def find(manager: str | None = None) -> Pool:
    """Return the pool whose manager is on that host: by default the configured or the local one."""
    settings = config.load()
    home = _home_of(manager or _configured_manager(settings), settings)
    own = membership.load(home)
    if own and own.role == "user":
        from kuntur.client.remote import RemotePool

        return RemotePool(home, own)
    return Pool(home)


def select_submit_host(pool: Pool, host: str, option: str) -> None:
    """Limit the pool's requests to one submit host, which the user named with `option`."""
    if membership.load(pool.home):
        pool.where = {"host": host}
        pool.where = {"host": pool.site()["name"]}
    elif not _is_this_host(host.rpartition("@")[2], config.load()):
        cause = f"cannot reach {host}: this host's personal pool has no other submit host"
        raise KunturError(cause, f"leave out {option}, or join that pool with `kuntur join`")


def refuse_other_pools(settings: config.Config) -> None:
    """Raise if the configuration names a pool that this host has not joined.

    Otherwise an empty personal pool would start in its place.
    """
    if not membership.load(Home.locate()):
        _home_of(_configured_manager(settings), settings)


def _configured_manager(settings: config.Config) -> str:
    if not any(setting.name in settings.table for setting in (COLLECTOR_HOST, CONDOR_HOST)):
        return ""  # Looking up a default would load every setting.
    return settings[COLLECTOR_HOST]


def _home_of(manager: str, settings: config.Config) -> Home:
    """Return the directory that holds the membership of the pool with this manager."""
    home = Home.locate()
    if not manager:
        return home
    # Of a list, the first counts. HTCondor's `?sock=` names a daemon behind its shared port.
    manager = re.split(r"[,\s?>]", manager.strip().lstrip("<"))[0]
    host = membership.split_address(manager)[0]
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
    """Ask the pool for its managers' host names, which may differ from the addresses in use."""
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
    names = (settings[FULL_HOSTNAME].lower(), system.node_name().lower())
    return any(host in (name, name.partition(".")[0]) for name in names)
