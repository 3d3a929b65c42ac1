"""Pool-wide limits on jobs: concurrency limits, group quotas and user ceilings."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from kuntur.model.records import Claim
from kuntur.scheduler.fairshare.accounts import Account, Accounts
from kuntur.scheduler.fairshare.groups import Group, Tally
from kuntur.scheduler.settings import Settings

SLACK = 1e-6
RUNNING = "MAX_JOBS_RUNNING"  # It acts as a concurrency limit of which every claim takes 1.


class LimitExceeded(NamedTuple):
    """A refusal because of a pool-wide limit. Calling it gives the reason in words."""

    of: str | Group | Account  # A limit's name, a group's quota, or a user's ceiling.
    wanted: float
    taken: float
    size: float

    def __call__(self) -> str:
        if self.of == RUNNING:
            return f"the pool runs {self.taken:,.0f} job(s), and {RUNNING} is {self.size:,.0f}"
        if isinstance(self.of, str):
            what = f"{self.wanted:g} of the concurrency limit {self.of}"
        else:
            whose = "quota of the group" if isinstance(self.of, Group) else "ceiling of"
            what = f"{self.wanted:g} of the {whose} {self.of.name}"
        if self.exceeds_size:
            return f"it needs {what}, which is {self.size:g}"
        return f"it needs {what}, and {self.taken:g} of its {self.size:g} are taken"

    @property
    def exceeds_size(self) -> bool:
        return self.wanted > self.size + SLACK


class Limits:
    """Counts the use of concurrency limits, and checks a job against all pool-wide limits."""

    def __init__(self, settings: Settings, accounts: Accounts) -> None:
        self.settings = settings
        self._accounts = accounts
        self.limits: dict[str, Tally] = defaultdict(Tally)
        self.running = Tally()

    @property
    def running_is_nearly_full(self) -> bool:
        """Whether MAX_JOBS_RUNNING allows at most one more job."""
        return self.running.in_use + self.running.reserved + 1 >= self.settings.max_jobs_running

    def size(self, limit: str) -> float:
        """Return a limit's size. For `set.name`, the default is CONCURRENCY_LIMIT_DEFAULT_set."""
        settings, (family, dot, _) = self.settings, limit.partition(".")
        default = settings.default_limits.get(family if dot else "", settings.default_limit)
        return settings.limits.get(limit, default)

    def count(self, claim: Claim, *, in_use: int = 0, reserved: int = 0) -> None:
        self.running.in_use += in_use
        self.running.reserved += reserved
        for name, weight in claim.limits.items():
            tally = self.limits[name]
            tally.in_use = round(tally.in_use + in_use * weight, 6)
            tally.reserved = round(tally.reserved + reserved * weight, 6)
            if not tally.in_use and not tally.reserved:
                del self.limits[name]

    def counts_in(self, claim: Claim, total: str | Group | Account) -> float:
        """Return how much a claim uses of a concurrency limit, a quota or a ceiling."""
        if isinstance(total, str):
            return 1 if total == RUNNING else claim.limits.get(total, 0)
        account = self._accounts.named[claim.account]
        return claim.weight if total is account or total in account.group.path else 0

    def shortage(
        self,
        account: Account,
        limits: dict[str, float],
        weight: float,
        own: Sequence[Claim] = (),
        evicting: Sequence[Claim] | None = None,
    ) -> LimitExceeded | None:
        """Return the first limit that a job would exceed, or None.

        Reservations count as taken, except the job's `own`. With `evicting`, the check is for the
        time when those claims and all other evicted runs have gone.
        """
        taken = self.running.in_use + self.running.reserved - len(own) - len(evicting or ())
        if taken >= self.settings.max_jobs_running:
            return LimitExceeded(RUNNING, 1, taken, self.settings.max_jobs_running)
        for name, wanted in limits.items():
            tally = self.limits.get(name)
            taken = tally.in_use + tally.reserved - self._sum(own, name) if tally else 0
            if taken + wanted > self.size(name) + SLACK:
                return LimitExceeded(name, wanted, taken, self.size(name))
        for total, size in account.caps():
            coming = total.coming - self._sum(own, total)
            coming = max(coming, 0) if evicting is None else coming - self._sum(evicting, total)
            if total.in_use + coming + weight > size + SLACK:
                return LimitExceeded(total, weight, total.in_use + coming, size)
        return None

    def shortage_when_idle(
        self,
        account: Account,
        limits: dict[str, float],
        weight: float,
        *,
        with_reserved: bool = False,
    ) -> LimitExceeded | None:
        """Return the first limit that a job would exceed if nothing ran, or None.

        With `with_reserved`, reservations count as taken.
        """
        wants: list[LimitExceeded] = []
        if with_reserved:
            wants.append(
                LimitExceeded(RUNNING, 1, self.running.reserved, self.settings.max_jobs_running)
            )
        for name, wanted in limits.items():
            reserved = self.limits[name].reserved if name in self.limits else 0
            wants.append(LimitExceeded(name, wanted, reserved * with_reserved, self.size(name)))
        wants += (
            LimitExceeded(t, weight, t.reserved * with_reserved, size) for t, size in account.caps()
        )
        return next((one for one in wants if one.taken + one.wanted > one.size + SLACK), None)

    def _sum(self, claims: Sequence[Claim], total: str | Group | Account) -> float:
        return sum(self.counts_in(claim, total) for claim in claims)
