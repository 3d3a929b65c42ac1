"""Applies a rule to the jobs of a block, once for all jobs that have the same inputs."""

from collections.abc import Callable, Generator, Iterator

from kuntur.admission.draft import Changes, Draft
from kuntur.classad import Expr, Value, load
from kuntur.model.api import Attributes, Block

MAX_REMEMBERED_INPUTS = 10_000


class _Jobs:
    """A view of the block's job at `index`. `read` collects the varying attributes that were
    read."""

    def __init__(self, block: Block, first: int, given: Attributes) -> None:
        self.index = 0
        self.read: dict[str, None] = {}
        shared, numbered = block["shared"] | given, block["numbered"] | {"ProcId": ["", ""]}
        self._first = first
        self._names = [*shared, *numbered, *block["columns"]]
        self._shared = {name.lower(): text for name, text in shared.items()}
        self._numbered = {name.lower(): pieces for name, pieces in numbered.items()}
        self._columns = {name.lower(): cells for name, cells in block["columns"].items()}

    def text(self, key: str, index: int) -> str | None:
        if key in self._numbered:
            return str(self._first + index).join(self._numbered[key])
        return self._columns[key][index] if key in self._columns else self._shared.get(key)

    def lookup(self, key: str) -> Value | Expr | None:
        if key in self._numbered or key in self._columns:
            self.read[key] = None
        text = self.text(key, self.index)
        return None if text is None else load(text)

    def texts(self) -> list[str]:
        return self._names

    def inputs(self) -> tuple[str | None, ...]:
        return tuple([self.text(key, self.index) for key in self.read])


def apply(
    rule: Callable[[Draft], None], block: Block, first: int, given: Attributes
) -> Generator[None, None, Block]:
    """Return the block as `rule` changes it. `first` is the block's first ProcId.

    It yields after each job, so that the caller can do other work.
    """
    jobs = _Jobs(block, first, given)
    outcomes = []
    for changes in _outcomes(rule, jobs, block["count"]):
        outcomes.append(changes)
        yield
    names = {key: name for changes in outcomes for key, (name, _) in changes.items()}
    result = without(block, set(names))
    for key, name in names.items():
        cells = [
            changes[key][1] if key in changes else jobs.text(key, index)
            for index, changes in enumerate(outcomes)
        ]
        if cells.count(cells[0]) < len(cells):
            result["columns"][name] = cells
        elif cells[0] is not None:
            result["shared"][name] = cells[0]
    return result


def _outcomes(rule: Callable[[Draft], None], jobs: _Jobs, count: int) -> Iterator[Changes]:
    """The changes to each job, or only to the first if the rule read nothing that varies."""
    known: dict[tuple[str | None, ...], Changes] = {}
    last: Changes = {}
    for jobs.index in range(count):
        changes = known.get(jobs.inputs())
        if changes is None:
            rule(draft := Draft(jobs))
            changes = last if draft.changes == last else draft.changes  # One copy for many jobs.
            if len(known) < MAX_REMEMBERED_INPUTS:
                known[jobs.inputs()] = changes  # Read again: this run may have read more.
        yield (last := changes)
        if not jobs.read:
            break


def without(block: Block, keys: set[str]) -> Block:
    return Block(
        count=block["count"],
        shared={n: text for n, text in block["shared"].items() if n.lower() not in keys},
        numbered={n: pieces for n, pieces in block["numbered"].items() if n.lower() not in keys},
        columns={n: cells for n, cells in block["columns"].items() if n.lower() not in keys},
    )
