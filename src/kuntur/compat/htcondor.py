"""HTCondor's first bindings, `htcondor`: all of `htcondor2`, and transactions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from kuntur.client.pool import Pool, UnreachableError
from kuntur.compat import htcondor2, lacking
from kuntur.compat.classad2 import ClassAd
from kuntur.compat.schedd import Constraint
from kuntur.library import submitting
from kuntur.model.api import NewCluster

HTCondorIOError = UnreachableError


class Transaction(NamedTuple):
    pool: Pool
    clusters: list[NewCluster]


class Submit(htcondor2.Submit):
    def queue(self, txn: Transaction, count: int = 0) -> int:
        clusters = self._clusters(txn.pool, count, None)
        txn.clusters.extend(clusters)
        return clusters[0]["id"]


class Schedd(htcondor2.Schedd):
    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Its jobs are queued together at its end, unless that is an exception."""
        yield (transaction := Transaction(self._pool, []))
        submitting.queue(self._pool, transaction.clusters)

    def xquery(
        self,
        constraint: Constraint = None,
        projection: Sequence[str] = (),
        limit: int = -1,
        *,
        requirements: Constraint = None,
    ) -> Iterator[ClassAd]:
        return iter(self.query(constraint or requirements, projection, limit=limit))


def __getattr__(name: str) -> object:
    if name not in htcondor2.__all__:
        raise lacking("htcondor", name)
    return getattr(htcondor2, name)
