"""Checks the changes that a job makes to its own ad, as with condor_chirp.

A job may change only what its owner could. Its runner is not trusted to check that.
"""

import logging

from kuntur.errors import KunturError
from kuntur.manager.engine.engine import Engine
from kuntur.model.runs import Chirped, Report, Started, WorkerMessage
from kuntur.scheduler.requests import actions

log = logging.getLogger(__name__)


def without_forbidden_edits(engine: Engine, name: str, message: WorkerMessage) -> WorkerMessage:
    """Return the message, without its attribute changes if a rule or a limit forbids them."""
    if not (isinstance(message, Report) and isinstance(news := message.news, Chirped | Started)):
        return message
    machine = engine.state.machines.get(name) if news.attributes else None
    if job := machine and machine.runs.get(message.run):
        try:
            actions.check_own_edit(engine.state, engine.rules, job, news.attributes)
        except KunturError as error:
            log.warning("job %r may not change its ad so: %s", job, error.cause)
            news.attributes = {}
    return message
