"""Takes the secrets of jobs' environments out of the records that history keeps."""

import struct
from itertools import accumulate, pairwise

from kuntur.classad import load, unparse
from kuntur.model import secrets
from kuntur.model.api import Block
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


def clear_description(description: Description) -> bool:
    """Remove an ended cluster's secrets in place. Return whether there were any."""
    packed = [
        (name, column)
        for columns in description.columns.values()
        for name, column in columns.items()
        if secrets.is_environment(name) and secrets.may_have_secrets(column.texts)
    ]
    tables = [Block(count=0, shared={}, numbered={}, columns={n: _texts(c)}) for n, c in packed]
    if not secrets.remove_from([*description.blocks, *tables]):
        return False
    for (name, column), table in zip(packed, tables, strict=True):
        texts = [text or "" for text in table["columns"][name]]
        column.texts = "".join(texts)
        column.starts = struct.pack(f"<{len(texts) + 1}I", *accumulate(map(len, texts), initial=0))
    return True


def _texts(column: PackedColumn) -> list[str | None]:
    """The distinct texts of a column."""
    starts = (start for (start,) in struct.iter_unpack("<I", column.starts))
    return [column.texts[start:end] for start, end in pairwise(starts)]
