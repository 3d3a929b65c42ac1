"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer, "sqlite")

    def key(name: str) -> sa.Column[int]:
        return sa.Column(name, row_id, primary_key=True, autoincrement=False)

    def integers(*names: str) -> list[sa.Column[int]]:
        return [sa.Column(name, sa.BigInteger, nullable=False) for name in names]

    def data() -> sa.Column[bytes]:
        return sa.Column("data", sa.LargeBinary, nullable=False)

    op.create_table("pool", key("epoch"), *integers("last_cluster", "last_run", "last_errand"))
    op.execute("INSERT INTO pool VALUES (0, 0, 0, 0)")
    op.create_table("descriptions", key("id"), data())
    op.create_table("clusters", key("id"), sa.Column("ended", sa.BigInteger, index=True), data())
    op.create_table("jobs", key("cluster"), key("proc"), data())
    op.create_table(
        "history",
        key("id"),
        *integers("cluster", "proc"),
        data(),
        sa.UniqueConstraint("cluster", "proc", name="one_result_per_job"),
    )
    op.create_table("outbox", key("id"), sa.Column("owner", sa.String, nullable=False), data())
    op.create_table(
        "answers",
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False, index=True),
        data(),
    )
    op.create_table(
        "ledger",
        sa.Column("kind", sa.String, primary_key=True),
        sa.Column("key", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("body", sa.String, nullable=False),
    )
