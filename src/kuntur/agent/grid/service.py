"""What is asked of another batch system or a cloud."""

from abc import ABC, abstractmethod

from msgspec import Struct

from kuntur.classad import Ad
from kuntur.errors import KunturError
from kuntur.model.codes import Hold
from kuntur.model.runs import Ended, Exit, Fault, Usage


class AwayError(KunturError):
    """The service is down or busy, so the same call may work later."""


class Sight(Struct):
    id: str
    status: str  # For GridJobStatus.
    has_started: bool = False
    outcome: Ended | None = None  # With neither an exit nor a fault, the job is to run again.
    facts: dict[str, str] = {}


class Service(ABC):
    """One attempt at one job. Any method may raise KunturError or OSError, and be called again,
    by this process or by its successor."""

    longest_pause: float  # Seconds between two looks at a job that is long unchanged.

    def __init__(self, job: Ad, name: str, id: str) -> None:
        """The remote job is found by `name`. `id` is the service's own, once it is known."""
        self.job, self.name, self.id = job, name, id

    @property
    @abstractmethod
    def prefix(self) -> str:
        """Of GridJobId."""

    @abstractmethod
    def check(self) -> None:
        """Raise unless the service answers this user."""

    @abstractmethod
    def look(self, max_age: float) -> Sight | None:
        """None if the job is not there yet. What is seen may be `max_age` seconds old."""

    @abstractmethod
    def submit(self) -> Sight:
        """Two calls must never run the job twice, even if the first is still under way."""

    def equip(self) -> None:  # noqa: B027
        """What can be done only once the job runs."""

    @abstractmethod
    def clear(self) -> bool:
        """Cancel the job if it lives, and remove its traces. True once that is done."""


def exited(code: int) -> Ended:
    return Ended(Usage(), Exit(code))


def failed(reason: str) -> Ended:
    return Ended(Usage(), fault=Fault(int(Hold.UNSPECIFIED), 0, reason))
