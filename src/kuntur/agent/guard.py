"""Keeps an unexpected error in one message from stopping the agent. Its job is held instead."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kuntur.model.codes import Hold
from kuntur.model.runs import Evicting, Fault, ForgetRun

log = logging.getLogger(__name__)


class Guard:
    def __init__(self, tell: Callable[[object], None], obey: Callable[[ForgetRun], None]) -> None:
        """`tell` sends to the manager, and `obey` straight to the runners."""
        self._tell = tell
        self._obey = obey

    @contextmanager
    def handling(self, message: object) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            kind = type(message).__name__
            log.exception("a %s message could not be handled", kind)
            if isinstance(message, ForgetRun):  # A hold would only bring this order again.
                with suppress(Exception):
                    self._obey(message)
            else:
                self.hold(getattr(message, "run", 0), f"its {kind} message raised {error!a:.200}")

    def hold(self, run: int, cause: str) -> bool:
        """Have the manager hold the job of a run, and end the run. It fits `on_bad_message`."""
        if run:
            self._tell(holding(run, cause))
        return True


def holding(run: int, cause: str) -> Evicting:
    return Evicting(run, cause, 0, Fault(Hold.INTERNAL_ERROR.value, 0, cause))
