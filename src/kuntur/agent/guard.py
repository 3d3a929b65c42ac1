"""Keeps an unexpected error in one message from stopping the agent. Its job is held instead."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kuntur.model.codes import Hold
from kuntur.model.runs import Evicting, Fault, ForgetRun

log = logging.getLogger(__name__)


class Guard:
    """Catches an error in the handling of a message, and has the job of that message held."""

    def __init__(
        self, send_to_manager: Callable[[object], None], send_to_runner: Callable[[ForgetRun], None]
    ) -> None:
        """`send_to_runner` must bypass the owner's policy, which may be what failed."""
        self._send_to_manager = send_to_manager
        self._send_to_runner = send_to_runner

    @contextmanager
    def handling(self, message: object) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            kind = type(message).__name__
            log.exception("a %s message could not be handled", kind)
            if isinstance(message, ForgetRun):  # A hold would only bring this order again.
                with suppress(Exception):
                    self._send_to_runner(message)
            else:
                self.hold(getattr(message, "run", 0), f"its {kind} message raised {error!a:.200}")

    def hold(self, run: int, cause: str) -> bool:
        """Have the manager hold the job of a run, and end the run. It fits `on_bad_message`."""
        if run:
            self._send_to_manager(holding(run, cause))
        return True


def holding(run: int, cause: str) -> Evicting:
    """The report that asks the manager to hold a run's job for an internal error."""
    return Evicting(run, cause, 0, Fault(Hold.INTERNAL_ERROR.value, 0, cause))
