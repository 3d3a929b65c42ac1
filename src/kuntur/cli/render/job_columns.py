"""The columns of the tables that have a row for each job."""

from kuntur.cli.render.sources import plain
from kuntur.cli.render.tables import Column, date, duration, number, text_or
from kuntur.model.api import Cell

_STATES: dict[object, str] = {1: "I", 2: "R", 3: "X", 4: "C", 5: "H", 7: "S"}


def _queue_id(cluster: Cell, proc: Cell) -> str:
    return f"{cluster!s:>4}.{proc}"


def _state(status: int) -> str:
    return _STATES.get(status, "?")


def _universe(code: Cell) -> str:
    from kuntur.model.codes import Universe

    return next((universe.name.title() for universe in Universe if universe == code), plain(code))


def _run_time(status: int, last: Cell, started: Cell, now: Cell) -> str:
    """Format the time of the current run so far, or else the time that the last run took."""
    if _state(status) in "RS" and isinstance(started, int) and isinstance(now, int):
        return duration(now - started)
    return duration(last or 0)


def _size(used_mib: Cell, image_kib: Cell) -> str:
    image = image_kib / 1024 if isinstance(image_kib, int | float) else 0
    size = used_mib if isinstance(used_mib, int | float) else image
    return f"{size:.1f}" if size < 100 else f"{size:.0f}"


def _command_line(command: Cell, old_arguments: Cell, arguments: Cell) -> str:
    return f"{command} {old_arguments or arguments or ''}"


def _description(description: Cell, command: Cell, *arguments: Cell) -> str:
    if description:
        return f"({description})"
    return _command_line(plain(command).rpartition("/")[2], *arguments).rstrip()


def _grid_status(status: int, remote: Cell) -> str:
    """Return the job's state in the remote system, unless the job is held or removed here."""
    ours = {"H": "HELD", "X": "REMOVED"}.get(_state(status))
    return ours or (remote if isinstance(remote, str) else "IDLE")


def _remote_id(id: Cell) -> str:
    return id.rpartition(" ")[2] if isinstance(id, str) else "?"


_IDS = ("ClusterId", "ProcId")
_COMMAND = ("Cmd", "Args", "Arguments")
_OWNER = Column("OWNER", "Owner", width=14)
_STATE = Column("ST", "JobStatus", _state)
_WHOSE = (Column(" ID", _IDS, _queue_id, 8), _OWNER)
_TIMES = (
    Column("  SUBMITTED", "QDate", date),
    Column(
        "    RUN_TIME",
        ("JobStatus", "LastRemoteWallClockTime", "JobCurrentStartDate", "ServerTime"),
        _run_time,
        right=True,
    ),
)

QUEUED = (
    *_WHOSE,
    *_TIMES,
    _STATE,
    Column("PRI", "JobPrio"),
    Column("SIZE", ("MemoryUsage", "ImageSize"), _size, right=True),
    Column("CMD", ("JobDescription", *_COMMAND), _description),
)
RUNNING = (*_WHOSE, *_TIMES, Column("HOST(S)", "RemoteHost", text_or("?")))
HELD = (
    *_WHOSE,
    Column("HELD_SINCE", "EnteredCurrentStatus", date, 11),
    Column("HOLD_REASON", "HoldReason"),
)
IDLE = (
    *_WHOSE,
    Column("UNIVERSE", "JobUniverse", _universe, 9),
    Column("CPUS", "RequestCpus", number("%d"), right=True),
    Column("MEMORY", "RequestMemory", number("%d"), right=True),
    Column("STARTS", "NumJobStarts", number("%d", "0"), right=True),
    Column("LAST_HOST", "LastRemoteHost"),
)
GRID = (
    *_WHOSE,
    Column("STATUS", ("JobStatus", "GridJobStatus"), _grid_status, 10),
    Column("GRID_RESOURCE", "GridResource"),
    Column("GRID_JOB_ID", "GridJobId", _remote_id),
)
ENDED = (
    Column(" ID", _IDS, "{}.{}".format, 7),
    _OWNER,
    Column("SUBMITTED", "QDate", date, 11),
    Column("RUN_TIME", "RemoteWallClockTime", lambda took: duration(took or None), 12, right=True),
    _STATE,
    Column("COMPLETED", "CompletionDate", date, 11),
    Column("CMD".ljust(15), _COMMAND, _command_line),
)
