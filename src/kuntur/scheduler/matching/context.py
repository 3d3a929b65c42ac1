"""What the matchmaker shares with the code that places one job."""

import math
from random import Random

from kuntur.scheduler.fairshare import accounts
from kuntur.scheduler.fairshare.accounts import Accounts
from kuntur.scheduler.fairshare.limits import Limits
from kuntur.scheduler.jobs import parallel_nodes
from kuntur.scheduler.jobs.job import Cluster
from kuntur.scheduler.kv_table import KeyValueTable
from kuntur.scheduler.matching.autoclusters import (
    Autocluster,
    Classifier,
    Signature,
)
from kuntur.scheduler.matching.expression_errors import ExpressionErrors
from kuntur.scheduler.matching.index.free_slots import FreeSlotIndex
from kuntur.scheduler.matching.pool_summary import PoolSummary
from kuntur.scheduler.matching.reservations import DURATIONS, Reservations
from kuntur.scheduler.settings import Settings

ALWAYS_READ = {"requirements", "rank", "concurrencylimits", *DURATIONS, *accounts.READ}
ALWAYS_READ |= {"requestcpus", "requestmemory", "kunturavoids", *parallel_nodes.READ}


class MatchContext:
    """The waiting jobs, free slots, limits and reservations on which a match depends."""

    def __init__(
        self,
        settings: Settings,
        clusters: dict[int, Cluster],
        kv_table: KeyValueTable,
        rng: Random,
        now: float,
    ) -> None:
        self.settings = settings
        self.now = now
        self.clusters = clusters
        self.autoclusters: dict[Signature, Autocluster] = {}
        self.accounts = Accounts(settings.sharing, kv_table)
        self.limits = Limits(settings, self.accounts)
        self.reservations = Reservations(self.accounts, self.limits, clusters)
        self.expression_errors = ExpressionErrors()
        self.summary = PoolSummary(rng)
        self.free_slots = FreeSlotIndex(self.summary.timed)
        self.retry_at = math.inf  # For what reads the clock.
        self.classifier = Classifier(
            ALWAYS_READ.union(*(e.references for e in settings.sharing.expressions))
        )
