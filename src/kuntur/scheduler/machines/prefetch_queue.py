"""The runs that wait on a worker for one of its slots."""

from typing import TYPE_CHECKING

from kuntur.scheduler.jobs.job import Job

if TYPE_CHECKING:
    from kuntur.scheduler.matching.autoclusters import Autocluster


class PrefetchQueue:
    """For a moment, the match that gave a slot to one job of `group` serves the next ones too."""

    def __init__(
        self, autocluster: "Autocluster | None" = None, sort_key: int = 0, since: float = 0
    ) -> None:
        self.autocluster = autocluster
        self.sort_key = sort_key  # Of the job that was matched.
        self.since = since
        self.waiting: dict[int, Job] = {}  # By run. The lowest is the next.
