"""Brings a store to today's format.

To change the format: add a file to migrations/versions, change schema.sql to match, raise FORMAT,
and add a dump of the new format to tests/store/formats.
"""

import logging
import sqlite3
from pathlib import Path

from kuntur.errors import KunturError

FORMAT = 1
HERE = Path(__file__).parent


def prepare(connection: sqlite3.Connection, path: str) -> None:
    """Each change is one transaction, so a crash leaves the store as it was."""
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if not tables:
        schema = (HERE / "schema.sql").read_text()
        stamp = f"INSERT INTO alembic_version VALUES ('{FORMAT}');"
        connection.executescript(f"BEGIN IMMEDIATE; {schema} {stamp} COMMIT;")
        return
    [[version]] = connection.execute("SELECT version_num FROM alembic_version")
    if not version.isdecimal() or int(version) > FORMAT:
        raise KunturError(
            f"the pool's store {path} has format {version}, and this Kuntur reads up to {FORMAT}",
            "a newer Kuntur wrote it; run `pip install --upgrade kuntur`",
        )
    if int(version) < FORMAT:
        upgrade(path)


def upgrade(path: str) -> None:
    # These take half a second to import, which only the first start of a new release should pay.
    import sqlalchemy as sa
    from alembic import command, config

    logging.getLogger("alembic").setLevel(logging.WARNING)
    # The driver's own transactions leave out changes of the schema, so one is begun here.
    url = sa.URL.create("sqlite", database=path)
    engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    try:
        with engine.connect() as connection:
            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", str(HERE / "migrations").replace("%", "%%"))
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            command.upgrade(settings, "head")
            connection.exec_driver_sql("COMMIT")
    except sa.exc.DBAPIError as error:
        raise sqlite3.OperationalError(error.orig) from error
