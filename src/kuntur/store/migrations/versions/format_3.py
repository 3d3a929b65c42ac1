"""Usage is kept by day, user and group."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    totals = ("runs", "cores", "gpus", "wasted_cores", "wasted_gpus")
    op.create_table(
        "charges",
        sa.Column("day", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("owner", sa.String, primary_key=True),
        sa.Column("accounting_group", sa.String, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in totals),
    )
