"""The tables as they are today. Each `data` is a record of kuntur.model, in msgpack."""

from sqlalchemy import (
    BigInteger,
    Column,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    UniqueConstraint,
)

FORMAT_VERSION = "1"  # The newest revision in migrations/versions.

# Only a column of type INTEGER becomes SQLite's own row id.
Id = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData()


def _key(name: str) -> Column[int]:
    return Column(name, Id, primary_key=True, autoincrement=False)


def _data() -> Column[bytes]:
    return Column("data", LargeBinary, nullable=False)


pool = Table(
    "pool",
    metadata,
    _key("epoch"),  # Each manager raises it, and so deposes the one before.
    Column("last_cluster", BigInteger, nullable=False),
    Column("last_run", BigInteger, nullable=False),
    Column("last_errand", BigInteger, nullable=False),
)
descriptions = Table("descriptions", metadata, _key("id"), _data())
clusters = Table(
    "clusters",
    metadata,
    _key("id"),
    Column("live", Integer, nullable=False, index=True),
    _data(),
)
jobs = Table("jobs", metadata, _key("cluster"), _key("proc"), _data())
history = Table(
    "history",
    metadata,
    Column("id", Id, primary_key=True),
    Column("cluster", BigInteger, nullable=False),
    Column("proc", BigInteger, nullable=False),
    _data(),
    UniqueConstraint("cluster", "proc", name="one_result_per_job"),
)
outbox = Table("outbox", metadata, _key("id"), Column("owner", String, nullable=False), _data())
answers = Table(
    "answers",
    metadata,
    Column("key", String, primary_key=True),
    Column("time", BigInteger, nullable=False, index=True),
    _data(),
)
