"""Who may read, change and administer the pool. A list that is empty has no effect."""

import re

from kuntur.config.setting import Setting, words
from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt


def patterns(text: str) -> list[str]:
    """A list of `user@domain/host`, of which each entry may have only the user or the host."""
    for word in (found := words(text)):
        if not re.fullmatch(r"[\w*@./:\[\]$-]+", word):
            kind = "a netgroup, which is not implemented" if "+" in word else "no user or host"
            fix = "write entries such as ana@*, */*.example.org or 10.0.0.0/8"
            raise KunturError(f"{excerpt(word)} is {kind}", fix)
    return found


ALLOW_WRITE = Setting(
    "ALLOW_WRITE", patterns, "", "Only these users and hosts may submit or change jobs."
)
DENY_WRITE = Setting(
    "DENY_WRITE", patterns, "", "These users and hosts may not submit or change jobs."
)
ALLOW_READ = Setting(
    "ALLOW_READ",
    patterns,
    "",
    "Only these users and hosts, and those in ALLOW_WRITE, may see the queue and the machines.",
)
DENY_READ = Setting(
    "DENY_READ", patterns, "", "These users and hosts may neither see nor change the queue."
)
ALLOW_ADMINISTRATOR = Setting(
    "ALLOW_ADMINISTRATOR",
    patterns,
    "",
    "More administrators, besides POOL_ADMINISTRATORS. Only entries with a user's full name count.",
)
DENY_ADMINISTRATOR = Setting(
    "DENY_ADMINISTRATOR",
    patterns,
    "",
    "These users and hosts are no administrators. Root on the manager's host is exempt.",
)
