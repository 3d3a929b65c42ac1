"""The Python API. Programs take these names from `kuntur` itself."""

from kuntur.errors import KunturError
from kuntur.library.batch import Batch, Progress
from kuntur.library.events import Event, EventLog
from kuntur.library.executor import Executor
from kuntur.library.job import Job, JobError
from kuntur.library.pool import Pool
from kuntur.library.submitting import KunturWarning
from kuntur.library.values import Expression
from kuntur.model.codes import Event as EventType
from kuntur.model.codes import Status

__all__ = [
    "Batch",
    "Event",
    "EventLog",
    "EventType",
    "Executor",
    "Expression",
    "Job",
    "JobError",
    "KunturError",
    "KunturWarning",
    "Pool",
    "Progress",
    "Status",
]
