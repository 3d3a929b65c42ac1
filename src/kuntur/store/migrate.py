"""Brings a store up to today's format."""

import os

from sqlalchemy import Connection, inspect

from kuntur.errors import KunturError
from kuntur.store.schema import FORMAT_VERSION


def migrate(connection: Connection) -> None:
    version = None
    if inspect(connection).has_table("alembic_version"):
        version = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
    if version == FORMAT_VERSION:
        return
    if version is not None and int(version) > int(FORMAT_VERSION):
        raise KunturError(
            f"the pool's store has format {version}, and this Kuntur knows only up to {FORMAT_VERSION}",
            "upgrade it with `pip install --upgrade kuntur`",
        )
    # Imported here because it is slow, and a restart does not need it.
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    folder = os.path.join(os.path.dirname(__file__), "migrations")
    settings.set_main_option("script_location", folder.replace("%", "%%"))
    command.upgrade(settings, "head")
