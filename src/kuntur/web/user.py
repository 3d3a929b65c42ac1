"""The user whom the dashboard serves. It can do only what the pool lets that user do."""

from typing import Any, Literal

from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.model import api

Facts = dict[str, Any]


class User:
    """The user's name, and queries for jobs on the user's behalf."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.name: str = pool.call("whoami", {})["name"]

    def jobs(
        self, source: Literal["queue", "history"], select: api.Selection, names: str, limit: int
    ) -> list[Facts]:
        """Return the attributes `names` of each job. A value that is not plain becomes None."""
        columns = names.split()
        query = api.Query(source=source, select=select, columns=columns, limit=limit)
        return [
            {n: None if isinstance(c, dict) else c for n, c in zip(columns, row, strict=True)}
            for row in self.pool.rows(query)
        ]

    def job(self, id: str, names: str) -> Facts:
        select = api.Selection(ids=[id])
        found = self.jobs("queue", select, names, 1) or self.jobs("history", select, names, 1)
        if not found:
            raise KunturError(f"there is no job {id}", "it may not be materialized yet")
        return found[0]

    def own_job(self, id: str, names: str) -> Facts:
        """Return a job only if it is the user's own. Use this before opening the job's files."""
        job = self.job(id, f"Owner {names}")
        if job["Owner"] != self.name:
            cause = f"job {id} belongs to {job['Owner']}"
            raise KunturError(cause, "only its owner may see its files")
        return job
