"""Refuses a start time or time limit that reads an undefined attribute, and so would be ignored."""

import re

from kuntur.classad import Expr, Value, evaluate, parse
from kuntur.submit.job import Job

COMMANDS = {
    "deferral_time": "DeferralTime",
    "allowed_job_duration": "AllowedJobDuration",
    "allowed_execute_duration": "AllowedExecuteDuration",
    "batch_runtime": "BatchRuntime",
}
# The numbers that a job gets only in the queue.
SET_BY_THE_POOL = (
    r"qdate|(cluster|proc)id|(current|server)time|job(prio|runcount|\w+date)|\w+provisioned"
    r"|(num|entered|last|remote|cumulative|committed|request)\w+"
)


class _AsQueued:
    """A job's attributes as they will be in the queue, with 1 for each number that is set later."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self.unknown: list[str] = []

    def lookup(self, key: str) -> Value | Expr | None:
        if (found := self._job.value(key)) is not None:
            return found
        if text := self._job.text(f"my.{key}"):  # A +Name line, which is applied later.
            return parse(text, old=True)
        site_commands = map(str.lower, self._job.context.extended_commands())
        if re.fullmatch(SET_BY_THE_POOL, key) or key in site_commands:
            return 1
        self.unknown.append(key)
        return None


def check(job: Job) -> None:
    _check(job, COMMANDS)


def check_own(job: Job) -> None:
    """Check the times that `+Name` lines set."""
    _check(
        job, {f"MY.{name}": name for name in COMMANDS.values() if f"my.{name.lower()}" in job.names}
    )


def _check(job: Job, commands: dict[str, str]) -> None:
    for command, attribute in commands.items():
        text = job.attribute(attribute, verbatim=True)
        if text is None or text.isdigit() or "$$(" in text:
            continue
        scope = _AsQueued(job)
        seconds = evaluate(job.value(attribute), scope, now=job.context.now)
        if scope.unknown and not isinstance(seconds, int | float):
            name = scope.unknown[0]
            cause = f"{command} = {text} is not a number: the job has no attribute {name}"
            raise job.error(
                command.lower(), cause, f"write seconds, or $({name}) if that is a macro"
            )
