"""The checks that every job must pass, whatever the configuration and whichever client sent it."""

import re
from collections.abc import Iterable, Iterator, Mapping

from kuntur.classad import UNDEFINED, Expr, Scope, load
from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt
from kuntur.model.api import Attributes, Block
from kuntur.model.attributes import JOB, SECONDS, Kind, check_value
from kuntur.model.codes import Status

# The pool sets these, and nothing changes them.
IDENTITY = frozenset(
    [
        "clusterid",
        "procid",
        "globaljobid",
        "owner",
        "user",
        "osuser",
        "scheddname",
        "qdate",
        "totalsubmitprocs",
        "mytype",
        "targettype",
        "servertime",
    ]
)
PRIVATE_PREFIX = "kuntur"  # The pool's own notes on a job, such as where its checkpoint is.
_TIME_LIMITS = ("batchruntime", "allowedjobduration", "allowedexecuteduration", "deferraltime")
_FIRST_STATUSES = (str(Status.IDLE.value), str(Status.HELD.value))


def check_attribute(name: str, texts: Iterable[str], kinds: Mapping[str, Kind] = JOB) -> None:
    """Refuse an invalid attribute name, and values with bad syntax or of the wrong type."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        cause = f"{excerpt(name)} cannot be the name of an attribute"
        raise KunturError(cause, "use letters, digits and _ only")
    has_kind = name.lower() in kinds
    for text in texts:
        try:
            item = load(text)
        except KunturError as error:
            raise KunturError(f"the value of {name}: {error.cause}", error.fix) from None
        if has_kind:
            check_value(name, item, kinds)


def check_time_limit(name: str, job: Scope) -> None:
    """Refuse a time limit such as `tomorrow`, which is an undefined attribute and sets no limit."""
    item = job.lookup(name.lower()) if name.lower() in _TIME_LIMITS else None
    if not isinstance(item, Expr) or item.kind != "name" or item.reads_clock:
        return
    if job.lookup(item.label.lower()) is None:
        cause = f"{name} cannot be {excerpt(item.text)}: the job has no such attribute"
        raise KunturError(cause, f"make it {SECONDS.wanted}")


def check_block(block: Block, first: int, given: Attributes) -> None:
    """Refuse a block that is malformed, is for another user, or has a status other than idle or
    held."""
    count = block["count"]
    if count < 1 or any(len(cells) != count for cells in block["columns"].values()):
        fix = "give it at least one job, and each column one cell for each job"
        raise KunturError(f"a block of {count} jobs is malformed", fix)
    seen = set()
    for name, texts in _texts(block, range(first, first + count)):
        key = name.lower()
        if key in seen:
            raise KunturError(f"a block has {name} twice", "names ignore case; send each once")
        seen.add(key)
        check_attribute(name, texts)
        if key == "jobstatus" and any(text not in _FIRST_STATUSES for text in texts):
            raise KunturError("a new job must be idle or held", "leave JobStatus out")
        if key == "owner" and any(load(t) not in (UNDEFINED, load(given["Owner"])) for t in texts):
            raise KunturError("a job cannot be queued for another user", "leave Owner out")


def _texts(block: Block, procs: range) -> Iterator[tuple[str, list[str]]]:
    for name, text in block["shared"].items():
        yield name, [text]
    for name, pieces in block["numbered"].items():
        # Only a number's size and its digits can break the syntax, as in 1e999 and 08.
        yield name, [str(proc).join(pieces) for proc in {*procs[:10], procs[-1]}]
    for name, cells in block["columns"].items():
        yield name, [cell for cell in dict.fromkeys(cells) if cell is not None]
