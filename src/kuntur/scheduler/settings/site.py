"""The settings that the scheduler obeys, as plain values."""

from msgspec import Struct

from kuntur.classad import Expr
from kuntur.config import Config
from kuntur.config.settings import general, queue
from kuntur.model.codes import Universe
from kuntur.scheduler.settings.policies import SitePolicies
from kuntur.scheduler.settings.sharing import Sharing

SHORTEST_INTERVAL_SECONDS = 1


class Settings(Struct, frozen=True):
    name: str
    host: str  # The manager's own.
    local_starts: dict[int, Expr]  # START_*_UNIVERSE, by the universe's number.
    uid_domain: str
    lease_seconds: float
    periodic_seconds: float
    policies: SitePolicies
    limits: dict[str, float]  # Concurrency limits, by lower-case name.
    default_limit: float
    default_limits: dict[str, float]  # For the limits `set.name`, by set.
    sharing: Sharing
    rest_seconds: float
    quick_seconds: float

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
            uid_domain=config[general.UID_DOMAIN],
            lease_seconds=max(config[queue.JOB_DEFAULT_LEASE_DURATION], SHORTEST_INTERVAL_SECONDS),
            periodic_seconds=max(config[queue.PERIODIC_EXPR_INTERVAL], SHORTEST_INTERVAL_SECONDS),
            policies=SitePolicies.from_config(config),
            limits={name.lower(): n for name, n in config.family(queue.CONCURRENCY_LIMIT).items()},
            default_limit=config[queue.CONCURRENCY_LIMIT_DEFAULT],
            default_limits={
                name.lower(): n for name, n in config.family(queue.CONCURRENCY_LIMIT_SET).items()
            },
            rest_seconds=config[queue.BAD_MACHINE_REST],
            quick_seconds=config[queue.BAD_MACHINE_FAILURE_TIME],
            sharing=Sharing.from_config(config),
        )
