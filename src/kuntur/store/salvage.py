"""Stand-ins for stored records that cannot be decoded, so that one bad row stops nothing else."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import DecodeError, Raw, msgpack

from kuntur.classad import load, quote
from kuntur.errors import KunturError
from kuntur.model.api import Block
from kuntur.model.codes import Status
from kuntur.model.parallel import job_count
from kuntur.model.records import DAMAGE, ClusterRecord, Description, JobRecord

UNREADABLE = (DecodeError, KunturError, UnicodeError, RecursionError, TypeError)
NIL = Raw(msgpack.encode(None))
RUN = 4  # Its place in an encoded JobRecord.


def job(
    decode: Callable[[bytes], JobRecord], data: bytes, cluster: int, proc: int, count: int
) -> JobRecord:
    """Recover a job's record: without its run if the rest can be read, or else as submitted."""
    with suppress(*UNREADABLE):
        fields = msgpack.decode(data, type=list[Raw])
        return decode(msgpack.encode([*fields[:RUN], NIL, *fields[RUN + 1 :]]))
    return JobRecord(cluster, proc, Status.IDLE.value, {}, None, count)


def cluster_record(id: int, description: Description | None) -> ClusterRecord:
    """A replacement for a cluster's unreadable record."""
    if not description:
        return ClusterRecord(id, "", closed=True)
    owner = str(load(description.given["Owner"]))
    return ClusterRecord(id, owner, job_count(description.blocks), closed=True)


def description(record: ClusterRecord) -> Description:
    """A replacement for an unreadable description, enough to list and remove materialized jobs."""
    given = {"ClusterId": str(record.id), "Owner": quote(record.owner), DAMAGE: "true"}
    given |= {"ScheddName": '"unknown"', "QDate": "0"}
    count = max(record.made, 1)
    if record.early:  # Their numbers may be any.
        count, record.closed = 1 << 31, True
    return Description(record.id, given, [Block(count=count, shared={}, numbered={}, columns={})])
