"""The site's policies for every job, as plain values."""

from msgspec import Struct

from kuntur.classad import Expr, Value, unparse
from kuntur.config import Config
from kuntur.config.settings import find
from kuntur.config.settings import policies as settings


class Policy(Struct, gc=False):
    """A job's attribute or a site's setting, with the expressions that explain what it does."""

    name: str
    test: Value | Expr
    reason: Value | Expr | None = None
    subcode: Value | Expr | None = None

    @property
    def is_sites(self) -> bool:
        return self.name.startswith("SYSTEM_")

    def says(self, result: str) -> str:
        whose = "system macro" if self.is_sites else "job attribute"
        text = unparse(self.test, old=True)
        return f"The {whose} {self.name} expression '{text}' evaluated to {result}"


class SitePolicies(Struct, frozen=True):
    periodic: dict[str, list[Policy]]  # By verb, such as "Hold". No list is empty.
    max_releases: int
    graceful_removal: bool
    machine_attributes: list[str]
    machine_history: int

    @classmethod
    def from_config(cls, config: Config) -> "SitePolicies":
        periodic: dict[str, list[Policy]] = {}
        for family, listed in settings.LISTED_BY.items():
            plain = family.name.removesuffix("_<name>")
            verb = plain.rpartition("_")[2].title()
            for name in (*(f"{plain}_{member}" for member in config[listed]), plain):
                test, *why = (_read(config, name + part) for part in ("", "_REASON", "_SUBCODE"))
                if test is not None:
                    periodic.setdefault(verb, []).append(Policy(name, test, *why))
        return cls(
            periodic,
            config[settings.SYSTEM_MAX_RELEASES],
            config[settings.GRACEFULLY_REMOVE_JOBS],
            config[settings.SYSTEM_JOB_MACHINE_ATTRS],
            config[settings.SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH],
        )


def _read(config: Config, name: str) -> Expr | None:
    if not (setting := find(name)):
        return None
    found = config.member(setting, setting.member(name))
    return found if isinstance(found, Expr) else None
