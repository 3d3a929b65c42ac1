"""Takes the secrets of jobs' environments out of the records that history keeps."""

import struct
from collections.abc import Generator
from itertools import accumulate, pairwise

from kuntur.classad import load, unparse
from kuntur.model import secrets
from kuntur.model.records import ClusterRecord, Description, JobRecord, PackedColumn


def cleared_job(job: JobRecord) -> JobRecord:
    """Return a finished job's record without the secrets that an edit has put into it."""
    columns = job.columns or {}
    if not (keys := [key for key in secrets.KEYS if key in job.own or key in columns]):
        return job

    def cleared(key: str, item: object) -> object:
        text = unparse(item) if item is not None else ""  # type: ignore[arg-type]
        return item if (new := text and secrets.without_secrets(key, text)) == text else load(new)

    own = job.own | {key: cleared(key, job.own[key]) for key in keys if key in job.own}
    cells = {key: [cleared(key, one) for one in columns[key]] for key in keys if key in columns}
    return JobRecord(
        job.cluster, job.proc, job.status, own, job.run, job.count, columns | cells or None
    )


def clear_edits(record: ClusterRecord) -> ClusterRecord:
    """Clear the edits that earlier releases stored in a cluster's record."""
    for name in filter(secrets.is_environment, record.edits):
        record.edits[name] = secrets.without_secrets(name.lower(), record.edits[name])
    return record


def clear_description(description: Description) -> Generator[None, None, bool]:
    """Remove an ended cluster's secrets in place, and yield after each short slice of work.
    Return whether there were any."""
    found = False
    for block in description.blocks:
        found |= secrets.remove_from(block)
        yield
    for columns in description.columns.values():
        for name in filter(secrets.is_environment, columns):
            found |= yield from _clear_column(name.lower(), columns[name])
    return found


def _clear_column(key: str, column: PackedColumn) -> Generator[None, None, bool]:
    texts, old = [], column.texts
    for start, end in pairwise(start for (start,) in struct.iter_unpack("<I", column.starts)):
        texts.append(secrets.without_secrets(key, old[start:end]) if start < end else "")
        yield
    column.texts = "".join(texts)
    column.starts = struct.pack(f"<{len(texts) + 1}I", *accumulate(map(len, texts), initial=0))
    return column.texts != old
