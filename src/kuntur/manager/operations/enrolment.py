"""The operations by which hosts and remote users join the pool, and leave it."""

import re
import secrets
import time

import msgspec

from kuntur import __version__
from kuntur.config.settings.pool import USER_TOKEN_LIFETIME
from kuntur.errors import KunturError, did_you_mean
from kuntur.host.membership import join_address, split_address
from kuntur.manager.engine.engine import Engine
from kuntur.manager.engine.members import (
    BARRED,
    INVITE,
    MEMBER,
    REJOIN,
    Invite,
    Member,
    RefusedError,
    digest,
)
from kuntur.model import api
from kuntur.model.identity import HOST_NAME, Caller
from kuntur.net import tls
from kuntur.scheduler.machines.machine import Closed

USER_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}")
REMEMBERED_SECONDS = 30 * 86400  # An expired invite is known as such for this long.


async def invite(engine: Engine, caller: Caller, request: api.Invite) -> api.Invited:
    """Create an invite, and delete old invites and expired workers."""
    members, kv_table, now = engine.members, engine.state.kv_table, time.time()
    pin, user = tls.pin(members.authority.certificate), request.get("user", "")
    assert members.own
    if request["role"] == "user" and not USER_NAME.fullmatch(user):
        raise KunturError(f"{user!r} is no user's name", "name an account on the submit hosts")
    for key, body in list(kv_table[INVITE].items()):
        if body["expires"] < now - REMEMBERED_SECONDS:
            kv_table.delete(INVITE, key)
    for member in members.all():
        if member.role == "worker" and 0 < member.expires < now:
            kv_table.delete(MEMBER, member.name)
    secret = secrets.token_hex(16)
    made = Invite(request["role"], now + request["seconds"], user, request.get("member_seconds", 0))
    kv_table.put(INVITE, digest(secret), made)
    return {"address": members.own.address, "code": f"{pin}.{secret}"}


async def join(engine: Engine, request: api.Join, seen_at: str) -> api.Joined:
    """Exchange an invite for a member's token. `seen_at` is the request's source address.

    This is the only operation that needs no token.
    """
    members, key, now = engine.members, digest(request["secret"]), time.time()
    terms = _valid_invite(engine, key)
    if not re.fullmatch(HOST_NAME, request["name"]):
        fix = "set NETWORK_HOSTNAME to a name of letters, digits, dots and dashes"
        raise KunturError(f"{request['name'][:80]!r} cannot be a host's name", fix)
    name = f"{terms.user}@{request['name']}" if terms.role == "user" else request["name"]
    known = members.find(name)
    if known and terms.role != "user" and (known.first or not known.revoked):
        fix = f"for a new host, set NETWORK_HOSTNAME; to replace it, `kuntur revoke {name}` first"
        raise RefusedError(f"the pool already has a host named {name}", fix)
    token = f"{tls.pin(members.authority.certificate)}.{secrets.token_hex(32)}.{name}"
    member = Member(name, terms.role, digest(token), now, user=terms.user, invite=key)
    if terms.role in ("manager", "submit"):
        named = request["address"]
        named = join_address(seen_at, 0)[:-2] + named if named[:1] in ("", ":") else named
        member.address = join_address(*split_address(named))
    seconds = engine.config[USER_TOKEN_LIFETIME] if terms.role == "user" else terms.member_seconds
    member.expires = now + seconds if seconds else 0
    members.put(member)
    members.note_submit_hosts()
    if terms.role != "worker":
        engine.state.kv_table.delete(INVITE, key)
    engine.audit.record(Caller(terms.user, member.peer), "join", True, role=terms.role, at=seen_at)
    await engine.committed()
    if terms.role == "manager":
        members.welcome_all()
    assert members.own
    return {
        "name": name,
        "role": terms.role,
        "token": token,
        "managers": members.managers(),
        "owner": members.own.owner,
        "address": member.address,
        "authority": members.authority.text if terms.role == "manager" else "",
    }


def _valid_invite(engine: Engine, key: str) -> Invite:
    if not (terms := engine.state.kv_table.find(INVITE, key, Invite)):
        raise RefusedError("the invite is mistyped, used up or withdrawn", REJOIN)
    if terms.expires < time.time():
        raise RefusedError(f"the invite expired on {time.ctime(terms.expires)}", REJOIN)
    return terms


async def revoke_host(engine: Engine, caller: Caller, request: api.Named) -> api.Nothing:
    """Revoke a member's token, and also its invite, so that it cannot join again."""
    members, name, state = engine.members, request["name"], engine.state
    if not (member := members.find(name)):
        guess = did_you_mean(name, [one.name for one in members.all()])
        fix = f"did you mean {guess}?" if guess else "`kuntur members` lists them"
        raise KunturError(f"the pool has no member {name}", fix)
    if name == members.local.name:
        raise KunturError(f"{name} runs the pool's manager, and cannot be revoked")
    members.put(msgspec.structs.replace(member, revoked=True))
    state.kv_table.delete(INVITE, member.invite)
    engine.expel(member.peer, f"The machine {name} was revoked by {caller}.")
    return {}


async def leave(engine: Engine, caller: Caller, request: api.Nothing) -> api.Nothing:
    """Take the caller's own host out of the pool, for `kuntur uninstall`. Its invite remains."""
    members, name = engine.members, caller.peer.name
    if name == members.local.name or not (member := members.find(name)):
        raise KunturError(f"{name} runs the pool's manager, and cannot leave it")
    engine.audit.record(caller, "leave", True)
    if member.role == "worker":
        engine.state.kv_table.delete(MEMBER, name)
    else:  # Its record says why its jobs are held.
        members.put(msgspec.structs.replace(member, revoked=True))
    engine.expel(member.peer, f"Kuntur was uninstalled from {name}.")
    return {}


async def revoke_user(engine: Engine, caller: Caller, request: api.Named) -> api.Nothing:
    """Bar a user from the pool, and revoke their tokens and invites."""
    name, kv_table = request["name"], engine.state.kv_table
    if name == caller.name:
        raise KunturError("you cannot revoke yourself", "name the token from `kuntur members`")
    kv_table.put(BARRED, name, time.time())
    for member in engine.members.all():
        if member.user == name:
            engine.members.put(msgspec.structs.replace(member, revoked=True))
    for key in [key for key, body in kv_table[INVITE].items() if body["user"] == name]:
        kv_table.delete(INVITE, key)
    return {}


async def restore_user(engine: Engine, caller: Caller, request: api.Named) -> api.Nothing:
    if request["name"] not in engine.state.kv_table[BARRED]:
        raise KunturError(f"the user {request['name']} is not revoked")
    engine.state.kv_table.delete(BARRED, request["name"])
    return {}


async def list_members(engine: Engine, caller: Caller, request: api.Nothing) -> api.Roll:
    """List the members and their status, for `kuntur members`."""

    def standing(member: Member) -> str:
        if member.revoked or 0 < member.expires < time.time():
            return "revoked" if member.revoked else "expired"
        if member.role == "user":
            return "enrolled"
        return "connected" if member.name in engine.agents else "away"

    rows = [[m.name, m.role, standing(m), m.address] for m in engine.members.all()]
    rows += [[name, "user", "revoked", ""] for name in engine.state.kv_table[BARRED]]
    machines = (one for one in engine.state.machines.values() if one.connected)
    return {
        "members": sorted(rows),
        "time": time.time(),
        "versions": {one.name: one.version for one in engine.members.all() if one.version},
        "version": __version__,
        "connected": sum(Closed.SUBMIT not in one.closed_reasons for one in machines),
    }
