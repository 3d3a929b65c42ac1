"""The pool's members (hosts and remote users): their tokens, roles, certificates and tickets."""

import hashlib
import hmac
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from kuntur.config import Config
from kuntur.config.settings.authorization import ALLOW_ADMINISTRATOR, DENY_ADMINISTRATOR
from kuntur.config.settings.pool import CERTIFICATE_LIFETIME, POOL_ADMINISTRATORS
from kuntur.errors import KunturError
from kuntur.host import membership
from kuntur.host.home import Home
from kuntur.model import access_lists
from kuntur.model.access_protocol import Welcome
from kuntur.model.identity import Caller, Peer, Role
from kuntur.model.runs import Route
from kuntur.net import tls
from kuntur.net.link import Link
from kuntur.scheduler.requests.hosts import note_submit_hosts
from kuntur.scheduler.state.state import State

if TYPE_CHECKING:
    from kuntur.net.authority import Authority

MEMBER, INVITE, BARRED = "member", "invite", "barred"  # Kinds in the key-value table.
SUBMITTING = ("manager", "submit")
REJOIN = "ask an administrator for a line from `kuntur invite`, and run it"


class RefusedError(KunturError):
    """The caller is not authenticated, or not authorized."""


class NotYetError(KunturError):
    """The same request may succeed in a moment."""


class Member(Struct):
    """A host or remote user that has joined. A stored format, with only its token's digest."""

    name: str
    role: Role
    digest: str
    joined: float
    address: str = ""
    first: bool = False
    user: str = ""  # Whom a remote user's token stands for.
    invite: str = ""  # Its digest.
    expires: float = 0
    revoked: bool = False
    version: str = ""  # Of its agent, when that last connected.

    @property
    def peer(self) -> Peer:
        return Peer(self.name, self.role, "" if self.first else self.name)


class Invite(Struct):
    """An invitation to join the pool. A stored format.

    A worker's invite may be used again until it expires. Any other may be used once.
    """

    role: Role
    expires: float
    user: str = ""
    member_seconds: float = 0  # How long the membership lasts. 0 means no limit.


def _departure(point: str, host: Member | None) -> tuple[str, str] | None:
    """Return a former submit host's name and why it left, or None if it still is one."""
    if not host:
        return (point, "is no longer a member of the pool") if point else None
    if host.revoked:
        return host.name, "was revoked"
    if host.role not in SUBMITTING:
        return host.name, f"has joined the pool again as a {host.role}, which serves no files"
    return None


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class Members:
    """The registry of members, which authenticates callers.

    A personal pool has no members: whoever reaches its manager is its owner.
    """

    def __init__(
        self,
        state: Callable[[], State],
        config: Callable[[], Config],
        access_points: Mapping[str, Link[Any]],
        home: Home | None,
    ) -> None:
        """`state` and `config` are called at each use, since a reload replaces what they return."""
        self._state, self._config, self._access_points = state, config, access_points
        self.own = membership.load(home) if home else None
        self.local = self.own.peer if self.own else Peer(state().settings.host)
        self._authority: Authority | None = None
        self._routes: dict[str, tuple[str, str]] = {}
        self.seen_at: dict[str, str] = {}  # The address of each member's last connection.
        self._self: Member | None = None
        if home and self.own:
            self._self = self._read_self(home, self.own)

    @property
    def is_shared(self) -> bool:
        """Whether the pool has several users."""
        return bool(self.own and not self.own.owner)

    def on_load(self) -> None:
        """Apply the stored members to a scheduler that has just been loaded."""
        self._routes.clear()
        if self._self:
            self.put(self._self)
        self.note_submit_hosts()

    def _read_self(self, home: Home, own: membership.Membership) -> Member:
        from kuntur.net.authority import Authority

        self._authority = Authority(membership.read(home, membership.AUTHORITY))
        token = digest(membership.read(home, membership.TOKEN))
        known = self.find(own.name)
        joined = known.joined if known else time.time()
        return Member(own.name, own.role, token, joined, own.address, own.first)

    @property
    def authority(self) -> "Authority":
        if not self._authority:
            fix = "run `kuntur down` and `kuntur init` to make it one of several machines"
            raise KunturError("this is a personal pool, which opens no port", fix)
        return self._authority

    def note_submit_hosts(self) -> None:
        """Tell the scheduler which submit hosts with queued jobs have left, and how."""
        state = self._state()
        points = {cluster.record.point for cluster in state.clusters.values()} if self.own else ()
        hosts = {member.peer.point: member for member in self.all()} if points else {}
        gone = {point: how for point in points if (how := _departure(point, hosts.get(point)))}
        note_submit_hosts(state, gone)

    def serves_files(self, point: str) -> bool:
        """Whether an access point may be sent tasks for couriers.

        A worker may not, even if it has the name of an earlier submit host.
        """
        body = self._state().kv_table[MEMBER].get(point) if point else None
        return not body or body["role"] in SUBMITTING

    def find(self, name: str) -> Member | None:
        return self._state().kv_table.find(MEMBER, name, Member)

    def all(self) -> list[Member]:
        return list(self._state().kv_table.of(MEMBER, Member).values())

    def put(self, member: Member) -> None:
        self._state().kv_table.put(MEMBER, member.name, member)
        self._routes.clear()

    def note_version(self, name: str, version: str) -> None:
        if (member := self.find(name)) and member.version != version:
            self._state().kv_table.put(MEMBER, name, structs.replace(member, version=version))

    def managers(self) -> list[str]:
        bodies = self._state().kv_table[MEMBER].values()
        return [one["address"] for one in bodies if one["role"] == "manager" and not one["revoked"]]

    def authenticate(self, token: str) -> Member:
        """Return the member that a token belongs to, or raise RefusedError.

        A token is the pool's pin, a secret and the member's name, with dots between.
        """
        if not token:
            raise RefusedError("the request has no token", REJOIN)
        pool, _, name = [*token.split(".", 2), "", ""][:3]
        if len(pool) == tls.PIN_LETTERS and pool != tls.pin(self.authority.certificate):
            raise RefusedError("the token is from another pool", REJOIN)
        member = self.find(name)
        if not member or not hmac.compare_digest(member.digest, digest(token)):
            raise RefusedError("the token is not one that this pool gave out", REJOIN)
        if member.revoked:
            raise RefusedError(f"{name} has been revoked", REJOIN)
        if 0 < member.expires < time.time():
            raise RefusedError(
                f"the token of {name} expired on {time.ctime(member.expires)}", REJOIN
            )
        return member

    def caller(self, name: str, peer: Peer, keeps_host: bool = False) -> Caller:
        """Return the identity and rights of the user `name`, whom the host `peer` reports."""
        if not self.own:
            return Caller(name, peer)
        if self.own.owner:  # Whatever their account is called on that host.
            return Caller(self.own.owner, peer, peer.role != "worker", keeps_host)
        if peer.role == "worker":
            return Caller(f"{name}@{peer.name}", peer, False, keeps_host)
        if name in self._state().kv_table[BARRED]:
            fix = f"an administrator can undo that with `kuntur revoke -user {name} -undo`"
            raise RefusedError(f"the user {name} has been revoked", fix)
        user = Caller(name, peer, False, keeps_host)
        return user._replace(is_admin=self._is_administrator(user))

    def _is_administrator(self, caller: Caller) -> bool:
        config, origin = self._config(), self.origin(caller)
        is_exempt = origin.is_local and caller.keeps_host  # Somebody must be able to reconfigure.
        if not is_exempt and access_lists.denies(config[DENY_ADMINISTRATOR], origin):
            return False
        listed = config[POOL_ADMINISTRATORS]
        entries = [*config[ALLOW_ADMINISTRATOR], *(word for word in listed if "@" in word)]
        return caller.name in listed or access_lists.names(entries, origin)

    def origin(self, caller: Caller) -> access_lists.Origin:
        """Describe a caller as the ALLOW and DENY lists see them."""
        peer, is_local = caller.peer, not self.own or caller.peer.name == self.local.name
        addresses = [self.seen_at.get(peer.name, "")]
        if is_local:
            own = membership.split_address(self.own.address)[0] if self.own else ""
            addresses += (
                own,
                "localhost",
                "127.0.0.1",
                "::1",
                self._config().text("IP_ADDRESS") or "",
            )
        host, is_remote = peer.name.rpartition("@")[2].lower(), peer.role == "user"
        return access_lists.Origin(
            caller.name.removesuffix(f"@{peer.name}") if peer.role == "worker" else caller.name,
            self._state().settings.uid_domain.lower(),
            "" if is_remote else host,
            tuple(filter(None, addresses)),
            is_local,
            claimed_host=host,
        )

    def submit_host(self, name: str | None, caller: Caller) -> Peer:
        """Return the named submit host. The default is the caller's, or else the first host."""
        if not self.own or (not name and caller.peer.role in SUBMITTING):
            return caller.peer
        hosts = [one for one in self.all() if one.role in SUBMITTING and not one.revoked]
        for host in sorted(hosts, key=lambda host: not host.first):
            if not name or name.lower() in self._names(host):
                return host.peer
        fix = f"name one of {', '.join(host.name for host in hosts)}"
        raise KunturError(f"the pool has no submit host {name}", fix)

    def if_other(self, host: Peer) -> str:
        """Return the host's name, or "" if it is this manager's host, which may be a standby."""
        return "" if host == self.local else host.name

    def _names(self, host: Member) -> set[str]:
        queue = self._state().settings.name if host.peer == self.local else host.name
        return {name.lower() for name in (queue, host.name, host.name.partition(".")[0])}

    def files_route(self, point: str, ticket: str) -> Route:
        """Return the address at which a submit host serves job files, with the ticket."""
        if not self._routes:
            self._routes = {
                one.peer.point: (membership.files_address(one.address), tls.files_name(one.name))
                for one in self.all()
                if one.role in SUBMITTING
            }
        return Route(*self._routes[point], ticket)

    def welcome(self, peer: Peer, managers: list[str] | None = None) -> None:
        """Send an access point the managers' addresses and, on a submit host, a certificate."""
        if self.own and (link := self._access_points.get(peer.point)):
            seconds, name = self._config()[CERTIFICATE_LIFETIME], tls.files_name(peer.name)
            certificate = self.authority.issue(name, seconds) if peer.role in SUBMITTING else ""
            link.send(Welcome(managers or self.managers(), certificate))

    def welcome_all(self) -> None:
        managers = self.managers()
        for member in self.all():
            if member.role != "user" and not member.revoked:
                self.welcome(member.peer, managers)

    def ticket(self, claim: str) -> str:
        """Sign `claim`, which names a run or a user, to make a ticket for file transfer."""
        return f"{claim}-{self.authority.seal(claim)}"
