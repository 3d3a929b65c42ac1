"""Commands of the form `htcondor NOUN VERB`, which are also `kuntur NOUN VERB`."""

from collections.abc import Callable

from kuntur.cli.arguments.options import version_text
from kuntur.errors import KunturError, did_you_mean

Verbs = dict[str, tuple[Callable[[list[str]], int], str]]


def dispatch(noun: str, verbs: Verbs, argv: list[str]) -> int:
    """Run the verb that `argv` starts with, or print the help or the version."""
    if not argv or argv[0].lstrip("-") in ("h", "help"):
        print(f"Usage: htcondor {noun} VERB [-help]\n\nVerbs:")
        print("\n".join(f"  {verb:8} {about}" for verb, (_, about) in verbs.items()))
        return 0
    if argv[0].lstrip("-") == "version":
        print(version_text())
        return 0
    if argv[0] not in verbs:
        guess = did_you_mean(argv[0], list(verbs))
        fix = f"did you mean {guess}?" if guess else f"use one of {', '.join(verbs)}"
        raise KunturError(f"there is no command {noun} {argv[0]}", fix)
    return verbs[argv[0]][0](argv[1:])
