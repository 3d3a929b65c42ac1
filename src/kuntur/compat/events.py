"""The bindings' `JobEventLog` and its events."""

import os
from collections.abc import Iterator, Mapping
from enum import IntEnum
from typing import Any, Self

from kuntur.library import Event, EventLog

_NAMES = """
    SUBMIT EXECUTE EXECUTABLE_ERROR CHECKPOINTED JOB_EVICTED JOB_TERMINATED IMAGE_SIZE
    SHADOW_EXCEPTION GENERIC JOB_ABORTED JOB_SUSPENDED JOB_UNSUSPENDED JOB_HELD JOB_RELEASED
    NODE_EXECUTE NODE_TERMINATED POST_SCRIPT_TERMINATED GLOBUS_SUBMIT GLOBUS_SUBMIT_FAILED
    GLOBUS_RESOURCE_UP GLOBUS_RESOURCE_DOWN REMOTE_ERROR JOB_DISCONNECTED JOB_RECONNECTED
    JOB_RECONNECT_FAILED GRID_RESOURCE_UP GRID_RESOURCE_DOWN GRID_SUBMIT JOB_AD_INFORMATION
    JOB_STATUS_UNKNOWN JOB_STATUS_KNOWN JOB_STAGE_IN JOB_STAGE_OUT ATTRIBUTE_UPDATE PRESKIP
    CLUSTER_SUBMIT CLUSTER_REMOVE FACTORY_PAUSED FACTORY_RESUMED NONE FILE_TRANSFER RESERVE_SPACE
    RELEASE_SPACE FILE_COMPLETE FILE_USED FILE_REMOVED DATAFLOW_JOB_SKIPPED COMMON_FILES
"""
JobEventType = IntEnum("JobEventType", _NAMES, start=0)  # type: ignore[misc]


class JobEvent(Mapping[str, Any]):
    """One event, as a mapping whose keys ignore letter case."""

    def __init__(self, event: Event, types: type[IntEnum] = JobEventType) -> None:
        self.type = types(event.type) if event.type < len(types) else event.type
        self.cluster, self.proc = event.cluster, event.proc
        self.timestamp = int(event.time.timestamp()) if event.time else 0
        self._text = event.text
        self._values = {
            "Cluster": event.cluster,
            "Proc": event.proc,
            "Subproc": 0,
            "EventTypeNumber": int(event.type),
            **({"EventTime": event.time.isoformat()} if event.time else {}),
            **event.details,
        }

    def __getitem__(self, key: str) -> Any:
        for name, value in self._values.items():
            if name.lower() == key.lower():
                return value
        raise KeyError(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __str__(self) -> str:
        return f"{self._text}\n"


class JobEventLog:
    """An iterator over the events of a log."""

    _types: type[IntEnum] = JobEventType

    def __init__(self, filename: str | os.PathLike[str]) -> None:
        self._log = EventLog(filename)
        self._events = self._log.follow()

    def events(self, stop_after: float | None = None) -> Self:
        self._events = self._log.follow(stop_after)
        return self

    def close(self) -> None:
        self._events = iter(())
        self._log.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> JobEvent:
        # After the timeout, events that are already in the log are still returned.
        return JobEvent(next(self._events, None) or next(self._log.read()), self._types)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
