"""Checks of the pool, as this host sees it."""

import socket
import ssl
import time

from kuntur.classad import Ad
from kuntur.classad.layered import Layered
from kuntur.doctor.context import CheckContext, Finding, Findings, Level
from kuntur.host import membership, system
from kuntur.model import api
from kuntur.net import tls
from kuntur.provision import manager_job

CONNECT_SECONDS = 3
CLOCK_TOLERANCE_SECONDS = 30
MOST_NAMES = 10
SET_CLOCK = "keep the clocks of both hosts by NTP: `timedatectl set-ntp true`"
STUCK: dict[str, Level] = {
    "stalled": "error",
    **dict.fromkeys(("silent", "no_machine", "too_large", "held"), "warning"),
}
UNANSWERED = Finding("skipped", "the pool does not answer")


def _try_handshake(context: CheckContext, address: str, server: str) -> str:
    """Return why the port is out of reach, if it is. `certificates` reports a bad certificate."""
    assert context.own
    try:
        with (
            socket.create_connection(membership.split_address(address), CONNECT_SECONDS) as plain,
            tls.trusting(context.own.authority).wrap_socket(plain, server_hostname=server) as peer,
        ):
            end = str((peer.getpeercert() or {})["notAfter"])
            context.handshakes[address] = ssl.cert_time_to_seconds(end)
    except ssl.SSLCertVerificationError as error:
        context.handshakes[address] = error
    except OSError as error:
        return tls.explain(error)
    return ""


def _unreachable(context: CheckContext, level: Level, what: str, address: str, why: str) -> Finding:
    host, port = membership.split_address(address)
    fix = f"run `kuntur up` on {host}, and open its TCP port {port} to this host"
    if (own := context.own and context.own.address) and host == membership.split_address(own)[0]:
        is_own = address in (own, membership.files_address(own))
        here = f"run `kuntur up`{context.as_admin}"
        if context.daemons:
            here = f"check that {host} is this host's address, and see its logs"
        fix = here if is_own else fix
    return Finding(level, f"cannot reach {what} at {address}: {why}", fix)


def manager(context: CheckContext) -> Findings:
    """Check that a manager can be reached. A standby opens no port, so one is enough."""
    if not context.own:
        context.has_manager = {"manager", "access"} <= context.daemons.keys()
        return
    problems = {one: _try_handshake(context, one, tls.MANAGER_NAME) for one in context.own.managers}
    is_trusted = any(not isinstance(one, OSError) for one in context.handshakes.values())
    context.has_manager = is_trusted or "manager" in context.daemons
    for address, why in problems.items():
        if not why:
            yield Finding("ok", f"{address} can be reached")
        elif not context.handshakes:
            yield _unreachable(context, "error", "the manager", address, why)


def answers(context: CheckContext) -> Findings:
    """Check that the pool answers, and fetch its members and slots for later checks."""
    if not context.has_manager:
        yield Finding("skipped", "there is no manager to ask")
        return
    if context.may_see_daemons and not (context.is_remote_user or "access" in context.daemons):
        yield Finding("skipped", "this host's access point is not there to ask it")
        return
    before = time.time()
    roll = context.pool.call("members", {})
    # The manager read its clock at some moment of the call. Take the most favourable.
    context.clock_lead = min(max(roll["time"], before), time.time()) - roll["time"]
    context.members = roll["members"]
    context.versions = {n: v for n, v in roll.get("versions", {}).items() if v != roll["version"]}
    context.has_agents = roll.get("connected") != 0
    own = [context.own.name] if context.is_local and context.own else []
    for shared, ads in context.pool.layered_slots(own):
        base = Ad.from_texts(shared)
        context.slots += (Layered(base, Ad.from_texts(ad)) for ad in ads)
    count = len({ad.value("Machine") for ad in context.slots})
    if context.is_local:
        yield Finding("ok", "it answers")
    elif count:
        yield Finding("ok", f"it answers, and has {count} machine(s)")
    else:
        fix = "add one with `kuntur invite`, or see log/agent.log on one that should be there"
        yield Finding("warning", "it answers, but has no machine to run jobs on", fix)


def jobs(context: CheckContext) -> Findings:
    """List the caller's jobs, or for root everybody's, that will not move until somebody acts."""
    if context.clock_lead is None or (context.own and context.own.role == "worker"):
        return
    select = api.Selection() if system.is_root() else api.Selection(mine=True)
    whys = context.pool.call("why", api.AskWhy(select=select, analyze=False))["whys"]
    stuck = [why for why in whys if why["cause"] in STUCK]
    for why in stuck[:MOST_NAMES]:
        alike = f" {why['alike']:,} more are like it." if why["alike"] else ""
        yield Finding(STUCK[why["cause"]], " ".join(why["lines"]) + alike, why["fix"])
    is_waking = any(ad.boolean("Offline") for ad in context.slots)
    if whys and not (context.has_agents or is_waking):
        fix = "run `kuntur up` on a machine that runs jobs, or add one with `kuntur invite`"
        yield Finding("warning", "no job can start or end: no machine's agent is connected", fix)
    elif not stuck:
        yield Finding("ok", "none is stuck")


def files(context: CheckContext) -> Findings:
    """Check that each submit host's port for file transfer can be reached."""
    if context.own and context.clock_lead is None:
        yield UNANSWERED
    for name, role, standing, address in context.members:
        if role in ("manager", "submit") and standing != "revoked":
            port = membership.files_address(address)
            if why := _try_handshake(context, port, tls.files_name(name)):
                level: Level = "error" if standing == "connected" else "warning"
                yield _unreachable(context, level, f"the files of {name}", port, why)
            else:
                yield Finding("ok", f"{name} serves them at {port}")


def certificates(context: CheckContext) -> Findings:
    """Check that the certificates of the pool's servers are valid."""
    if context.own and not context.handshakes:
        yield Finding("skipped", "no server of the pool can be reached")
    ends = []
    for address, result in context.handshakes.items():
        if not isinstance(result, OSError):
            ends.append(result)
            continue
        rejoin = (
            "if the pool was set up again, move this host's directory away and `kuntur join` again"
        )
        fix = SET_CLOCK if tls.is_outside_validity(result) else rejoin
        yield Finding("error", f"at {address}, {tls.explain(result)}", fix)
    if ends:
        day = time.strftime("%Y-%m-%d", time.localtime(min(ends)))
        yield Finding("ok", f"valid until {day} or later, and renewed before that")


def clock(context: CheckContext) -> Findings:
    if not context.own:
        return
    if (lead := context.clock_lead) is None:
        yield UNANSWERED
    elif abs(lead) <= CLOCK_TOLERANCE_SECONDS:
        yield Finding("ok", "it agrees with the manager's")
    else:
        way = "ahead of" if lead > 0 else "behind"
        yield Finding("warning", f"it is {abs(lead):.0f} seconds {way} the manager's", SET_CLOCK)


def members(context: CheckContext) -> Findings:
    asleep = {ad.value("Machine") for ad in context.slots if ad.boolean("Offline")}
    away = [name for name, _, how, _ in context.members if how == "away" and name not in asleep]
    if away:
        more = f" and {len(away) - MOST_NAMES} more" if len(away) > MOST_NAMES else ""
        fix = "run `kuntur doctor` there, or `kuntur revoke HOST` if it is gone for good"
        yield Finding("warning", f"not connected: {', '.join(away[:MOST_NAMES])}{more}", fix)
    elif context.members:
        yield Finding("ok", "every host is connected or asleep")
    current = (name for name, _, how, _ in context.members if how in ("connected", "away"))
    if count := sum(name in context.versions for name in current):
        fix = "`kuntur members` marks them; upgrade them, and run `kuntur up -restart` there"
        yield Finding("warning", f"{count} host(s) run another version than the manager", fix)


def machine(context: CheckContext) -> Findings:
    """Report what this host's agent complains of, such as settings that it has refused."""
    ours = (a for a in context.slots if not context.own or a.value("Machine") == context.own.name)
    for problem in dict.fromkeys(filter(None, (ad.string("MachineProblems") for ad in ours))):
        yield Finding("warning", " ".join(problem.split()))


def slurm(context: CheckContext) -> Findings:
    for one in manager_job.find(context.pool) if context.members else ():
        if fault := one.fault():
            yield Finding("warning", f"{one.name}: {fault.cause}", fault.fix)
        else:
            yield Finding("ok", f"{one.name} has {one.report.running} allocation(s)")
