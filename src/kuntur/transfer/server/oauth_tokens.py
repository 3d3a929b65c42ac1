"""A user's stored OAuth tokens. Jobs get the access token, and never the refresh token."""

import json
import logging
import os
import re
import threading
import time
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from kuntur.config import Config
from kuntur.config.settings.transfer import CLIENT_ID, CLIENT_SECRET_FILE, TOKEN_URL
from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.text import read_text
from kuntur.transfer.files import disk

TIMEOUT_SECONDS = 20
UNSTATED_LIFETIME_SECONDS = 600  # Of a renewed token, if its server names none.
MAX_ANSWER_BYTES = 1 << 20

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_renewing = threading.Lock()  # A server may accept each refresh token only once.

log = logging.getLogger(__name__)


class Token(Struct, omit_defaults=True):
    """A token, with the fields that an OAuth server sends."""

    access_token: str = ""
    refresh_token: str = ""
    expires_in: float = 0
    expires_at: float = 0

    @classmethod
    def read(cls, text: str) -> "Token":
        """Parse a server's JSON, or a bare access token."""
        text = text.strip()
        try:
            fields = msgspec.json.decode(text) if text.startswith("{") else {"access_token": text}
            stated = {name: value for name, value in fields.items() if value is not None}
            token = msgspec.convert(stated, cls, strict=False)
        except msgspec.MsgspecError as error:
            raise KunturError(f"this is not a token: {error}") from None
        if len(token.access_token.split()) > 1 or not (token.access_token or token.refresh_token):
            fix = "give one token, or JSON with access_token or refresh_token"
            raise KunturError("this is not a token", fix)
        if token.expires_in and not token.expires_at:
            token.expires_at = time.time() + token.expires_in
        return token

    def lasts(self, seconds: float) -> bool:
        """Whether the access token is valid for `seconds` more."""
        return bool(self.access_token) and not 0 < self.expires_at < time.time() + seconds


class StoredToken:
    """The file in which condor_store_cred keeps the token for one service."""

    def __init__(self, home: Home, service: str, handle: str = "") -> None:
        self.name = f"{service}_{handle}" if handle else service
        if not _NAME.fullmatch(self.name):
            raise KunturError(f"{self.name!r} names no service", "use letters, digits and _ . -")
        self._service = service
        self._path = home.path("tokens", f"{self.name}.json")
        which = f"-s {service} -H {handle}" if handle else f"-s {service}"
        self._fix = f"store one with: condor_store_cred add-oauth {which} -i FILE"

    def load(self) -> Token:
        if not os.path.exists(self._path):
            raise KunturError(f"no token for {self.name} is stored", self._fix)
        return Token.read(read_text(self._path, "token"))

    def save(self, token: Token) -> None:
        os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
        disk.write_secret(self._path, msgspec.json.encode(token))

    def delete(self) -> None:
        self.load()
        os.unlink(self._path)

    def for_job(self, config: Config) -> bytes:
        """The contents of the job's NAME.use. A token past half of its life is renewed first."""
        token = self.load()
        if token.refresh_token and not token.lasts(token.expires_in / 2):
            with _renewing:
                token = self._renewed_if_possible(config)
        if not token.lasts(0):
            raise KunturError(f"the token for {self.name} has expired", self._fix)
        token.refresh_token = ""
        return json.dumps({"token_type": "Bearer", **msgspec.to_builtins(token)}).encode()

    def _renewed_if_possible(self, config: Config) -> Token:
        """Renew and store the token. If that fails, return the old one while it is still valid."""
        token = self.load()
        if token.lasts(token.expires_in / 2):  # Another job was first.
            return token
        try:
            renewed = Token.read(self._ask_server(token.refresh_token, config))
        except (OSError, ValueError, KunturError) as error:
            cause = f"cannot renew the token for {self.name}: {getattr(error, 'cause', error)}"
            if not token.lasts(0):
                raise KunturError(cause, f"fix that, or {self._fix}") from None
            log.warning("%s", cause)
            return token
        renewed.refresh_token = renewed.refresh_token or token.refresh_token
        if not renewed.expires_at:
            renewed.expires_in = UNSTATED_LIFETIME_SECONDS
            renewed.expires_at = time.time() + renewed.expires_in
        self.save(renewed)
        return renewed

    def _ask_server(self, refresh_token: str, config: Config) -> str:
        """Exchange a refresh token at the OAuth server, and return the JSON of its answer."""
        from http.client import HTTPException
        from urllib.request import urlopen

        if not (url := config.member(TOKEN_URL, self._service)):
            raise KunturError(f"{self._service.upper()}_TOKEN_URL is not set")
        form = {"grant_type": "refresh_token", "refresh_token": refresh_token}
        if client := config.member(CLIENT_ID, self._service):
            form["client_id"] = client
        if secret := config.member(CLIENT_SECRET_FILE, self._service):
            form["client_secret"] = read_text(secret, "client secret").strip()
        try:
            with urlopen(url, urlencode(form).encode(), TIMEOUT_SECONDS) as answer:
                return json.dumps(dict(json.loads(answer.read(MAX_ANSWER_BYTES))))
        except (HTTPException, TypeError):
            raise KunturError("its server's answer is not a token") from None
