"""Which pool a command talks to."""

from kuntur.cli.options import Arguments, Option
from kuntur.client.pool import Pool

POOL_OPTIONS = (
    Option("name", "NAME", "The access point to ask."),
    Option("pool", "HOST", "The pool to ask."),
)


def connect(arguments: Arguments | None = None) -> Pool:
    return Pool()
