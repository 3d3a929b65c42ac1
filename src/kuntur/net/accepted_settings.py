"""The settings for the processes that get no reconfiguration, such as runners and couriers.

They read the files themselves. While those hold an edit that the daemons would refuse, they use the
settings that the agent accepted last, so that no part of such an edit takes effect.
"""

import contextlib
import json
import logging
from typing import Any

from kuntur import config
from kuntur.config import Config, advice, settings
from kuntur.errors import KunturError
from kuntur.host import membership
from kuntur.host.home import Home

FILE = "run/settings.json"

log = logging.getLogger(__name__)


def save(home: Home, accepted: Config) -> None:
    try:
        membership.write(home, FILE, json.dumps(_public(accepted)), 0o644)
    except OSError as error:
        log.warning("cannot save the accepted settings: %s", error)


def load() -> Config:
    """The settings in the files if they are valid, and otherwise those that were saved."""
    home, saved = Home.locate(), None
    with contextlib.suppress(OSError, ValueError), open(home.path(FILE), "rb") as file:
        saved = json.load(file)
    try:
        fresh = config.load()
        if saved and saved != _public(fresh):
            from kuntur.net.validation import check_host  # It is slow, and seldom needed.

            check_host(membership.load(home), fresh)
    except KunturError:
        if not saved:
            raise
        return Config.restore(**saved)
    return fresh


def _public(whole: Config) -> dict[str, Any]:
    """A snapshot without the store's settings, whose password may come from a private file."""
    private = settings.by_subject()["store"]
    names = [name for name in whole.names() if settings.find(name) not in private]
    wanted, snapshot = advice.needed(whole, names) | {"config_root"}, whole.snapshot()
    rows = [row for row in snapshot["definitions"] if row[0].lower() in wanted]
    return {"files": [], "definitions": rows}
