"""One file that Kuntur's own plugin is asked to move."""

import json
import os
from typing import Any
from urllib.parse import unquote

from kuntur.classad import Ad
from kuntur.errors import KunturError
from kuntur.model.file_names import scheme_of

SILENCE_SECONDS = 300


class Request:
    """One URL and its local file. In `PREFIX+https://...`, the prefix names a token."""

    def __init__(self, ad: Ad, upload: bool) -> None:
        url = ad.string("Url")
        self.ad = ad
        self.upload = upload
        self.local = ad.string("LocalFileName")
        self.prefix, _, self.scheme = scheme_of(url).rpartition("+")
        self.rest = url.partition(":")[2].removeprefix("//")
        self.path = unquote(self.rest, errors="surrogateescape")
        self.endpoint = ad.string(f"{self.scheme}Endpoint")

    def token(self, name: str) -> str:
        try:
            with open(f"{os.environ['_CONDOR_CREDS']}/{name}.use") as file:
                return str(json.load(file)["access_token"])
        except (KeyError, FileNotFoundError):
            fix = "name its service in use_oauth_services"
            raise KunturError(f"the job has no token {name}", fix) from None

    def service_token(self) -> str:
        return self.token(f"{self.scheme}_{self.prefix}" if self.prefix else self.scheme)

    def web_options(self) -> dict[str, Any]:
        import aiohttp

        headers = {"Accept-Encoding": "identity"}  # A .gz file must arrive as it is.
        if self.prefix:
            headers["Authorization"] = f"Bearer {self.token(self.prefix.replace('.', '_'))}"
        timeout = aiohttp.ClientTimeout(sock_connect=SILENCE_SECONDS, sock_read=SILENCE_SECONDS)
        client = {"timeout": timeout, "trust_env": True, "auto_decompress": False}
        return {"headers": headers, "client_kwargs": client}

    def with_length(self, headers: dict[str, str]) -> dict[str, str]:
        """Add Content-Length to the headers, since many servers refuse an upload without it."""
        return headers | {"Content-Length": str(os.path.getsize(self.local))}
