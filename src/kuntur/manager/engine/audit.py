"""The audit log: a line of JSON for each administrative act, done or refused."""

import datetime
import json
import logging

from kuntur.model.identity import Caller

log = logging.getLogger(__name__)


class Audit:
    """Appends to the audit log. With no path, nothing is written."""

    def __init__(self, path: str = "") -> None:
        self._path = path

    def record(self, caller: Caller, act: str, allowed: bool, /, **details: object) -> None:
        now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        who = {"time": now, "user": caller.name, "host": caller.peer.name}
        line = json.dumps({**who, "act": act, "allowed": allowed, **details})
        if not allowed:
            log.warning("refused: %s", line)
        try:
            if self._path:
                with open(self._path, "a") as file:
                    print(line, file=file)
        except OSError as error:  # A full disk must not keep an administrator from fixing it.
            log.error("cannot add to the audit log (%s): %s", error.strerror, line)
