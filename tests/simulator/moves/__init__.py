"""All that can happen in a simulation, by subject, each with what must hold meanwhile."""

from simulator import promises
from simulator.moves import (
    batches,
    bulk,
    faults,
    hosts,
    life,
    machines,
    matching,
    quotas,
    sharing,
    short_jobs,
    site,
    talk,
    universes,
    users,
)

ALL_ARE_DECLARED = (
    *(promises, life, users, faults, machines, matching, sharing),
    *(universes, batches, bulk, short_jobs, talk, site, hosts, quotas),
)
