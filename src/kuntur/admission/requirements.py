"""SUBMIT_REQUIREMENT_<name>: what must be true of every job."""

from kuntur.classad import Expr, Scope, evaluate, is_true, unparse
from kuntur.config import Config
from kuntur.config.settings import site


class Requirement:
    def __init__(self, name: str, condition: Expr, config: Config) -> None:
        self.name = name
        self.is_warning = config.member(site.SUBMIT_REQUIREMENT_IS_WARNING, name) or False
        self._condition = condition
        self._reason = config.member(site.SUBMIT_REQUIREMENT_REASON, name)

    def is_met(self, job: Scope, pool: Scope) -> bool:
        return is_true(evaluate(self._condition, pool, job))

    def reason(self, job: Scope, pool: Scope) -> str:
        reason = evaluate(self._reason, pool, job)
        return reason if isinstance(reason, str) else f"Submit requirement {self.name} not met"

    def advice(self) -> str:
        return f"the site's requirement {self.name} is {unparse(self._condition, old=True)}"


def requirements(config: Config) -> list[Requirement]:
    return [
        Requirement(name, condition, config)
        for name in config[site.SUBMIT_REQUIREMENT_NAMES]
        if (condition := config.member(site.SUBMIT_REQUIREMENT, name)) is not None
    ]
