"""Makes this host the first of a new pool, or a member of one that exists."""

import os
import secrets
from typing import get_args

from kuntur.client import remote
from kuntur.errors import KunturError
from kuntur.host import membership, placement, services, system
from kuntur.host.home import SHARED_ROOT, Home, named_root
from kuntur.host.membership import Membership
from kuntur.launch import lifecycle, shared
from kuntur.model import api
from kuntur.model.identity import Role
from kuntur.net import tls

PERSONAL_STATE = (
    *("queue.sqlite", "queue.sqlite-wal", "queue.sqlite-shm", "queue.made"),
    *("spool", "run", "log"),
)
SHARED, PERSONAL = "shared", "personal"


def init(name: str, address: str, *, is_shared: bool) -> Home:
    """Make this host the manager of a new pool. A personal pool keeps its queue."""
    from kuntur.net.authority import Authority

    address = membership.join_address(*membership.split_address(address))
    home = prepare(is_shared=is_shared, keeps_queue=not is_shared)
    authority, owner = Authority.create(), "" if is_shared else system.user_name()
    token = f"{tls.pin(authority.certificate)}.{secrets.token_hex(32)}.{name}"
    own = Membership(name, "manager", authority.certificate, [address], owner, address, first=True)
    save(home, own, {membership.TOKEN: token, membership.AUTHORITY: authority.text})
    return home


def invite_line(invited: api.Invited, role: Role, *, is_shared: bool) -> str:
    """The `kuntur join` command for an invite. Its code names the role and the kind of pool, so
    that a host can prepare before it uses the invite up."""
    import shlex

    code = f"{role}.{SHARED if is_shared else PERSONAL}.{invited['code']}"
    return shlex.join(["kuntur", "join", invited["address"], code])


def join(
    manager: str, code: str, name: str, address: str, *, is_personal: bool = False
) -> tuple[Home, Membership]:
    """Join the pool with an invite's code, and store the membership and the token."""
    role, kind, pin, secret = [*code.split("."), "", "", ""][:4]
    if role not in get_args(Role) or len(pin) != tls.PIN_LETTERS or not secret:
        fix = "copy the whole line that `kuntur invite` prints"
        raise KunturError("this is not an invite's code, or it is cut short", fix)
    system.require(part := "submit host" if role == "submit" else role, f"a {part}")
    may_share = role != "user" and system.is_root() and not is_personal
    is_shared = may_share and (kind == SHARED or services.IS_FOR_EVERY_WORKER)
    home = _home_for_user(manager) if role == "user" else _home_for_host(is_shared=is_shared)
    was = None if role == "user" else _earlier_membership(home, role, pin)
    if was:
        name, address = was.name, address or was.address
    elif role != "user":
        _check(home, is_shared=is_shared)
    is_running = bool(was and lifecycle.running(home))
    authority, joined = remote.join(
        manager, pin, api.Join(secret=secret, name=name, address=address)
    )
    if role != "user" and not was:
        home = prepare(is_shared=is_shared, keeps_queue=False)
    managers = joined["managers"]
    own = Membership(
        joined["name"], joined["role"], authority, managers, joined["owner"], joined["address"]
    )
    home.create()
    save(home, own, {membership.TOKEN: joined["token"], membership.AUTHORITY: joined["authority"]})
    if is_running or (home.is_shared and services.STARTS_ON_JOINING):
        lifecycle.up(home, restart=is_running)
    return home, own


def _earlier_membership(home: Home, role: str, pin: str) -> Membership | None:
    """This host's membership in the same pool and role, if any. A host that was revoked joins again
    in place, and the manager refuses one that was not."""
    own = membership.load(home)
    return own if own and own.role == role and tls.pin(own.authority) == pin else None


def _home_for_user(manager: str) -> Home:
    """Where to keep a remote user's token. It is the default directory, unless that has a pool;
    then -pool finds the token."""
    home, host = Home.locate(), membership.split_address(manager)[0]
    own = membership.load(home)
    if own and own.role == "user" and any(one.startswith(f"{host}:") for one in own.managers):
        return home
    if own or os.path.exists(home.lock("manager")):
        return Home.visited(host)
    # A token needs no local disk, and is safer in the home directory.
    return Home(named_root()) if placement.is_on_local_disk(home.root) else home


def _home_for_host(*, is_shared: bool) -> Home:
    return Home(os.environ.get("KUNTUR_HOME") or SHARED_ROOT) if is_shared else Home.locate()


def _check(home: Home, *, is_shared: bool) -> None:
    """Raise unless this host can become a member with this directory."""
    if own := membership.load(home):
        cause = f"this host is in a pool already, as the {own.role} {own.name}"
        fix = f"set KUNTUR_HOME for a second pool, or run `kuntur down` and move {home.root} away"
        raise KunturError(cause, fix)
    if lifecycle.running(home):
        raise KunturError("a personal pool is running here", "stop it first with `kuntur down`")
    if is_shared:
        shared.check(home)
    try:
        os.makedirs(home.root, mode=0o700, exist_ok=True)
        if not os.access(home.root, os.W_OK):
            raise PermissionError(0, "it is another user's")
    except OSError as error:
        cause = f"cannot keep the pool in {home.root}: {error.strerror}"
        raise KunturError(cause, "set KUNTUR_HOME to a directory of your own") from None


def prepare(*, is_shared: bool, keeps_queue: bool) -> Home:
    """Make the pool's directory. Unless it `keeps_queue`, a personal pool's state is moved
    aside."""
    home = _home_for_host(is_shared=is_shared)
    _check(home, is_shared=is_shared)
    if not keeps_queue and os.path.exists(home.lock("manager")):
        # Job and courier task numbers start again, and must not meet the old ones.
        aside = home.path(f"personal.{secrets.token_hex(2)}")
        os.mkdir(aside, 0o700)
        for name in filter(lambda name: os.path.exists(home.path(name)), PERSONAL_STATE):
            os.rename(home.path(name), os.path.join(aside, name))
    if is_shared:
        shared.lay_out(home)
    home.create()
    return home


def save(home: Home, own: Membership, private: dict[str, str]) -> None:
    """Write the membership and the `private` files, and a shared host's units."""
    written = [name for name, text in private.items() if text]
    for name in written:
        membership.write(home, name, private[name])
    own.save(home)
    if home.is_shared:
        shared.hand_over(home, [*written, membership.FILE])
        shared.write_units(home, own)
