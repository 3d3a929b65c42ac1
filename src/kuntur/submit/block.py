"""Runs rules over the jobs of one queue statement, once for all jobs that have the same inputs."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from kuntur.errors import KunturError
from kuntur.model.api import Block
from kuntur.submit.context import Context
from kuntur.submit.job import ANY_JOB, ANY_PROC, EachJobNeededError, Job, Rule
from kuntur.submit.macros import BlockMacros
from kuntur.submit.series import Column, Numbered, Series, SizeCheck, collapse, spread

MAX_REMEMBERED_INPUTS = 10_000


class BlockBuilder:
    """Collects the attributes that rules set for the jobs of one queue statement."""

    def __init__(
        self, context: Context, macros: BlockMacros, spellings: Callable[[str], Sequence[str]]
    ) -> None:
        self._attributes: dict[str, tuple[str, Series]] = {}
        self._new_job = partial(Job, context, macros, self._attributes, spellings)
        self._procs = macros.procs

    def apply(self, rule: Rule, *, first_job_only: bool = False) -> None:
        """Run a rule for the first job, and for the others only if its inputs vary."""
        job = self._new_job()
        first = job.run(rule, 0)
        made: Mapping[str, Series] | None = first
        if job.varying and not first_job_only:
            made = self._for_any_job(job, rule, first)
        if made is None:
            made = self._for_each_job(job, rule)
        for name, series in made.items():
            if series is None:
                self._attributes.pop(name.lower(), None)
            else:
                self._attributes[name.lower()] = (name, series)

    def block(self) -> Block:
        block = Block(count=len(self._procs), shared={}, numbered={}, columns={})
        for name, series in self._attributes.values():
            if isinstance(series, str):
                block["shared"][name] = series
            elif isinstance(series, Numbered):
                block["numbered"][name] = series.pieces
            elif series:
                block["columns"][name] = series
        return block

    def _for_any_job(
        self, job: Job, rule: Rule, first: dict[str, str | None]
    ) -> dict[str, Series] | None:
        """Run the rule once for all jobs, with a placeholder for the ProcId.

        Returns None unless the result agrees with real runs for the first and the last job.
        """
        try:
            made = job.run(rule, ANY_JOB)
        except (EachJobNeededError, KunturError):
            return None
        for proc, real in (
            (self._procs[0], first),
            (self._procs[-1], job.run(rule, len(self._procs) - 1)),
        ):
            if real != {name: t and t.replace(ANY_PROC, str(proc)) for name, t in made.items()}:
                return None
        return {
            name: Numbered(text.split(ANY_PROC), self._procs) if text and ANY_PROC in text else text
            for name, text in made.items()
        }

    def _for_each_job(self, job: Job, rule: Rule) -> dict[str, Series]:
        """Run the rule once for each distinct set of inputs."""
        columns: dict[str, Column] = {}
        size_checks: dict[str, SizeCheck] = {}
        known: dict[tuple[str | None, ...], dict[str, str | None]] = {}
        for index in range(len(self._procs)):
            made = known.get(tuple([series[index] for series in job.varying]))
            if made is None:
                made = job.run(rule, index)
                if len(known) < MAX_REMEMBERED_INPUTS:
                    # The key is read again, since this run may have read more than those before.
                    known[tuple([series[index] for series in job.varying])] = made
            for name, text in made.items():
                if name not in columns:
                    _, earlier = self._attributes.get(name.lower(), (name, None))
                    columns[name] = spread(earlier, len(self._procs))
                    size_checks[name] = SizeCheck(len(self._procs))
                columns[name][index] = size_checks[name].add(text)
        return {name: collapse(column) for name, column in columns.items()}
