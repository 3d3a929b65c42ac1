"""Accounting groups: a tree of quotas, with the whole pool at its root."""

from collections.abc import Iterator

from kuntur.scheduler.settings import GroupRule, Sharing

ROOT = "<none>"
NICE = "nice-user."
NO_QUOTA = 1e-9  # So that groups without a quota share equally what all others leave.


class Tally:
    """Counts of what is in use, what is reserved, and what is being preempted."""

    def __init__(self) -> None:
        self.in_use = 0.0
        self.reserved = 0.0
        self.leaving = 0.0

    @property
    def coming(self) -> float:
        return self.reserved - self.leaving


class Group(Tally):
    """An accounting group. Its `path` leads from the top-level group down to itself."""

    def __init__(self, rule: GroupRule, parent: "Group | None") -> None:
        super().__init__()
        self.rule = rule
        self.name = rule.name
        self.quota = 0.0
        self.children: list[Group] = []
        self.path: tuple[Group, ...] = (*parent.path, self) if parent else ()

    def load(self, more: float) -> float:
        """Return the usage as a fraction of the quota. Of siblings, the lowest is served first."""
        return (self.in_use + more) / (self.quota or NO_QUOTA)


class Groups:
    """The tree of accounting groups.

    A group's own users compete with its subgroups as one more child, which has the group's name.
    """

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
        if self:  # Nice jobs get their own leaf, or they would share the quota of ungrouped users.
            nice = self.leaves.setdefault(NICE[:-1], Group(GroupRule(ROOT), self.root))
            nice.quota = NO_QUOTA**2

    def __bool__(self) -> bool:
        return len(self.named) > 1

    def leaf_of(self, account: str) -> Group:
        """Return an account's group. For `a.b.ana@domain` it is a.b, else a, else no group."""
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
