"""Where the queue and history are kept. See [The database](../admin/database.md)."""

import re

from kuntur.config.setting import Setting, number, optional
from kuntur.errors import KunturError


def url(text: str) -> str:
    if text and not text.startswith(("postgresql://", "postgres://")):
        fix = "write postgresql://USER@HOST/DATABASE with no quotes, or nothing for SQLite"
        raise KunturError("it is not a PostgreSQL URL", fix)
    if re.search(r"(?i)^\w+://[^/@]*:[^/]*@|password=", text):
        fix = "put it in ~/.pgpass of the manager's account, or add ?passfile=FILE"
        raise KunturError("it holds a password, and every user can read the settings", fix)
    return text


def days(text: str) -> float:
    if not 0 < number(text) < 1e6:
        raise KunturError(f"{text} is not a number of days", "leave it empty to keep all history")
    return number(text)


DATABASE_URL = Setting(
    "DATABASE_URL",
    url,
    "",
    "The PostgreSQL database of the pool's managers, read when they start. If it is empty, the "
    "store is an SQLite file in KUNTUR_HOME.",
)
HISTORY_RETENTION_DAYS = Setting(
    "HISTORY_RETENTION_DAYS",
    optional(days),
    "",
    "A cluster is deleted from history this many days after its last job left the queue. "
    "If it is empty, nothing is deleted.",
)
