"""Accounting groups: a tree of quotas, with the whole pool at its root."""

from collections.abc import Iterator

from kuntur.scheduler.settings import GroupRule, Sharing

ROOT = "<none>"
NICE = "nice-user."
NO_QUOTA = 1e-9  # So that groups without a quota share equally what all others leave.


class Tally:
    """Weighted cores that somebody has, is soon to get, and is soon to lose."""

    def __init__(self) -> None:
        self.in_use = 0.0
        self.promised = 0.0
        self.leaving = 0.0

    @property
    def coming(self) -> float:
        return self.promised - self.leaving


class Group(Tally):
    def __init__(self, rule: GroupRule, parent: "Group | None") -> None:
        super().__init__()
        self.rule = rule
        self.name = rule.name
        self.quota = 0.0
        self.children: list[Group] = []
        self.path: tuple[Group, ...] = (*parent.path, self) if parent else ()

    def load(self, more: float) -> float:
        """The least loaded of a group's children is served first."""
        return (self.in_use + more) / (self.quota or NO_QUOTA)


class Groups:
    """A group's own users compete with its subgroups as one more child, named as it is."""

    def __init__(self, sharing: Sharing) -> None:
        self._oversubscribe = sharing.oversubscribe
        self.root = Group(GroupRule(ROOT), None)
        self.named = {"": self.root}
        for rule in sharing.groups:
            parent = self.named[rule.name.lower().rpartition(".")[0]]
            self.named[rule.name.lower()] = group = Group(rule, parent)
            parent.children.append(group)
        self.leaves = {
            key: Group(GroupRule(group.name), group) if group.children else group
            for key, group in self.named.items()
        }
        if self:  # Or else nice jobs would have a claim on the quota of those in no group.
            nice = self.leaves.setdefault(NICE[:-1], Group(GroupRule(ROOT), self.root))
            nice.quota = NO_QUOTA**2

    def __bool__(self) -> bool:
        return len(self.named) > 1

    def leaf_of(self, account: str) -> Group:
        """Where `a.b.ana@domain` counts: in a.b if that is a group, or else in a, or in none."""
        return next(self.leaves[key] for key in _prefixes(account) if key in self.leaves)

    def factor_of(self, account: str) -> float | None:
        factors = (self.named[key].rule.factor for key in _prefixes(account) if key in self.named)
        return next(filter(None, factors), None)

    def divide(self, pool: float) -> None:
        """Work out every quota, for a pool of this many weighted cores."""
        self.root.quota = pool
        for key, group in self.named.items():
            fixed = [child for child in group.children if not child.rule.dynamic]
            parts = [child for child in group.children if child.rule.dynamic]
            asked = sum(child.rule.quota for child in fixed)
            scale = 1 if self._oversubscribe or asked <= group.quota else group.quota / asked
            for child in fixed:
                child.quota = child.rule.quota * scale
            rest = max(group.quota - asked, 0)
            whole = max(sum(child.rule.quota for child in parts), 1)
            for child in parts:
                child.quota = round(rest * child.rule.quota / whole, 6)
            self.leaves[key].quota = max(rest - sum(child.quota for child in parts), 0)


def _prefixes(account: str) -> Iterator[str]:
    name = account.rpartition("@")[0].lower()
    while name:
        yield name
        name = name.rpartition(".")[0]
    yield ""
