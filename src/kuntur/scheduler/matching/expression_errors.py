"""The site's expressions that evaluate to error. Each is reported once, and counts as false."""

from kuntur.classad import ERROR, Expr, Value, unparse
from kuntur.scheduler.jobs.job import Job

MAX_MESSAGES = 1000


class ExpressionErrors:
    """The messages about such expressions, and which of them are not yet reported."""

    def __init__(self) -> None:
        self.all: dict[tuple[str, Value | Expr], str] = {}
        self._fresh: list[str] = []

    def note(self, setting: str, item: Value | Expr | None, job: Job, machine: str = "") -> None:
        key = setting, item if isinstance(item, Expr) else ""
        if key not in self.all and len(self.all) < MAX_MESSAGES:
            text = unparse(ERROR if item is None else item, old=True)
            where = f" on {machine}" if machine else ""
            self.all[key] = (
                f"{setting} = {text} evaluates to error for job {job!r}{where}; "
                "fix it, and run condor_reconfig"
            )
            self._fresh.append(self.all[key])

    def take_fresh(self) -> list[str]:
        fresh, self._fresh = self._fresh, []
        return fresh
