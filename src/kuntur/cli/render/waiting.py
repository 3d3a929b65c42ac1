"""--wait: follows clusters to their end, and gives their exit status."""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from typing import BinaryIO

from kuntur.batches.counting import add_up, ended, tallies
from kuntur.cli.arguments.options import warn
from kuntur.cli.render.progress import Display
from kuntur.cli.render.sources import Jobs
from kuntur.cli.render.tables import printable
from kuntur.client.pool import Pool
from kuntur.host.backoff import backoff
from kuntur.model import api
from kuntur.model.batches import FAILED, Tally

FIRST_PAUSE, LONGEST_PAUSE = 0.01, 0.25
PLAIN_LINE_SECONDS = 5
MAX_LISTED = 10
UNSUCCESSFUL = f"JobStatus == 3 || JobStatus == 5 || ({FAILED})"

Polls = Iterator[tuple[list[Tally], bool]]


def wait(
    pool: Pool, clusters: list[int], streams: tuple[str, str] | None = None, *, fetch: bool = False
) -> int:
    """Wait for clusters to end, show their progress, and return their exit status.

    `streams` are a single job's output and error files, which are shown in place of a bar. With
    `fetch`, the outputs of spooled jobs are fetched at the end.
    """
    select = api.Selection(ids=list(map(str, clusters)))
    try:
        polls = _polls(pool.for_waiting(), select, fetch=fetch)
        if streams:
            _stream(polls, streams)
        else:
            _show_progress(polls, select)
    except KeyboardInterrupt:
        ids = " ".join(select["ids"])
        print(f"\nThe jobs continue. To stop them: condor_rm {ids}", file=sys.stderr)
        raise
    return _status(pool, select, quiet=bool(streams))


def _polls(pool: Pool, select: api.Selection, *, fetch: bool) -> Polls:
    """Yield the job counts again and again, each with whether all jobs have ended or are held."""
    pauses, is_over = backoff(FIRST_PAUSE, 1.2, LONGEST_PAUSE), False
    while not is_over:
        counts = add_up(found := tallies(pool, select))
        is_over = ended(counts) + counts["held"] == counts.total()
        if is_over and fetch:
            from kuntur.client import spooling

            spooling.fetch_all(pool, {**select, "constraint": "JobStatus == 4"}, warn)
        yield found, is_over
        time.sleep(0 if is_over else next(pauses))


def _show_progress(polls: Polls, select: api.Selection) -> None:
    live, shown = sys.stderr.isatty(), 0.0
    with Display(sys.stderr, live=live) as display:
        for found, is_over in polls:
            if live or is_over or time.monotonic() > shown + PLAIN_LINE_SECONDS:
                display.show({found[0]["batch_name"] or select["ids"][0]: add_up(found)})
                shown = time.monotonic()


def _stream(polls: Polls, paths: tuple[str, str]) -> None:
    offsets = dict.fromkeys(paths, 0)
    for _ in polls:
        for path, target in zip(paths, (sys.stdout.buffer, sys.stderr.buffer), strict=True):
            offsets[path] = _copy_new_bytes(path, offsets[path], target)


def _copy_new_bytes(path: str, offset: int, target: BinaryIO) -> int:
    """Copy a file from `offset` on to `target`, and return the next offset."""
    if not os.path.exists(path):
        return 0
    with open(path, "rb") as file:
        # A job that was evicted starts its file again.
        file.seek(offset if os.fstat(file.fileno()).st_size >= offset else 0)
        shutil.copyfileobj(file, target)
        target.flush()
        return file.tell()


def _status(pool: Pool, select: api.Selection, quiet: bool) -> int:
    """List the jobs that did not succeed, and return an exit status.

    The status is that of the first failed job, as a shell would give it, or 1 if it never exited.
    """
    unsuccessful = api.Selection(ids=select["ids"], constraint=UNSUCCESSFUL)
    columns = ["ClusterId", "ProcId", "JobStatus", "HoldReason ?: RemoveReason", "Err"]
    columns += ["ExitCode", "ExitSignal"]
    rows = [
        row for kind in ("queue", "history") for row in Jobs(pool, kind, unsuccessful).rows(columns)
    ]
    status, lines = 0, {}
    for cluster, proc, state, reason, errors, code, signal in sorted(rows, key=_failures_first):
        if state != 4:
            text, own = f"{'is held' if state == 5 else 'was removed'}: {reason}", 1
        elif isinstance(signal, int):
            text, own = f"was killed by signal {signal}", 128 + signal
        else:
            text, own = f"exited with code {code}", code if isinstance(code, int) and code else 1
        status = status or own
        if not (quiet and state == 4 and signal is None):
            see = f"; see {errors}" if state == 4 and not quiet and errors != os.devnull else ""
            lines[cluster, proc] = f"Job {cluster}.{proc} {text}{see}"
    for line in list(lines.values())[:MAX_LISTED]:
        print(printable(line), file=sys.stderr)
    if status and not quiet:
        again = "; ".join(f"kuntur rerun {id}" for id in sorted({str(id) for id, _ in lines}))
        print(f"{len(lines)} job(s) did not succeed. To try them again: {again}", file=sys.stderr)
    return status


def _failures_first(row: list[api.Cell]) -> tuple[object, ...]:
    return row[2] != 4, row[0], row[1]
