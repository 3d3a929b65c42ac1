"""Words for what came of asking machines, for the commands that ask them."""

from kuntur.cli.arguments.options import Arguments, Option
from kuntur.model.fleet import Outcome, Question, Result, Survey

MOST_NAMES = 10
TIMEOUT = Option("timeout", "SECONDS", "Wait this long for the machines. The default is 30.")
WORDS: dict[Result, str] = {
    "ok": "applied",
    "needs_restart": "needs a restart",
    "refused": "refused",
    "not_connected": "not connected",
    "no_answer": "no answer",
    "too_old": "too old to ask",
}


def request(question: Question, arguments: Arguments) -> Survey:
    seconds = arguments.integer("timeout")
    return {"question": question} if seconds is None else {"question": question, "seconds": seconds}


def describe(outcome: Outcome) -> str:
    return ": ".join(filter(None, (WORDS[outcome["result"]], outcome.get("cause"))))


def listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more
