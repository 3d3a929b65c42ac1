"""Counts held jobs by cause, for the metrics."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator

from kuntur.classad.lookup import whole_number
from kuntur.model.codes import Hold, Status
from kuntur.scheduler.state.state import State
from kuntur.store.database import StoreError

WAIT_SECONDS = 0.5
SLICE_JOBS = 2000
PAUSE_FACTOR = 100  # So counting takes at most a hundredth of the manager's time.
SHORTEST_PAUSE_SECONDS = 0.5  # A count that is this cheap is made for every request.
OTHER = "Other"

Paced = Callable[[Iterable[None]], AsyncIterator[None]]


class HeldJobs:
    """The latest count. It reads each held job, so a large one is kept for a while."""

    def __init__(self, state: Callable[[], State], paced: Paced) -> None:
        self._state, self._paced = state, paced
        self._codes: Counter[int | None] | None = None
        self._due = 0.0
        self._counting: asyncio.Task[None] | None = None

    async def by_cause(self) -> dict[str, int]:
        """Return a new count if that is due and quick, and otherwise the last one, if any."""
        if not self._counting and time.monotonic() >= self._due:
            self._counting = asyncio.create_task(self._count())
            await asyncio.wait([self._counting], timeout=WAIT_SECONDS)
        if self._codes is None:
            return {}
        known = {code.label: self._codes[code.value] for code in Hold}
        return known | {OTHER: self._codes.total() - sum(known.values())}

    async def _count(self) -> None:
        codes: Counter[int | None] = Counter()
        work, held = 0.0, Status.HELD.value

        def slices() -> Iterator[None]:
            nonlocal work
            for cluster in list(self._state().clusters.values()):
                jobs = list(cluster.jobs.values()) if cluster.counts[held] else []
                for start in range(0, len(jobs), SLICE_JOBS):
                    began, part = time.thread_time(), jobs[start : start + SLICE_JOBS]
                    codes.update(
                        whole_number(j, "holdreasoncode") for j in part if j.status == held
                    )
                    work += time.thread_time() - began
                    yield

        try:
            async for _ in self._paced(slices()):
                pass
            self._codes, pause = codes, work * PAUSE_FACTOR
            self._due = time.monotonic() + pause if pause > SHORTEST_PAUSE_SECONDS else 0
        except StoreError:
            pass  # The queue was loaded again. The next request counts that one.
        finally:
            self._counting = None
