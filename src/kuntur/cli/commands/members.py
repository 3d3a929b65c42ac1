"""kuntur init, invite, join, members and revoke."""

import re
import sys
from typing import cast, get_args

from kuntur import config
from kuntur.cli.arguments.connect import connect
from kuntur.cli.arguments.options import JSON, Arguments, Command, Option, printed_json
from kuntur.config import validation
from kuntur.config.settings.general import FULL_HOSTNAME
from kuntur.errors import KunturError
from kuntur.host import membership, services, system
from kuntur.host.home import Home
from kuntur.launch import enrol
from kuntur.model import api
from kuntur.model.identity import HOST_NAME, Role

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
ROLES = ", ".join(get_args(Role))

INIT = Command(
    "kuntur init [-address HOST[:PORT]] [-personal]",
    "Make a pool that other machines can join, with this host as its manager and submit host.\n"
    "Root makes a pool for all users. Anybody else makes one that runs only their own jobs.",
    [
        Option(
            "address",
            "HOST[:PORT]",
            "Let others reach this host here. The default is its name and port 9618.",
        ),
        Option("personal", "", "As root, make a pool that runs only root's jobs."),
    ],
)
INVITE = Command(
    "kuntur invite [-role ROLE | -user NAME] [-expires TIME]",
    "Print the command with which a machine, or a remote user, joins the pool. Keep it secret.\n"
    "A worker's invite works on many machines until it expires. Any other invite works once.",
    [
        Option(
            "role", "ROLE", "Invite a worker (the default), submit, user, or manager (a standby)."
        ),
        Option("user", "NAME", "Invite a remote user with this name. This implies -role user."),
        Option(
            "expires",
            "TIME",
            "Let the invite expire after TIME, such as 30m or 7d. The default is 1h.",
        ),
    ],
)
JOIN = Command(
    "kuntur join MANAGER CODE [-address HOST[:PORT]] [-personal]",
    "Join a pool, with the line that `kuntur invite` printed. NETWORK_HOSTNAME names this host.",
    [
        Option(
            "address", "HOST[:PORT]", "Let others reach this submit host or standby manager here."
        ),
        Option("personal", "", "As root or an administrator, join as any other user would."),
    ],
)
MEMBERS = Command(
    "kuntur members", "List the pool's hosts and remote users, with versions.", [JSON]
)
REVOKE = Command(
    "kuntur revoke MEMBER | -user NAME [-undo]",
    "Revoke a member's access and its invite at once. Its jobs run again elsewhere.",
    [
        Option(
            "user", "NAME", "Revoke a user's access on every host. Their jobs stay in the queue."
        ),
        Option("undo", "", "With -user, restore that user's access."),
    ],
)


def init(argv: list[str]) -> int:
    arguments, name = _parse(INIT, argv, 0), _own_name()
    is_shared = system.is_root() and not arguments.has("personal")
    home = enrol.init(name, arguments.last("address") or _current_name(name), is_shared=is_shared)
    own = membership.load(home)
    assert own
    whose = "all users' jobs" if is_shared else f"only the jobs of {own.owner}"
    ports = f"{own.address} and {membership.files_address(own.address)}"
    print(f"Made a pool in {home.root}, which runs {whose}. Other machines must reach {ports}.")
    _print_next_steps(home)
    print("Then `kuntur invite` prints the line to run on each of them.")
    return 0


def invite(argv: list[str]) -> int:
    arguments, pool = _parse(INVITE, argv, 0), connect()
    user, own = arguments.last("user"), membership.load(pool.home)
    role = (arguments.last("role") or ("user" if user else "worker")).lower()
    if not own:
        raise KunturError("this host has no pool that others can join", "run `kuntur init` first")
    if role not in get_args(Role) or (user and role != "user"):
        raise KunturError(
            f"-role {role} is not valid here", f"name one of {ROLES}; -user is for user"
        )
    if role == "user" and not (user := own.owner or user):
        raise KunturError("a remote user needs a name", "add -user NAME")
    seconds = seconds_in(arguments.last("expires") or "1h")
    request = api.Invite(role=cast(Role, role), seconds=seconds, user=user or "")
    print(enrol.invite_line(pool.call("invite", request), request["role"], is_shared=not own.owner))
    return 0


def join(argv: list[str]) -> int:
    arguments = _parse(JOIN, argv, 2)
    manager, code = arguments.words
    address, is_personal = arguments.last("address") or "", arguments.has("personal")
    home, own = enrol.join(
        manager, code, _current_name(_own_name()), address, is_personal=is_personal
    )
    if own.name == system.node_name():
        home.keep_host_name()
    print(f"Joined the pool at {manager} as the {own.role} {own.name}.")
    if own.role == "user":
        host = membership.split_address(manager)[0]
        how = "" if home.root == Home.locate().root else f" with -pool {host}"
        print(f"condor_submit, condor_q and the others now reach it{how}.")
        return 0
    if not own.owner and not (home.is_shared or is_personal):
        print(f"You are not {system.ROOT}, so this host serves only you.", file=sys.stderr)
    if own.address:
        print(f"Workers must reach it at {membership.files_address(own.address)}.")
    _print_next_steps(home)
    return 0


def members(argv: list[str]) -> int:
    arguments = _parse(MEMBERS, argv, 0)
    roll, fields = connect().call("members", {}), ("name", "role", "standing", "address", "version")
    found = [[*row, roll.get("versions", {}).get(row[0], "")] for row in roll["members"]]
    if printed_json(arguments, [dict(zip(fields, row, strict=True)) for row in found]):
        return 0
    rows = [list(map(str.upper, fields))]
    for name, role, standing, address, version in found:
        differs = version and standing != "revoked" and version != roll["version"]
        rows.append([name, role, standing, address, f"{version}*" if differs else version])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if any(row[-1].endswith("*") for row in rows):
        print(f"* differs from the manager, which runs {roll['version']}", file=sys.stderr)
    return 0


def revoke(argv: list[str]) -> int:
    arguments = REVOKE.parse(argv)
    user, undo = arguments.last("user"), arguments.has("undo")
    if len(arguments.words) != (0 if user else 1) or (undo and not user):
        raise KunturError("name one member, or one user", f"usage: {REVOKE.usage}")
    operation = "restore_user" if undo else "revoke_user" if user else "revoke_host"
    name = user or arguments.words[0]
    connect().call(operation, api.Named(name=name))
    print(f"{name} is {'let in again' if undo else 'revoked'}.")
    return 0


def _parse(command: Command, argv: list[str], words: int) -> Arguments:
    arguments = command.parse(argv)
    if len(arguments.words) != words:
        cause = f"{len(arguments.words)} words were given besides options, in place of {words}"
        raise KunturError(cause, f"usage: {command.usage}")
    return arguments


def _own_name() -> str:
    settings = config.load()
    validation.check(settings)
    if not re.fullmatch(HOST_NAME, name := settings[FULL_HOSTNAME]):
        fix = "set NETWORK_HOSTNAME to a name of letters, digits, dots and dashes"
        raise KunturError(f"{name!r} cannot be a host's name in a pool", fix)
    return name


def _current_name(name: str) -> str:
    """Return the name by which other machines can reach this host.

    A personal pool may still know the host by a name that it no longer has.
    """
    return system.node_name() if name == system.name_in_pool() else name


def seconds_in(text: str) -> float:
    if found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhd])", text.lower(), re.ASCII):
        return float(found[1]) * UNITS[found[2]]
    raise KunturError(f"{text!r} is not a length of time", "write one such as 30m, 12h or 7d")


def _print_next_steps(home: Home) -> None:
    if not (home.is_shared and services.STARTS_ON_JOINING):
        print("Start this host's daemons with: kuntur up")
    if home.is_shared:
        print(services.advice(home))
