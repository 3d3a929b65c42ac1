"""The site's settings for sharing, as plain values."""

from msgspec import Struct

from kuntur.classad import Expr, evaluate, is_true
from kuntur.config import Config
from kuntur.config.settings import sharing as settings

SHORTEST_HALFLIFE_SECONDS = 1


class GroupRule(Struct, frozen=True):
    name: str
    quota: float = 0
    dynamic: bool = False  # The quota is a fraction of the parent's.
    surplus: bool = True
    factor: float | None = None


class Sharing(Struct, frozen=True):
    halflife: float
    default_factor: float
    nice_factor: float
    groups: list[GroupRule]
    oversubscribe: bool
    pre_rank: Expr | None
    post_rank: Expr | None
    preempts: bool
    preemption_requirements: Expr | None  # None if priority never preempts.
    preemption_rank: Expr
    reserve_after: float
    reserve_at_most: float
    backfill_seconds: float

    @classmethod
    def from_config(cls, config: Config) -> "Sharing":
        test = config[settings.PREEMPTION_REQUIREMENTS]
        preempts = config[settings.NEGOTIATOR_CONSIDER_PREEMPTION]
        ever = test.references or test.reads_clock or is_true(evaluate(test, now=0))
        return cls(
            halflife=max(config[settings.PRIORITY_HALFLIFE], SHORTEST_HALFLIFE_SECONDS),
            default_factor=config[settings.DEFAULT_PRIO_FACTOR],
            nice_factor=config[settings.NICE_USER_PRIO_FACTOR],
            groups=_groups(config),
            oversubscribe=config[settings.NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION],
            pre_rank=config[settings.NEGOTIATOR_PRE_JOB_RANK],
            post_rank=config[settings.NEGOTIATOR_POST_JOB_RANK],
            preempts=preempts,
            preemption_requirements=test if preempts and ever else None,
            preemption_rank=config[settings.PREEMPTION_RANK],
            reserve_after=config[settings.RESERVE_AFTER],
            reserve_at_most=config[settings.RESERVE_AT_MOST],
            backfill_seconds=config[settings.BACKFILL_DURATION],
        )

    @property
    def expressions(self) -> list[Expr]:
        """Those that may read a waiting job."""
        found = (self.pre_rank, self.post_rank, self.preemption_requirements, self.preemption_rank)
        return [expr for expr in found if expr is not None]


def _groups(config: Config) -> list[GroupRule]:
    quotas, parts, factors, accepts = (
        {name.lower(): item for name, item in found.items()}
        for found in (
            config.family(settings.GROUP_QUOTA),
            config.family(settings.GROUP_QUOTA_DYNAMIC),
            config.family(settings.GROUP_PRIO_FACTOR),
            config.family(settings.GROUP_ACCEPTS_SURPLUS),
        )
    )
    names = {name.lower(): name for name in config[settings.GROUP_NAMES]}
    return [
        GroupRule(
            name,
            quota=quotas.get(key, parts.get(key, 0)),
            dynamic=key in parts and key not in quotas,
            surplus=bool(accepts.get(key, config[settings.GROUP_ACCEPT_SURPLUS])),
            factor=factors.get(key),
        )
        for key, name in sorted(names.items())  # Parents first.
    ]
