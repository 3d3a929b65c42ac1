"""The base class of the java and vm universes."""

from abc import ABC, abstractmethod

from kuntur.agent.protocol import Runtimes
from kuntur.classad import Ad
from kuntur.host.spawn import Launch
from kuntur.model.api import Attributes
from kuntur.model.codes import Hold
from kuntur.model.runs import Exit
from kuntur.transfer.sandbox.sandbox import Sandbox, TransferError


class Engine(ABC):
    """Builds a job's command, and interprets its exit. A TransferError from it holds the job."""

    overhead_mib = 0  # Memory that it may use beyond the job's request.

    def __init__(self, job: Ad, sandbox: Sandbox, scratch: str, runtimes: Runtimes) -> None:
        self.job, self.sandbox, self.scratch, self.runtimes = job, sandbox, scratch, runtimes
        self.attributes: Attributes = {}  # For the job's ad, once it has ended.

    @abstractmethod
    def command(self, plain: Launch, memory_mib: int) -> list[str]:
        """The command that runs the job, whose inputs are in place. `memory_mib` is its limit, or
        0."""

    @abstractmethod
    def interpret(self, exit: Exit) -> Exit:
        """How the job ended, given how the process did."""

    def failure(self, what: str, fix: str = "") -> TransferError:
        said = self.sandbox.last_errors()
        sentences = [f"{what}: {said}" if said else what, *filter(None, [fix])]
        return TransferError(Hold.FAILED_TO_CREATE_PROCESS, 0, ". ".join(sentences))
