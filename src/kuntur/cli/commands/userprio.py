"""condor_userprio: users' priorities and usage, and the groups' quotas."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

from kuntur.classad import Ad
from kuntur.cli.arguments.connect import POOL_OPTIONS, connect
from kuntur.cli.arguments.options import Arguments, Command, Option
from kuntur.cli.arguments.selection import CONSTRAINT, constraints, limit
from kuntur.cli.render.output import OUTPUT_OPTIONS, for_scripts, not_implemented, print_ads
from kuntur.cli.render.slots import Slots
from kuntur.cli.render.tables import printable, write_lines
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.model import api

# For each option that changes something: its words, its help, and what it then says.
EDITS = {
    "setfactor": (
        "USER FACTOR",
        "Set a priority factor. A user with a lower one gets more.",
        "The priority factor of {} was set to {:f}",
    ),
    "setprio": ("USER N", "Set a real priority.", "The priority of {} was set to {:f}"),
    "setceiling": (
        "USER N",
        "Let a user have at most N weighted cores; -1 for any number.",
        "The ceiling of {} was set to {:g}",
    ),
    "setfloor": (
        "USER N",
        "Serve a user first while they have fewer than N weighted cores.",
        "The floor of {} was set to {:g}",
    ),
    "setaccum": (
        "USER SECONDS",
        "Set the total usage.",
        "The Accumulated Usage of {} was set to {:f}",
    ),
    "setbegin": (
        "USER TIME",
        "Set the time of first use.",
        "The Begin Usage Time of {} was set to {:.0f}",
    ),
    "setlast": (
        "USER TIME",
        "Set the time of last use.",
        "The Last Usage Time of {} was set to {:.0f}",
    ),
    "resetusage": ("USER", "Set the total usage to 0.", "The accumulated usage of {} was reset"),
    "resetall": (
        "",
        "Set the total usage of all users to 0.",
        "The accumulated usage was reset for all users",
    ),
    "delete": (
        "USER",
        "Delete a user's priority and usage.",
        "The accountant record named {} was deleted",
    ),
}
COMMAND = Command(
    "condor_userprio [USER]... [options]",
    "Show the priorities of those who have used the pool in the last day. Lower is better.",
    [
        Option("allusers", "", "Show everybody."),
        Option("activefrom", "MONTH DAY YEAR", "Show those who have used the pool since then."),
        Option("most", "", "Show the most useful columns, as by default."),
        Option("all", "", "Show all columns."),
        Option("priority", "", "Show the columns about priority."),
        Option("usage", "", "Show the columns about usage."),
        Option("quotas", "", "Show the groups and their quotas."),
        Option("hierarchical", "", "Show users under their groups, as by default."),
        Option("flat", "", "Show users by their full names, without the groups."),
        Option("modular", "", "Let -long print an ad for each user, as by default."),
        *(Option(name, takes, help) for name, (takes, help, _) in EDITS.items()),
        CONSTRAINT,
        *OUTPUT_OPTIONS,
        *POOL_OPTIONS,
        *not_implemented(
            "getreslist grouporder grouprollup inputfile legacy collector negotiator debug"
        ),
    ],
)
DAY_SECONDS = 86400


def _figure(ad: Ad, name: str) -> float | None:
    found = ad.get(name)
    return found if isinstance(found, int | float) else None


def _shown(name: str, form: str = ".2f", scale: float = 1) -> Callable[[Ad], str]:
    def show(ad: Ad) -> str:
        figure = _figure(ad, name)
        if figure is None or figure < 0:
            return ""
        return format(figure / scale, form if figure < 1e9 else "g")

    return show


def _real_priority(ad: Ad) -> str:
    priority = _figure(ad, "Priority")
    return "" if priority is None else f"{priority / (_figure(ad, 'PriorityFactor') or 1):.2f}"


def _date(name: str) -> Callable[[Ad], str]:
    def show(ad: Ad) -> str:
        stamp = _figure(ad, name)
        known = stamp and stamp < 2**37
        return time.strftime("%m/%d/%Y %H:%M", time.localtime(stamp)) if known else ""

    return show


def _since(ad: Ad) -> str:
    if _figure(ad, "ResourcesUsed"):
        return "<now>"
    if not (last := _figure(ad, "LastUsageTime")):
        return ""
    minutes = max(int((_figure(ad, "LastUpdate") or 0) - last), 0) // 60
    return f"{minutes // 1440}+{minutes // 60 % 24:02}:{minutes % 60:02}"


class Column(NamedTuple):
    """One column of the table."""

    headings: tuple[str, str]  # As wide as the column.
    views: str  # The options that show it, and `groups` if it needs them.
    show: Callable[[Ad], str]


IN_USE = Column(("Wghted", "In Use"), "most usage", _shown("WeightedResourcesUsed", ".0f"))
USAGE = Column(
    ("Total Usage ", "(wghted-hrs)"), "most usage", _shown("WeightedAccumulatedUsage", scale=3600)
)
COLUMNS = (
    Column(("Effective", "  Quota  "), "groups quotas", _shown("EffectiveQuota")),
    Column((" Config  ", "  Quota  "), "groups quotas most", _shown("ConfigQuota")),
    Column(("  Use  ", "Surplus"), "groups quotas most", lambda ad: ad.string("SurplusPolicy")),
    Column((" Subtree ", "  Quota  "), "groups quotas", _shown("SubtreeQuota")),
    Column((" Effective  ", "  Priority  "), "most priority", _shown("Priority")),
    Column(("  Real  ", "Priority"), "priority", _real_priority),
    Column(("Priority ", " Factor  "), "most priority", _shown("PriorityFactor")),
    IN_USE,
    USAGE,
    Column(("     Usage      ", "   Start Time   "), "usage", _date("BeginUsageTime")),
    Column(("      Last      ", "   Usage Time   "), "usage", _date("LastUsageTime")),
    Column(("Time Since", "Last Usage"), "most", _since),
    Column((" Weighted ", "Requested "), "groups quotas most", _shown("Requested", ".0f")),
    Column(("Submitter", " Ceiling "), "most", _shown("Ceiling")),
)


def main(argv: list[str]) -> int:
    arguments = COMMAND.parse(argv)
    pool = connect(arguments)
    if edits := [use for use in arguments.uses if use.name in EDITS]:
        if arguments.words:
            raise KunturError(f"-{edits[0].name} does not take {arguments.words[0]!r}", "see -help")
        for request in [_request(use.name, use.values) for use in edits]:
            _edit(pool, request)
        return 0
    ads = Slots(map(Ad.from_texts, cast(api.Ads, pool.call("accounts", {}))["ads"]))
    for condition in constraints(arguments):
        ads = ads.where(condition)
    groups = [ad for ad in ads.all if ad["IsAccountingGroup"]]
    users = [ad for ad in ads.sorted_by(["Priority", "Name"]).all if not ad["IsAccountingGroup"]]
    users = [ad for ad in users if _is_wanted(ad, arguments)][: limit(arguments)]
    if for_scripts(arguments):
        print_ads(arguments, Slots(users if arguments.words else groups + users), jobs=False)
    else:
        write_lines(_table(arguments, groups, users), arguments)
    return 0


def _request(action: str, words: list[str]) -> api.EditAccount:
    request = api.EditAccount(action=cast(api.AccountAction, action))
    if words:
        request["name"] = words[0].strip()
    if len(words) > 1:
        try:
            request["value"] = number = float(words[1])
            int(number)  # Neither NaN nor infinite.
        except (ValueError, OverflowError):
            raise KunturError(f"-{action} takes a number, not {words[1]!r}") from None
    return request


def _edit(pool: Pool, request: api.EditAccount) -> None:
    name = cast(api.Named, pool.call("edit_account", request))["name"]
    print(EDITS[request["action"]][2].format(name, request.get("value")))


def _is_wanted(ad: Ad, arguments: Arguments) -> bool:
    name = ad.string("Name")
    if arguments.words:
        return not {name, name.rpartition("@")[0]}.isdisjoint(arguments.words)
    if arguments.has("allusers") or _figure(ad, "Requested"):
        return True
    return (_figure(ad, "LastUsageTime") or 0) >= _active_from(arguments)


def _active_from(arguments: Arguments) -> float:
    if not (day := " ".join(arguments.all("activefrom")[-3:])):
        return time.time() - DAY_SECONDS
    try:
        return time.mktime(time.strptime(day, "%m %d %Y"))
    except (ValueError, OverflowError):
        raise KunturError(f"{day} is not a date", "write one such as 12 31 2025") from None


def _rows(groups: list[Ad], users: list[Ad], *, with_users: bool) -> Iterator[tuple[str, Ad]]:
    """Yield the label and ad of each row: every group, followed by its users."""
    if not groups:
        yield from ((user.string("Name"), user) for user in users if with_users)
    for group in sorted(groups, key=lambda ad: (ad["Name"] == "<none>", ad.string("Name"))):
        name = group.string("Name")
        yield name, group
        for user in users if with_users else ():
            if user["AccountingGroup"] == name:
                full = user.string("Name")
                inside = full.lower().startswith(f"{name.lower()}.")
                yield f"  {full[len(name) + 1 :] if inside else full}", user


def _table(arguments: Arguments, groups: list[Ad], users: list[Ad]) -> Iterator[str]:
    """Yield the lines of the table of groups and users, with the columns that were asked for."""
    views = {view for view in ("most", "priority", "usage", "quotas") if arguments.has(view)}
    everything, only_groups = arguments.has("all"), views == {"quotas"}
    groups = [] if (arguments.has("flat") or arguments.words) and not only_groups else groups
    columns = [
        column
        for column in COLUMNS
        if everything or (views or {"most"}).intersection(column.views.split())
        if groups or only_groups or "groups" not in column.views
    ]
    rows = list(_rows(groups, users, with_users=everything or not only_groups))
    last = f"Number of users: {len(users)}"
    width = max(len(name) for name in (last, *(name for name, _ in rows)))

    def line(first: str, cells: list[str]) -> str:
        fitted = (cell.rjust(len(c.headings[0])) for c, cell in zip(columns, cells, strict=True))
        return printable(" ".join([first.ljust(width), *fitted]))

    names = ("Group", "Name" if only_groups else "  User Name") if groups else ("", "User Name")
    rule = line("-" * width, ["-" * len(column.headings[0]) for column in columns])
    sums = ("WeightedResourcesUsed", "WeightedAccumulatedUsage")
    total = Ad((name, sum(_figure(user, name) or 0 for user in users)) for name in sums)
    yield f"Last Priority Update: {time.strftime('%m/%d %H:%M')}"
    yield from (line(names[n], [column.headings[n] for column in columns]) for n in (0, 1))
    yield rule
    yield from (line(name, [column.show(ad) for column in columns]) for name, ad in rows)
    yield rule
    yield line(
        last, [column.show(total) if column in (IN_USE, USAGE) else "" for column in columns]
    )
