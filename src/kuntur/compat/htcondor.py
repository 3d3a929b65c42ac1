"""Version 1 of HTCondor's bindings, `htcondor`: all of `htcondor2`, and transactions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, NamedTuple

from kuntur.client.pool import Pool, UnreachableError
from kuntur.compat import classad, htcondor2, lacking
from kuntur.compat.classad2 import ClassAd
from kuntur.compat.schedd import Constraint
from kuntur.library import submitting
from kuntur.model.api import NewCluster

HTCondorIOError = UnreachableError


class _Named(IntEnum):
    """An enum that prints as its name, as those of the old bindings do."""

    def __str__(self) -> str:
        return self.name


JobEventType: Any = _Named("JobEventType", htcondor2.JobEventType.__members__)  # type: ignore


class JobEventLog(htcondor2.JobEventLog):
    """An event log whose events have this module's JobEventType."""

    _types = JobEventType


class _Ads(list[ClassAd]):
    """The result of a history query: a list that also supports `next`, since programs use both."""

    def __next__(self) -> ClassAd:
        if not self:
            raise StopIteration
        return self.pop(0)


class Transaction(NamedTuple):
    """The clusters that are waiting to be queued together."""

    pool: Pool
    clusters: list[NewCluster]


class Submit(htcondor2.Submit):
    """A submit description with the old bindings' methods, which queue in a transaction."""

    _trims_items = False

    def queue(self, txn: Transaction, count: int = 0) -> int:
        clusters = self._clusters(txn.pool, count, None)
        txn.clusters.extend(clusters)
        return clusters[0]["id"]

    def __str__(self) -> str:
        """Leave out a bare queue statement, so that a program can add its own."""
        return self._commands() + (self._rest.rstrip() if self.getQArgs() else "")


class Schedd(htcondor2.Schedd):
    """A submit host with the old bindings' methods and ads."""

    _ad_type = classad.ClassAd

    def history(self, *args: Any, **kwargs: Any) -> _Ads:
        return _Ads(super().history(*args, **kwargs))

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Queue the transaction's jobs together at the end of the block, unless it raises."""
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
