"""SUBMIT_REQUIREMENT_<name>: what must be true of every job."""

from kuntur.classad import Expr, Scope, evaluate, is_true, unparse
from kuntur.config import Config
from kuntur.config.settings import site
from kuntur.errors import KunturError


class Requirement:
    """One submit requirement, with its message and whether it is only a warning."""

    def __init__(self, name: str, condition: Expr, config: Config) -> None:
        self.name = name
        self._is_warning = config.member(site.SUBMIT_REQUIREMENT_IS_WARNING, name) or False
        self._condition = condition
        self._reason = config.member(site.SUBMIT_REQUIREMENT_REASON, name)

    def is_met(self, job: Scope, pool: Scope) -> bool:
        return is_true(evaluate(self._condition, pool, job))

    def refuse_or_warn(self, job: Scope, pool: Scope) -> str:
        """Refuse a job that does not meet the requirement, or return the text of the warning."""
        reason = evaluate(self._reason, pool, job)
        if not isinstance(reason, str):
            reason = f"Submit requirement {self.name} not met"
        if self._is_warning:
            return reason
        condition = unparse(self._condition, old=True)
        raise KunturError(reason, f"meet this pool's requirement {self.name}: {condition}")


def requirements(config: Config) -> list[Requirement]:
    return [
        Requirement(name, condition, config)
        for name in config[site.SUBMIT_REQUIREMENT_NAMES]
        if (condition := config.member(site.SUBMIT_REQUIREMENT, name)) is not None
    ]
