"""HTCondor's `htcondor2` module, implemented on Kuntur's API."""

from kuntur.compat import lacking
from kuntur.compat.description import Submit
from kuntur.compat.events import JobEvent, JobEventLog, JobEventType
from kuntur.compat.schedd import Collector, DaemonType, JobAction, Schedd, SubmitResult
from kuntur.config.version import VERSION_LINE
from kuntur.config.version import platform_line as platform
from kuntur.errors import KunturError as HTCondorException
from kuntur.model.codes import Status as JobStatus

DaemonTypes = DaemonType

__all__ = [
    "Collector",
    "DaemonType",
    "DaemonTypes",
    "HTCondorException",
    "JobAction",
    "JobEvent",
    "JobEventLog",
    "JobEventType",
    "JobStatus",
    "Schedd",
    "Submit",
    "SubmitResult",
    "platform",
    "version",
]


def version() -> str:
    return VERSION_LINE


def __getattr__(name: str) -> object:
    raise lacking("htcondor2", name)
