"""Kuntur, a high-throughput batch system that reads HTCondor's submit files.

`kuntur.Pool` submits, queries and changes jobs, and `kuntur.Executor` runs functions as jobs.
"""

__version__ = "0.2.0"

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

TYPE_CHECKING = False  # Every command runs this file, so it imports nothing, not even `typing`.
if TYPE_CHECKING:
    from kuntur.library import (
        Batch,
        Event,
        EventLog,
        EventType,
        Executor,
        Expression,
        Job,
        JobError,
        KunturError,
        KunturWarning,
        Pool,
        Progress,
        Status,
    )
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'kuntur' has no attribute {name!r}")
        from kuntur import library

        return getattr(library, name)

    def __dir__():
        return [*globals(), *__all__]
