"""The part of the HTTP API by which a provisioner adds machines to a pool, and removes them."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from kuntur.model.runs import Advertise

MAX_WANTED = 100  # More are asked for as these arrive.

MachineState = Literal["idle", "busy", "leaving", "away"]


class AskDemand(Struct):
    """`demand` answers with `Demand`, and forgets the borrowed machines that are not `alive`."""

    job: int  # The cluster of the job that asks. The offer holds while that is in the queue.
    domain: str  # Its machines are named SOMETHING.DOMAIN.
    alive: list[str]
    machine: Advertise  # What one more would be like.
    most: Annotated[int, Meta(ge=0, le=MAX_WANTED)]
    note: str  # For the owners of the jobs that wait for these machines.


class Demand(Struct):
    """The answer to `demand`."""

    wanted: int  # How many more machines the waiting jobs would fill.
    machines: dict[str, MachineState]
    sample: Advertise | None = None  # The one that joined last.


class Occupancy(Struct):
    """The answer to `occupancy`, about the caller's own machine."""

    runs: int
    idle_seconds: float
    lease_seconds: float
    is_drained: bool = False
