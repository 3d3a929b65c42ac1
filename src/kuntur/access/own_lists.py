"""Applies a submit host's own ALLOW_WRITE and DENY_WRITE, which its manager does not read."""

import contextlib
import time

from kuntur.config.settings.authorization import ALLOW_WRITE, DENY_WRITE
from kuntur.config.settings.general import UID_DOMAIN
from kuntur.config.settings.pool import POOL_ADMINISTRATORS
from kuntur.errors import KunturError
from kuntur.host.membership import Membership, split_address
from kuntur.model.access_lists import Origin, allows, denies
from kuntur.net import accepted_settings

CHANGES = ("reserve", "submit", "act", "visit", "route")
READ_SECONDS = 1


class OwnLists:
    """The lists of one host, which are read again when they are older than a moment."""

    def __init__(self, own: Membership) -> None:
        self._own = own
        self._settings, self._read_at = accepted_settings.load(), time.monotonic()

    def check(self, user: str, operation: str) -> None:
        """Raise KunturError if the lists forbid this user this operation."""
        if operation not in CHANGES:
            return
        if time.monotonic() > self._read_at + READ_SECONDS:
            with contextlib.suppress(KunturError):  # A faulty file changes nothing.
                self._settings = accepted_settings.load()
            self._read_at = time.monotonic()
        settings, host = self._settings, self._own.name
        allowed, denied = settings[ALLOW_WRITE], settings[DENY_WRITE]
        if not (allowed or denied):
            return
        addresses = split_address(self._own.address)[0], settings.text("IP_ADDRESS") or ""
        origin = Origin(user, settings[UID_DOMAIN].lower(), host.lower(), addresses, is_local=True)
        fix = f"an administrator can change that on {host}"
        if denies(denied, origin):
            raise KunturError(f"permission denied: DENY_WRITE has {origin}", fix)
        if allowed and user not in settings[POOL_ADMINISTRATORS] and not allows(allowed, origin):
            raise KunturError(f"permission denied: ALLOW_WRITE does not have {origin}", fix)
