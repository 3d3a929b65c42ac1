"""Submits jobs for a Python program, with Python warnings where a command would print them."""

import warnings
from collections.abc import Sequence

from kuntur import config
from kuntur.client import submitting
from kuntur.client.pool import Pool
from kuntur.errors import KunturError
from kuntur.library.description import Description
from kuntur.macros import Definition
from kuntur.model.api import NewCluster


class KunturWarning(UserWarning):
    """What a command would print after WARNING."""


def read(
    pool: Pool,
    text: str,
    name: str,
    description: Description,
    *,
    before: Sequence[Definition] = (),
    is_file: bool = False,
    spool: bool = False,
) -> list[NewCluster]:
    submitter = submitting.Submitter(lambda: pool, config.load(), spool=spool)
    context = submitter.context()
    submission = submitter.submission(
        context, before=before, append=description.definitions, default=description.queue()
    )
    clusters = submission.read(text, name, is_file=is_file)
    if description.says_how_many and not submission.used_default:
        fix = "take the statement out, or leave out items and count"
        raise KunturError("there is a queue statement as well as items or a count", fix, name)
    _warn(context.warnings)
    return clusters


def queue(pool: Pool, clusters: list[NewCluster]) -> None:
    _warn(submitting.queue(pool, clusters))


def _warn(texts: list[str]) -> None:
    for text in texts:
        warnings.warn(text, KunturWarning, stacklevel=4)
