"""The part of the HTTP API that is about clusters and job sets as wholes."""

from typing import Literal, NotRequired, TypedDict

from kuntur.model.api import Block

Outcome = Literal["succeeded", "failed", "removed"]

# Constraints on jobs.
EXITED_BADLY = "ExitCode =!= (JobSuccessExitCode ?: 0)"
FAILED = f"JobStatus == 4 && {EXITED_BADLY}"


class Tally(TypedDict):
    """A cluster's jobs, counted by outcome, or else by status, each in lower case."""

    cluster: int
    owner: str
    batch_name: str
    log: str
    submitted: int
    counts: dict[str, int]  # Jobs that are yet to be materialized are idle.
    awaits: list[str]
    nodes: NotRequired[dict[str, int]]  # Of a DAG's own job: succeeded, failed and total.
    dag: NotRequired[int]  # Of a node: its DAG's job.


class Tallies(TypedDict):
    """The answer to `tallies`, which takes a `Selection` and ignores constraints. It has the
    clusters in the queue, and those that have left it if they are named by id."""

    clusters: list[Tally]


class JobSet(TypedDict):
    """One job set, with its jobs counted."""

    owner: str
    name: str
    counts: dict[str, int]  # As in a Tally.
    clusters: list[tuple[int, int]]  # Those in the queue, and how many jobs each has in all.


class JobSets(TypedDict):
    """The answer to `job_sets`, which takes a `Selection` of owners."""

    sets: list[JobSet]


class ClusterId(TypedDict):
    """A request that names one cluster."""

    cluster: int


class Original(TypedDict):
    """The answer to `original`: one of the caller's clusters as it was admitted."""

    blocks: list[Block]
    never_made: int  # So many jobs at its end were removed before they were materialized.
