"""The limit on the size of one submission, which both the client and the manager check."""

from kuntur.errors import KunturError
from kuntur.model.api import Block

MAX_DESCRIBED_JOBS = 10_000_000  # In a submission whose jobs are materialized late.


def is_late(blocks: list[Block]) -> bool:
    """Whether a cluster asks for late materialization."""
    names = {name.lower() for block in blocks[:1] for name in block["shared"]}
    return not names.isdisjoint(("jobmaterializelimit", "jobmaterializemaxidle"))


def check_submission(jobs: int, most: int) -> None:
    """Refuse a submission of more jobs than `most`, which is MAX_JOBS_PER_SUBMISSION."""
    if jobs > most:
        raise KunturError(
            f"{jobs:,} jobs are more than the {most:,} that one submission may have",
            "submit them in parts, or raise MAX_JOBS_PER_SUBMISSION",
        )
