"""Connects a command to the pool that its options select."""

from kuntur.cli.arguments.options import Arguments, Option
from kuntur.client import finding
from kuntur.client.pool import Pool

POOL = Option("pool", "HOST", "Use the pool whose manager is on HOST. You must have joined it.")
POOL_OPTIONS = (Option("name", "HOST", "Use only this submit host.", aliases=("n",)), POOL)


def connect(arguments: Arguments | None = None, *options: Option) -> Pool:
    """Return the pool that -pool and -name select.

    Pass `options` if the command uses other options than POOL_OPTIONS for this.
    """
    given = {o.name: arguments.last(o.name) for o in options or POOL_OPTIONS} if arguments else {}
    pool = finding.find(given.pop("pool", None))
    for option, name in given.items():
        if name:
            finding.select_submit_host(pool, name, f"-{option}")
    return pool
