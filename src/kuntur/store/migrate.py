"""Migrates a store to the current format.

To change the format: add a file to migrations/versions, change schema.sql to match, raise FORMAT,
and add a dump of the new format to tests/store/formats.
"""

import logging
from pathlib import Path

from kuntur.errors import KunturError
from kuntur.store.database import Database
from kuntur.store.sqlite import SQLite

FORMAT = 3
HERE = Path(__file__).parent


def format_of(database: Database) -> int:
    """The format number of a store, or 0 if the database is empty."""
    tables = database.tables()
    if not tables:
        return 0
    is_ours = tables >= {"alembic_version", "pool"}
    rows = database.read("SELECT version_num FROM alembic_version") if is_ours else []
    if len(rows) != 1:
        cause = f"{database.name} is not a Kuntur store, and it is not empty"
        raise KunturError(cause, "check its name; a pool needs a database to itself")
    [[version]] = rows
    if not version.isdecimal() or int(version) > FORMAT:
        raise KunturError(
            f"the store {database.name} has format {version}, and this Kuntur reads up to {FORMAT}",
            "a newer Kuntur wrote it; run `pip install --upgrade kuntur`",
        )
    return int(version)


def prepare(database: Database) -> None:
    """Create or migrate the schema. It is one transaction, so a crash leaves the store as it
    was."""
    found = format_of(database)
    if not found and isinstance(database, SQLite):
        stamp = f"INSERT INTO alembic_version VALUES ('{FORMAT}');"
        database.run_script([(HERE / "schema.sql").read_text(), stamp])
    elif found < FORMAT:
        upgrade(database)


def upgrade(database: Database, to: str = "head") -> None:
    """Run Alembic's migrations, up to the format `to`."""
    logging.getLogger("alembic").setLevel(logging.WARNING)
    # These take half a second to import, which only the first start of a new release should pay.
    import sqlalchemy as sa
    from alembic import command, config

    # SQLite's driver leaves changes of the schema out of its transactions, so one is begun here.
    engine = sa.create_engine(
        database.dialect,
        creator=database.connect,
        isolation_level="AUTOCOMMIT",
        poolclass=sa.NullPool,
    )
    with database.failures():
        try:
            with engine.connect() as connection:
                settings = config.Config(attributes={"connection": connection})
                scripts = str(HERE / "migrations").replace("%", "%%")
                settings.set_main_option("script_location", scripts)
                connection.exec_driver_sql(database.begin)
                command.upgrade(settings, to)
                connection.exec_driver_sql("COMMIT")
        except sa.exc.DBAPIError as error:
            raise error.orig or error from None
