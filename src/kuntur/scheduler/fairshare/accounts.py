"""Fair share: what each user has used, and so who is to be served next."""

import math

from msgspec import Struct

from kuntur.classad.lookup import string, value
from kuntur.scheduler.fairshare.groups import NICE, Group, Groups, Tally
from kuntur.scheduler.jobs.job import Job
from kuntur.scheduler.kv_table import KeyValueTable
from kuntur.scheduler.settings import Sharing

KIND = "account"
BEST_PRIORITY = 0.5
HALF_A_CORE = 0.5  # Added to usage, so that the order favours neither large nor small shares.
BELOW_FLOOR = 1e-15  # Puts a user who is below their floor ahead of all who are not.
MAX_DRIFT = 1e-4  # Cores times half-lives, by which a stored record may be wrong.
READ = frozenset({"owner", "accountinggroup", "niceuser"})


class AccountRecord(Struct):
    """An account's stored record. Usage since `at` is computed from the jobs that run."""

    at: float
    priority: float = BEST_PRIORITY
    weighted_seconds: float = 0
    first_use: float = 0
    last_use: float = 0
    factor: float | None = None
    floor: float = 0
    ceiling: float | None = None


class Account(Tally):
    """One submitter's usage and user priority, as condor_userprio shows them."""

    def __init__(self, name: str, record: AccountRecord, sharing: Sharing, groups: Groups) -> None:
        super().__init__()
        self.name = name
        self.is_nice = name.startswith(NICE)
        self.record = record
        self.jobs: dict[Job, None] = {}  # Those that run.
        self.saved_in_use: float | None = 0.0
        self.drift = 0.0  # From the moments between one job's end and the next one's start.
        self.configure(sharing, groups)

    def configure(self, sharing: Sharing, groups: Groups) -> None:
        self._halflife = sharing.halflife
        self.group = groups.leaf_of(self.name)
        for group in self.group.path:
            group.in_use += self.in_use
        nice = sharing.nice_factor if self.is_nice else None
        self._usual_factor = nice or groups.factor_of(self.name) or sharing.default_factor

    @property
    def factor(self) -> float:
        return self.record.factor or self._usual_factor

    @property
    def is_known(self) -> bool:
        """Whether anything has ever been charged to it or set for it."""
        return self.record != AccountRecord(self.record.at)

    def real_priority(self, now: float) -> float:
        """Return the real user priority.

        It moves towards the weighted cores in use, half of the way in each half-life.
        """
        kept: float = 0.5 ** (max(now - self.record.at, 0) / self._halflife)
        return max(self.in_use + (self.record.priority - self.in_use) * kept, BEST_PRIORITY)

    def priority(self, now: float) -> float:
        """Return the effective user priority. Lower is better."""
        return self.real_priority(now) * self.factor

    def load(self, more: float, now: float) -> float:
        """Return the usage, with `more` cores added, times the effective priority.

        Serving the lowest load first makes shares inversely proportional to priorities.
        """
        load = (self.in_use + more) * self.priority(now)
        return load * BELOW_FLOOR if self.in_use + more < self.record.floor else load

    def lasting_load(self, now: float) -> float:
        """Return the load for the account's average usage, in place of its current usage."""
        return self.real_priority(now) * self.priority(now)

    def standing(self, now: float, more: float = 0) -> tuple[float, ...]:
        """Return a sort key: its groups' loads, then its own. The lowest is served first."""
        more += HALF_A_CORE
        return *(group.load(more) for group in self.group.path), self.load(more, now)

    def catch_up(self, now: float) -> None:
        """Bring the record's priority and accumulated usage up to `now`."""
        record = self.record
        record.priority, seconds = self.real_priority(now), max(now - record.at, 0)
        self.drift += abs(self.in_use - (self.saved_in_use or 0)) * seconds / self._halflife
        if self.in_use:
            record.weighted_seconds += self.in_use * seconds
            record.last_use = now
        record.at = now

    def refund(self, weight: float, seconds: float) -> None:
        """Undo the last `seconds` of the usage of `weight` cores. The record must be up to date."""
        record, gained = self.record, weight * (1 - 0.5 ** (seconds / self._halflife))
        record.priority = max(record.priority - gained, BEST_PRIORITY)
        record.weighted_seconds = max(record.weighted_seconds - weight * seconds, 0)

    def count(self, *, in_use: float = 0, reserved: float = 0, leaving: float = 0) -> None:
        """Add weighted cores to the totals of the account and of all its groups."""
        for tally in (self, *self.group.path):
            tally.in_use = round(tally.in_use + in_use, 6)
            if reserved or leaving:
                tally.reserved = round(tally.reserved + reserved, 6)
                tally.leaving = round(tally.leaving + leaving, 6)

    def caps(self) -> list[tuple["Account | Group", float]]:
        """Return the hard limits on the account: quotas without surplus, and its ceiling."""
        caps: list[tuple[Account | Group, float]]
        caps = [(group, group.quota) for group in self.group.path if not group.rule.surplus]
        return caps if self.record.ceiling is None else [*caps, (self, self.record.ceiling)]


def competing_groups(one: Account, other: Account) -> tuple[Group, Group] | None:
    """Return the sibling groups through which two accounts compete. None if they share a group."""
    pairs = zip(one.group.path, other.group.path, strict=False)
    return next(((mine, theirs) for mine, theirs in pairs if mine is not theirs), None)


def lead(one: Account, gain: float, other: Account, loss: float, now: float) -> float:
    """Return how strongly fair share favours `gain` more for `one` and `loss` less for `other`.

    Above 1, the change makes shares fairer. At 2, `other` is twice as well served. Reservations and
    pending preemptions count as if they had happened.
    """
    if groups := competing_groups(one, other):
        mine = groups[0].load(groups[0].coming + gain / 2)
        theirs = groups[1].load(groups[1].coming - loss / 2)
    else:
        mine = one.load(one.coming + gain / 2, now)
        theirs = other.load(other.coming - loss / 2, now)
    return theirs / mine if mine > 0 else math.inf


class Accounts:
    """All accounts and accounting groups. HTCondor calls this the accountant."""

    def __init__(self, sharing: Sharing, kv_table: KeyValueTable) -> None:
        self._sharing = sharing
        self._kv_table = kv_table
        self._changed: dict[Account, None] = {}
        self.groups = Groups(sharing)
        self.named = {
            name: Account(name, record, sharing, self.groups)
            for name, record in kv_table.of(KIND, AccountRecord).items()
        }

    def get(self, name: str, now: float) -> Account:
        if name not in self.named:
            self.named[name] = Account(name, AccountRecord(now), self._sharing, self.groups)
        return self.named[name]

    def reconfigure(self, sharing: Sharing, now: float) -> None:
        """Apply new settings. The caller must drop all reservations first."""
        pool = self.groups.root.quota
        self._sharing, self.groups = sharing, Groups(sharing)
        self.groups.divide(pool)
        for account in self.named.values():
            self.change(account, now)
            account.configure(sharing, self.groups)

    def charge(self, account: Account, weight: float, now: float) -> None:
        """Add `weight` to the account's usage from now on. It is negative when a run ends."""
        account.catch_up(now)
        account.count(in_use=weight)
        account.record.first_use = account.record.first_use or now
        self._changed[account] = None

    def change(self, account: Account, now: float) -> AccountRecord:
        """Return the account's record for the caller to change, and mark it to be saved."""
        account.catch_up(now)
        account.saved_in_use = None
        self._changed[account] = None
        return account.record

    def set_field(self, name: str, field: str, number: float | None, now: float) -> None:
        """Set one field of an account's `AccountRecord`, as condor_userprio does."""
        setattr(self.change(self.get(name, now), now), field, number)

    def reset_usage(self, account: Account, now: float) -> None:
        record = self.change(account, now)
        record.weighted_seconds, record.first_use = 0, now if record.first_use else 0

    def start_afresh(self, account: Account, now: float) -> None:
        self.change(account, now)
        account.record = AccountRecord(now)

    def forget(self, account: Account) -> None:
        del self.named[account.name]
        self._changed.pop(account, None)
        self._kv_table.delete(KIND, account.name)

    def save(self) -> None:
        """Store the changed accounts.

        When one job follows another, the stored record stays right, and is not written again.
        """
        for account in self._changed:
            if account.in_use != account.saved_in_use or account.drift > MAX_DRIFT:
                account.saved_in_use, account.drift = account.in_use, 0
                self._kv_table.put(KIND, account.name, account.record)
        self._changed.clear()


def account_name(job: Job, domain: str) -> str:
    name = string(job, "accountinggroup") or job.cluster.owner
    nice = value(job, "niceuser") is True and not name.startswith(NICE)
    return f"{NICE * nice}{name}@{domain}"
