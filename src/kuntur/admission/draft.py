"""A job with the pending changes that transforms or an edit make."""

from collections.abc import Iterable
from typing import Protocol

from kuntur.classad import Expr, Value, load, unparse

Changes = dict[str, tuple[str, str | None]]
"""By lower-case name: an attribute's spelling and its new text, or None if it is deleted."""


class Job(Protocol):
    """What the rules need to read from a job."""

    def lookup(self, key: str) -> Value | Expr | None: ...

    def texts(self) -> Iterable[str]:
        """Iterating over the result gives the names of the job's attributes."""


class Draft:
    """Changes on top of a job, which itself is not changed. `changes_read` counts reads of them."""

    def __init__(self, job: Job) -> None:
        self.changes: Changes = {}
        self.changes_read = 0
        self._job = job

    def lookup(self, key: str) -> Value | Expr | None:
        if key not in self.changes:
            return self._job.lookup(key)
        self.changes_read += 1
        text = self.changes[key][1]
        return None if text is None else load(text)

    def text(self, name: str) -> str | None:
        item = self.lookup(name.lower())
        return None if item is None else unparse(item)

    def set(self, name: str, text: str | None) -> None:
        self.changes[name.lower()] = (name, text)

    def names(self) -> list[str]:
        spellings = {name.lower(): name for name in self._job.texts()}
        spellings |= {key: name for key, (name, _) in self.changes.items()}
        return list(spellings.values())
