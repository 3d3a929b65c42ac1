"""The interface to another batch system or a cloud."""

from abc import ABC, abstractmethod

from msgspec import Struct

from kuntur.classad import Ad
from kuntur.errors import KunturError
from kuntur.model.codes import Hold
from kuntur.model.runs import Ended, Exit, Fault, Usage


class UnavailableError(KunturError):
    """The service is down or busy, so the same call may work later."""


class RemoteStatus(Struct):
    """What a service says about a remote job."""

    id: str
    status: str  # For GridJobStatus.
    has_started: bool = False
    outcome: Ended | None = None  # With neither an exit nor a fault, the job is to run again.
    facts: dict[str, str] = {}


class Service(ABC):
    """One attempt at one job in a remote service. Any method may raise KunturError or OSError, and
    be called again, by this process or by its successor."""

    longest_pause: float  # Seconds between two polls of a job that is long unchanged.

    def __init__(self, job: Ad, name: str, id: str) -> None:
        """The remote job is found by `name`. `id` is the service's own, once it is known."""
        self.job, self.name, self.id = job, name, id

    @property
    @abstractmethod
    def prefix(self) -> str:
        """The first words of GridJobId."""

    @abstractmethod
    def check(self) -> None:
        """Raise unless the service answers this user."""

    @abstractmethod
    def poll(self, max_age: float) -> RemoteStatus | None:
        """The job's status, up to `max_age` seconds old. None if the service does not have it
        yet."""

    @abstractmethod
    def submit(self) -> RemoteStatus:
        """Submit the job. Two calls must never run it twice, even if the first is under way."""

    def attach_resources(self) -> None:  # noqa: B027
        """Attach what can be attached only to a running job, such as addresses and volumes."""

    @abstractmethod
    def clear(self) -> bool:
        """Cancel the job if it lives, and remove its traces. True once that is done."""


def exited(code: int) -> Ended:
    return Ended(Usage(), Exit(code))


def failed(reason: str) -> Ended:
    return Ended(Usage(), fault=Fault(int(Hold.UNSPECIFIED), 0, reason))
