"""Questions that the manager puts to agents for an administrator, and their answers."""

from typing import Literal, NotRequired, TypedDict

from kuntur.errors import KunturError

Question = Literal["reconfig", "settings", "doctor"]
Result = Literal["ok", "needs_restart", "refused", "not_connected", "no_answer", "too_old"]


class Survey(TypedDict):
    """`survey` asks machines side by side, and answers with `Surveyed`. It selects machines as
    `manage` does. `reconfig` makes each apply the head's settings and its own files."""

    question: Question
    names: NotRequired[list[str]]
    all: NotRequired[bool]
    constraint: NotRequired[str]
    seconds: NotRequired[float]  # How long to wait for the answers.


class Finding(TypedDict):
    """One result of a check of `kuntur doctor`."""

    check: str
    level: Literal["ok", "skipped", "warning", "error"]
    text: str
    fix: str


class Settings(TypedDict):
    """A configuration. Each definition is a name, its unexpanded text and its place."""

    files: list[str]
    definitions: list[tuple[str, str, str]]


class Outcome(TypedDict):
    """What came of asking one machine."""

    result: Result
    cause: NotRequired[str]
    fix: NotRequired[str]
    warnings: NotRequired[list[str]]  # For `reconfig`.
    settings: NotRequired[Settings]
    findings: NotRequired[list[Finding]]


class Surveyed(TypedDict):
    """The answer to `survey`."""

    machines: dict[str, Outcome]
    warnings: list[str]


def refused(error: KunturError) -> Outcome:
    cause = f"{error.where}: {error.cause}" if error.where else error.cause
    return Outcome(result="refused", cause=cause, fix=error.fix)
