"""The scheduler's settings as plain values, read once from the configuration."""

from msgspec import Struct

from kuntur.classad import Expr, Value, evaluate, is_true, unparse
from kuntur.config import Config
from kuntur.config.settings import find, general, policies, queue, quotas, sharing, site
from kuntur.model.codes import Universe

SHORTEST_HALFLIFE_SECONDS = 1
SHORTEST_INTERVAL_SECONDS = 1
QUEUE_LIMITS = (
    *(quotas.MAX_JOBS_PER_OWNER, quotas.MAX_CLUSTERS_PER_OWNER),
    *(quotas.MAX_JOBS_SUBMITTED, quotas.MAX_CLUSTERS_SUBMITTED),
    *(quotas.MAX_QUEUE_MB_PER_OWNER, quotas.MAX_QUEUE_MB_SUBMITTED),
)


class Policy(Struct, gc=False):
    """A job policy expression, from a job or from the site, with its reason and subcode."""

    name: str
    test: Value | Expr
    reason: Value | Expr | None = None
    subcode: Value | Expr | None = None

    @property
    def is_sites(self) -> bool:
        return self.name.startswith("SYSTEM_")

    def says(self, result: str) -> str:
        """Return the default reason for the policy's action, such as a hold reason."""
        whose = "system macro" if self.is_sites else "job attribute"
        text = unparse(self.test, old=True)
        return f"The {whose} {self.name} expression '{text}' evaluated to {result}"


class SitePolicies(Struct, frozen=True):
    """The site's settings for job policy, such as SYSTEM_PERIODIC_HOLD."""

    periodic: dict[str, list[Policy]]  # By verb, such as "Hold". No list is empty.
    max_releases: int
    graceful_removal: bool
    machine_attributes: list[str]
    machine_history: int

    @classmethod
    def from_config(cls, config: Config) -> "SitePolicies":
        periodic: dict[str, list[Policy]] = {}
        for family, listed in policies.LISTED_BY.items():
            plain = family.name.removesuffix("_<name>")
            verb = plain.rpartition("_")[2].title()
            for name in (*(f"{plain}_{member}" for member in config[listed]), plain):
                test, *why = (_read(config, name + part) for part in ("", "_REASON", "_SUBCODE"))
                if test is not None:
                    periodic.setdefault(verb, []).append(Policy(name, test, *why))
        return cls(
            periodic,
            config[policies.SYSTEM_MAX_RELEASES],
            config[policies.GRACEFULLY_REMOVE_JOBS],
            config[policies.SYSTEM_JOB_MACHINE_ATTRS],
            config[policies.SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH],
        )


def _read(config: Config, name: str) -> Expr | None:
    if not (setting := find(name)):
        return None
    found = config.member(setting, setting.member(name))
    return found if isinstance(found, Expr) else None


class GroupRule(Struct, frozen=True):
    """The settings of one accounting group."""

    name: str
    quota: float = 0
    dynamic: bool = False  # The quota is a fraction of the parent's.
    surplus: bool = True
    factor: float | None = None


class Sharing(Struct, frozen=True):
    """The settings for fair share, ranking, preemption and reservations."""

    halflife: float
    default_factor: float
    nice_factor: float
    groups: list[GroupRule]
    oversubscribe: bool
    slot_constraint: Expr | None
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
        test = config[sharing.PREEMPTION_REQUIREMENTS]
        preempts = config[sharing.NEGOTIATOR_CONSIDER_PREEMPTION]
        ever = test.references or test.reads_clock or is_true(evaluate(test, now=0))
        return cls(
            halflife=max(config[sharing.PRIORITY_HALFLIFE], SHORTEST_HALFLIFE_SECONDS),
            default_factor=config[sharing.DEFAULT_PRIO_FACTOR],
            nice_factor=config[sharing.NICE_USER_PRIO_FACTOR],
            groups=_groups(config),
            oversubscribe=config[sharing.NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION],
            slot_constraint=config[sharing.NEGOTIATOR_SLOT_CONSTRAINT],
            pre_rank=config[sharing.NEGOTIATOR_PRE_JOB_RANK],
            post_rank=config[sharing.NEGOTIATOR_POST_JOB_RANK],
            preempts=preempts,
            preemption_requirements=test if preempts and ever else None,
            preemption_rank=config[sharing.PREEMPTION_RANK],
            reserve_after=config[sharing.RESERVE_AFTER],
            reserve_at_most=config[sharing.RESERVE_AT_MOST],
            backfill_seconds=config[sharing.BACKFILL_DURATION],
        )

    @property
    def expressions(self) -> list[Expr]:
        """The site's expressions that may read a waiting job's attributes."""
        found = (self.pre_rank, self.post_rank, self.preemption_requirements, self.preemption_rank)
        return [expr for expr in found if expr is not None]


def _groups(config: Config) -> list[GroupRule]:
    """Read the settings of each accounting group."""
    quotas, parts, factors, accepts = (
        {name.lower(): item for name, item in found.items()}
        for found in (
            config.family(sharing.GROUP_QUOTA),
            config.family(sharing.GROUP_QUOTA_DYNAMIC),
            config.family(sharing.GROUP_PRIO_FACTOR),
            config.family(sharing.GROUP_ACCEPTS_SURPLUS),
        )
    )
    names = {name.lower(): name for name in config[sharing.GROUP_NAMES]}
    return [
        GroupRule(
            name,
            quota=quotas.get(key, parts.get(key, 0)),
            dynamic=key in parts and key not in quotas,
            surplus=bool(accepts.get(key, config[sharing.GROUP_ACCEPT_SURPLUS])),
            factor=factors.get(key),
        )
        for key, name in sorted(names.items())  # Parents first.
    ]


class Settings(Struct, frozen=True):
    """All the settings that the scheduler reads."""

    name: str
    host: str  # The manager's own.
    local_starts: dict[int, Expr]  # START_*_UNIVERSE, by the universe's number.
    scheduler_jobs_per_owner: int
    uid_domain: str
    lease_seconds: float
    periodic_seconds: float
    policies: SitePolicies
    limits: dict[str, float]  # Concurrency limits, by lower-case name.
    default_limit: float
    default_limits: dict[str, float]  # For the limits `set.name`, by set.
    sharing: Sharing
    quarantine_seconds: float
    quick_seconds: float
    queue_limits: dict[str, int]  # By the name of the setting.
    max_jobs_per_submission: int
    max_jobs_running: int
    transfer_limits: dict[str, str]  # As attributes for the ad that a run gets.

    @classmethod
    def from_config(cls, config: Config) -> "Settings":
        return cls(
            name=config[queue.SCHEDD_NAME],
            host=config[general.FULL_HOSTNAME],
            local_starts={
                Universe.LOCAL: config[queue.START_LOCAL_UNIVERSE],
                Universe.SCHEDULER: config[queue.START_SCHEDULER_UNIVERSE],
                Universe.GRID: config[queue.START_GRID_UNIVERSE],
            },
            scheduler_jobs_per_owner=config[queue.MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER],
            uid_domain=config[general.UID_DOMAIN],
            lease_seconds=max(config[queue.JOB_DEFAULT_LEASE_DURATION], SHORTEST_INTERVAL_SECONDS),
            periodic_seconds=max(config[queue.PERIODIC_EXPR_INTERVAL], SHORTEST_INTERVAL_SECONDS),
            policies=SitePolicies.from_config(config),
            limits={name.lower(): n for name, n in config.family(queue.CONCURRENCY_LIMIT).items()},
            default_limit=config[queue.CONCURRENCY_LIMIT_DEFAULT],
            default_limits={
                name.lower(): n for name, n in config.family(queue.CONCURRENCY_LIMIT_SET).items()
            },
            quarantine_seconds=config[queue.BAD_MACHINE_REST],
            quick_seconds=config[queue.BAD_MACHINE_FAILURE_TIME],
            sharing=Sharing.from_config(config),
            queue_limits={one.name: config[one] for one in QUEUE_LIMITS},
            max_jobs_per_submission=config[site.MAX_JOBS_PER_SUBMISSION],
            max_jobs_running=config[quotas.MAX_JOBS_RUNNING],
            transfer_limits={
                "KunturMaxTransferInputMB": str(config[quotas.MAX_TRANSFER_INPUT_MB]),
                "KunturMaxTransferOutputMB": str(config[quotas.MAX_TRANSFER_OUTPUT_MB]),
            },
        )
