"""A GPU, and the result of looking for one vendor's GPUs."""

import os
from typing import NamedTuple

from kuntur.errors import KunturError

Properties = dict[str, str | int | float]


class Gpu(NamedTuple):
    """A whole GPU, or one MIG instance."""

    id: str  # As CUDA_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES takes it.
    properties: Properties
    # Its device nodes, without those that all GPUs need. MIG instances share their parent's.
    nodes: tuple[str, ...]
    number: int  # The vendor's number for it, or for its parent.
    aliases: tuple[str, ...] = ()  # Other names that select it, such as its parent's id.

    def is_named(self, name: str) -> bool:
        """Whether `name` is its number, or the start of its id or of an alias."""
        if name.isdecimal():
            return name == str(self.number)
        return any(one.lower().startswith(name.lower()) for one in (self.id, *self.aliases))


class Found(NamedTuple):
    """The GPUs that this process may use, and why others are missing."""

    gpus: list[Gpu]
    faults: list[KunturError]


def names_in(variable: str) -> list[str] | None:
    """The GPUs that a variable such as CUDA_VISIBLE_DEVICES lists. None if there is no limit."""
    listed = os.environ.get(variable)
    if listed is None and "SLURM_JOB_ID" in os.environ:  # Slurm sets none for a job with no GPU.
        listed = os.environ.get("SLURM_STEP_GPUS") or os.environ.get("SLURM_JOB_GPUS", "")
    return None if listed is None else listed.replace(",", " ").split()


def select(gpus: list[Gpu], names: list[str] | None) -> list[Gpu]:
    return [gpu for gpu in gpus if names is None or any(map(gpu.is_named, names))]
