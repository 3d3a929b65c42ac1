"""kuntur remove-user."""

import sys
from typing import cast

from kuntur.cli.arguments.connect import connect
from kuntur.cli.arguments.options import Command, Option, warn
from kuntur.errors import KunturError
from kuntur.model import api

REMOVE_USER = Command(
    "kuntur remove-user NAME [-yes]",
    "Remove a user who has left: their access, jobs, spool, credentials, tokens and priority.\n"
    "History and the user's own directories stay. Without -yes, it only says what it would delete.",
    [Option("yes", "", "Delete it. This cannot be undone.")],
)


def main(argv: list[str]) -> int:
    arguments = REMOVE_USER.parse(argv)
    if len(arguments.words) != 1:
        raise KunturError("name one user", f"usage: {REMOVE_USER.usage}")
    name, pool = arguments.words[0], connect()
    plan = cast(api.UserRemoved, pool.call("remove_user", {"name": name, "dry_run": True}))
    if not (plan["jobs"] or plan["tokens"] or plan["accounts"]):
        warn(f"the pool has no job, token or priority record of {name}; check the spelling")
    print(
        f"Removing {name} revokes their access, and deletes:\n"
        f"  jobs in the queue: {plan['jobs']:,}\n"
        f"  tokens: {', '.join(plan['tokens']) or 'none'}\n"
        f"  priority records: {', '.join(plan['accounts']) or 'none'}\n"
        f"  their spool, with unfetched results, and credentials on: {', '.join(plan['hosts'])}\n"
        "History, accounting and their own directories stay.",
        flush=True,
    )
    if not arguments.has("yes"):
        print(f"Nothing was changed. To go on, run: kuntur remove-user {name} -yes")
        return 0
    pending = cast(api.UserRemoved, pool.call("remove_user", {"name": name}))["pending"]
    for host, why in pending.items():
        print(f"The files on {host} are not deleted yet: {why}.", file=sys.stderr)
    print(f"{name} is removed." + " The pool keeps trying to delete the rest." * bool(pending))
    return 1 if pending else 0
