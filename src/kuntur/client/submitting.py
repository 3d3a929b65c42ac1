"""The two steps of every submission: reading it into clusters, and queueing those.

Whether the jobs are spooled is decided once, before they are read. `queue` follows their ads.
"""

import os
import time
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from itertools import count
from typing import Any

from kuntur.classad import parse_ad, unparse
from kuntur.client.pool import Pool, RefusedError, UnreachableError
from kuntur.config import Config
from kuntur.config.settings import site
from kuntur.config.settings.submit import WARN_ON_UNUSED_SUBMIT_FILE_MACROS
from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.macros import Definition
from kuntur.model.api import Attributes, NewCluster
from kuntur.submit.context import Context
from kuntur.submit.files import Files
from kuntur.submit.submission import Submission

SPOOLED = "StageInFinish"  # As in `transfer.sandbox.spec`, which is slow to import.
KEPT_SECONDS = 10 * 86400
# What -spool puts before the submit file's first line. Results that nobody fetched never expire.
SPOOL_LINES = (
    f"MY.{SPOOLED} = $(SUBMIT_TIME)",
    "leave_in_queue = JobStatus == 4 && "
    f"(StageOutFinish =?= undefined || time() - CompletionDate < {KEPT_SECONDS})",
)


class UnknownOutcomeError(UnreachableError):
    """The pool did not say whether it queued the jobs."""


class Submitter:
    """Reads submissions for one pool.

    `connect` is called as late as possible, and never in a dry run.
    """

    def __init__(
        self,
        connect: Callable[[], Pool],
        config: Config,
        *,
        spool: bool = False,
        dry_run: bool = False,
    ) -> None:
        self.pool = cache(connect)
        self.config = config
        self._spool = spool
        self._dry_run = dry_run
        self._extended_commands = cache(self._ask_extended_commands)

    @cached_property
    def spools(self) -> bool:
        """Whether jobs are spooled. A remote user's always are: no submit host sees their files."""
        return self._spool or (not self._dry_run and self.pool().is_remote)

    @property
    def first_lines(self) -> Sequence[str]:
        return SPOOL_LINES if self.spools else ()

    def context(self, directory: str = "", *, cluster: int = 0, **options: bool) -> Context:
        """Make the context of one submission, which collects its warnings.

        `cluster` is an id that is already reserved, and `options` are passed to Context.
        """
        reserve = count(1).__next__ if self._dry_run else lambda: self.pool().reserve()
        return Context(
            config=self.config,
            files=Files(directory or os.getcwd()),
            environment=os.environ,
            user=system.user_name(),
            now=time.time(),
            new_cluster=lambda: cluster or reserve(),
            extended_commands=self._extended_commands,
            dry_run=self._dry_run,
            **options,
        )

    def submission(
        self, context: Context, *, before: Sequence[str | Definition] = (), **options: Any
    ) -> Submission:
        """Make the reader of one submit description. `options` are passed to Submission."""
        options.setdefault("warn_unused", self.config[WARN_ON_UNUSED_SUBMIT_FILE_MACROS])
        return Submission(context, before=[*self.first_lines, *before], **options)

    def refuse_spooling(self, what: str) -> None:
        """Raise if jobs are spooled, for a job that must run among the user's own files."""
        if self.spools:
            cause = f"{what} is not implemented for remote users: its files cannot be spooled"
            raise KunturError(cause, "log in to a submit host, and submit it there")

    def _ask_extended_commands(self) -> Attributes:
        if not self._dry_run:
            return self.pool().site()["extended_commands"]
        samples = parse_ad(self.config[site.EXTENDED_SUBMIT_COMMANDS])
        return {name: unparse(sample) for name, sample in samples.items()}


def scheduler_job(name: str, *, exit_policy: str) -> dict[str, str]:
    """Return the submit commands of a job that runs one of Kuntur's own programs.

    When the job is removed, the program gets SIGUSR1, and time to clean up.
    """
    return {
        "universe": "scheduler",
        "batch_name": name,
        "on_exit_remove": exit_policy,
        "remove_kill_sig": "SIGUSR1",
        "want_graceful_removal": "true",
    }


def is_spooled(cluster: NewCluster) -> bool:
    return any(block["shared"].get(SPOOLED, "0") != "0" for block in cluster["blocks"])


def queue(pool: Pool, clusters: list[NewCluster]) -> list[str]:
    """Copy the inputs of spooled clusters, queue all clusters or none, and return the warnings."""
    if not (spooled := list(filter(is_spooled, clusters))):
        return _send(pool, clusters) if clusters else []
    from kuntur.client import spooling

    spooling.copy_inputs(pool, spooled)
    try:
        return _send(pool, clusters)
    except RefusedError:  # After any other failure, the jobs may be queued and need the copies.
        spooling.delete_inputs(pool, spooled)
        raise


def _send(pool: Pool, clusters: list[NewCluster]) -> list[str]:
    try:
        return pool.submit(clusters)
    except RefusedError:
        raise
    except KunturError as error:
        id = clusters[0]["id"]
        cause = f"it is not known whether cluster {id} was queued: {error.cause}"
        look = f"check `condor_q {id}` and `condor_history {id}` before you submit again"
        raise UnknownOutcomeError(cause, "; ".join(filter(None, (error.fix, look)))) from None
