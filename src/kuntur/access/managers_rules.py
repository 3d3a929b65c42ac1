"""Refuses requests on a submit host whose files have rules that the manager does not apply."""

import json
import time
from collections.abc import Awaitable, Callable

from kuntur.access.own_lists import CHANGES, READ_SECONDS
from kuntur.config import Config, protective, queue_rules
from kuntur.errors import KunturError
from kuntur.macros import Definition
from kuntur.model.access_protocol import Answer
from kuntur.net import accepted_settings

FOR_THE_HOST = ("settings", "reconfig", "open", "close", "whoami", "courier")


class ManagersRules:
    """Compares the rules again and again, since either host's files may change."""

    def __init__(self, ask: Callable[[], Awaitable[Answer]]) -> None:
        """`ask` requests the manager's settings."""
        self._ask, self._valid_until = ask, 0.0
        self._differing: list[Definition] = []

    async def check(self, operation: str) -> Answer | None:
        """Raise KunturError if a rule for this operation would not apply. If the manager cannot
        be asked, return the answer that says why."""
        if operation in FOR_THE_HOST:
            return None
        if self._differing or time.monotonic() > self._valid_until:
            own, lines = accepted_settings.load(), []
            if queue_rules.find(own):
                if (answer := await self._ask()).status != 200:
                    return answer
                lines = list(queue_rules.differing(own, Config.restore(**json.loads(answer.body))))
            self._differing, self._valid_until = lines, time.monotonic() + READ_SECONDS
        concerned = queue_rules.RULES if operation in CHANGES else queue_rules.READERS
        if lines := [line for line in self._differing if protective.matches(concerned, line.name)]:
            error = queue_rules.refusal(lines)
            raise KunturError(f"{error.where}: {error.cause}", f"an administrator must {error.fix}")
        return None
