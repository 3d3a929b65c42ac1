"""Lists and edits the fair-share accounts, for condor_userprio."""

import math
from collections import Counter

from kuntur.classad import Value, unparse
from kuntur.errors import KunturError, did_you_mean
from kuntur.model import api
from kuntur.scheduler.fairshare.accounts import BEST_PRIORITY, Account
from kuntur.scheduler.fairshare.groups import Group
from kuntur.scheduler.state.state import State

MAX_NAME_LETTERS = 200
MAX_VALUE = 1e15
# What can be set: the field of the record, the least value, and its name in a message.
SETTABLE = {
    "setfactor": ("factor", 1, "a priority factor"),
    "setprio": ("priority", BEST_PRIORITY, "a real priority"),
    "setfloor": ("floor", 0, "a floor"),
    "setceiling": ("ceiling", -1, "a ceiling"),
    "setaccum": ("weighted_seconds", 0, "usage"),
    "setbegin": ("first_use", 0, "a time"),
    "setlast": ("last_use", 0, "a time"),
}


def ads(state: State) -> api.Ads:
    """Return an accounting ad for each group and user."""
    matchmaker, now = state.matchmaker, state.now
    asked: Counter[str] = Counter()
    for autocluster in matchmaker.autoclusters.values():
        asked[autocluster.account.name] += math.ceil(autocluster.cpus) * autocluster.size
    known = matchmaker.accounts.named.values()
    users = [_user(one, asked[one.name], now) for one in known if one.is_known or asked[one.name]]
    groups = matchmaker.accounts.groups
    ads = [_group(state, one, users) for one in groups.named.values() if groups] + users
    common: dict[str, Value] = {"MyType": "Accounting", "LastUpdate": int(now)}
    texts = [{name: unparse(item) for name, item in (ad | common).items()} for ad in ads]
    return {"ads": texts, "next": None}


def _user(account: Account, asked: float, now: float) -> dict[str, Value]:
    account.catch_up(now)
    record = account.record
    return {
        "Name": account.name,
        "IsAccountingGroup": False,
        "AccountingGroup": account.group.name,
        "Priority": account.priority(now),
        "PriorityFactor": float(account.factor),
        "ResourcesUsed": len(account.jobs),
        "WeightedResourcesUsed": account.in_use,
        "WeightedAccumulatedUsage": float(record.weighted_seconds),
        "Requested": account.in_use + asked,
        "BeginUsageTime": int(record.first_use),
        "LastUsageTime": int(record.last_use),
        "Floor": record.floor,
        "Ceiling": -1 if record.ceiling is None else record.ceiling,
    }


def _group(state: State, group: Group, users: list[dict[str, Value]]) -> dict[str, Value]:
    """Return a group's accounting ad, which counts its own users and not its subgroups'."""
    groups, rule = state.matchmaker.accounts.groups, group.rule
    own = [user for user in users if user["AccountingGroup"] == group.name]

    def figures(name: str) -> list[float]:
        return [item for user in own if isinstance(item := user[name], int | float)]

    sums = ("ResourcesUsed", "WeightedResourcesUsed", "WeightedAccumulatedUsage", "Requested")
    return {
        "Name": group.name,
        "IsAccountingGroup": True,
        "AccountingGroup": group.name,
        "PriorityFactor": groups.factor_of(f"{group.name}@")
        or state.settings.sharing.default_factor,
        "ConfigQuota": float(rule.quota),
        "EffectiveQuota": float(groups.leaf_of(f"{group.name}@").quota),
        "SubtreeQuota": float(group.quota),
        "SurplusPolicy": "no" if not rule.surplus else "ByQuota" if group.path else "yes",
        **{name: sum(figures(name)) for name in sums},
        "BeginUsageTime": min(filter(None, figures("BeginUsageTime")), default=0),
        "LastUsageTime": max(figures("LastUsageTime"), default=0),
    }


def edit(state: State, request: api.EditAccount) -> api.Named:
    """Set a field of an account, reset its usage, or delete it."""
    action = request["action"]
    if action == "resetall" and "name" in request:
        raise KunturError("resetall takes no name: it resets every account", "write resetusage")
    accountant, name = state.matchmaker.accounts, _full_name(state, request.get("name", ""), action)
    if action in SETTABLE:
        field, number = SETTABLE[action][0], _checked(action, request.get("value", math.nan))
        accountant.set_field(name, field, None if number < 0 else number, state.now)
    elif action == "delete":
        _delete(state, accountant.named[name])
    else:
        for account in (
            accountant.named.values() if action == "resetall" else [accountant.named[name]]
        ):
            accountant.reset_usage(account, state.now)
    state.priorities_changed()
    return {"name": name}


def _full_name(state: State, name: str, action: str) -> str:
    if action == "resetall":
        return ""
    user, _, domain = name.partition("@")
    if len(name) > MAX_NAME_LETTERS or len(user.split()) != 1 or not name.isprintable():
        raise KunturError(f"{name[:50]!r} is not a user's name", "write one such as ana")
    full = f"{user}@{state.settings.uid_domain}"
    if domain and domain.lower() != state.settings.uid_domain.lower():
        if name not in state.matchmaker.accounts.named:
            raise KunturError(f"no job of this pool is charged to {domain}", f"write {full}")
        full = name
    known = state.matchmaker.accounts.named
    if not domain and full not in known and user.lower() in state.matchmaker.accounts.groups.named:
        fix = f"write {user}.USER; GROUP_QUOTA_{user} and GROUP_PRIO_FACTOR_{user} are the group's"
        raise KunturError(f"{user} is a group, not a user", fix)
    if action not in SETTABLE and full not in known:
        guess = did_you_mean(full, list(known))
        fix = f"did you mean {guess}?" if guess else "condor_userprio -allusers lists them"
        raise KunturError(f"there is no account {full}", fix)
    return full


def _checked(action: str, number: float) -> float:
    _, least, what = SETTABLE[action]
    if not least <= number <= MAX_VALUE:
        raise KunturError(
            f"{number:g} is not {what}", f"give a number from {least} to {MAX_VALUE:g}"
        )
    return number


def _delete(state: State, account: Account) -> None:
    """Delete an account, or only reset it if it has jobs."""
    accountant = state.matchmaker.accounts
    if account.jobs or account.name in state.matchmaker.queues:
        accountant.start_afresh(account, state.now)
    else:
        accountant.forget(account)
