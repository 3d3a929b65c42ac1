"""The dashboard's routes, and the guards in front of them.

The key travels in a header and never in a cookie: a browser sends cookies to every port of a
host, other users' too, and with requests that other sites make.
"""

import asyncio
import errno
import hmac
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_type_hints
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from kuntur.client.pool import Pool, ServerError, UnansweredError, UnreachableError
from kuntur.errors import KunturError
from kuntur.model.requests import decode_strictly
from kuntur.transfer.protocol.messages import TransferError
from kuntur.web import graph, jobs, overview
from kuntur.web.batches import Batches
from kuntur.web.user import User

STATIC = Path(__file__).with_name("static")
MAX_REQUEST_BYTES = 4 << 20
LOOPBACK = ("localhost", "127.0.0.1", "::1")
# What the name of a file in a job's ad may cause. Any other error of the system's is the server's.
USERS_FILE_ERRORS = (
    *(errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.ELOOP),
    *(errno.ENAMETOOLONG, errno.ENXIO, errno.ESPIPE, errno.EINVAL),
)
HEADERS = {
    # Plotly writes styles into the page. Nothing may write scripts.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def plotting_library() -> Path:
    """Return the path of plotly.min.js, which the extra `web` installs."""
    package = importlib.util.find_spec("plotly")
    if not package or not package.origin:
        raise KunturError("the dashboard needs the extra `web`", "pip install 'kuntur[web]'")
    return Path(package.origin).with_name("package_data") / "plotly.min.js"


def application(pool: Pool, key: str, host: str) -> web.Application:
    """Build the web application. `key` logs the user in, and `host` is the listening address."""
    user, batches = User(pool), Batches()
    views: dict[str, Callable[[User, Any], object]] = {
        "session": overview.session,
        "pool": overview.pool,
        "holds": overview.holds,
        "plots": overview.plots,
        "batches": batches.listing,
        "batch": batches.one,
        "job": jobs.job,
        "output": jobs.output,
        "act": jobs.act,
        "graph": graph.graph,
    }
    app = web.Application(client_max_size=MAX_REQUEST_BYTES, middlewares=[_guard(key, host)])
    app.on_response_prepare.append(_add_headers)
    for name, view in views.items():
        app.router.add_post(f"/api/{name}", _answering(user, view))
    files = {f"/{path.name}": path for path in (*STATIC.iterdir(), plotting_library())}
    for route, path in {**files, "/": STATIC / "index.html"}.items():
        app.router.add_get(route, _sending(path))
    return app


def _guard(key: str, host: str) -> Any:
    """Return middleware that refuses other host names, other sites and requests without the key."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        headers, called = request.headers, request.headers.get("Host", "")
        if host in LOOPBACK and _host_name(called) not in LOOPBACK:
            return _failure(403, KunturError(f"this dashboard is not {called}", "use its link"))
        if request.path.startswith("/api/"):
            origin = headers.get("Origin", f"//{called}").partition("//")[2]
            if origin != called or headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
                return _failure(403, KunturError("the request came from another site"))
            given = os.fsencode(headers.get("Authorization", ""))
            if not hmac.compare_digest(given, f"Bearer {key}".encode()):
                fix = "open the link that `kuntur web` printed; each start makes a new one"
                return _failure(401, KunturError("you are not logged in", fix))
        return await handler(request)

    return guard


def _host_name(header: str) -> str | None:
    try:
        return urlsplit(f"//{header}").hostname
    except ValueError:
        return None


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


def _sending(path: Path) -> Handler:
    async def send(request: web.Request) -> web.StreamResponse:
        return web.FileResponse(path)

    return send


def _answering(user: User, view: Callable[[User, Any], object]) -> Handler:
    """Wrap a view as a handler that decodes its request and reports its errors as JSON."""
    kind = get_type_hints(view)["asked"]

    def decode(body: bytes) -> Any:
        changes = view is jobs.act
        return decode_strictly(body, kind) if changes else msgspec.json.decode(body, type=kind)

    async def answer(request: web.Request) -> web.StreamResponse:
        try:
            asked = decode(await request.read())
        except KunturError as error:
            return _failure(400, error)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return _failure(400, KunturError(f"the request is malformed: {error}"))
        try:
            return web.json_response(await asyncio.to_thread(view, user, asked))
        except KunturError as error:
            return _failure(_status(error), error)
        except OSError as error:
            status = 400 if error.errno in USERS_FILE_ERRORS else 500
            return _failure(status, KunturError(error.strerror or str(error), where=error.filename))

    return answer


def _status(error: KunturError) -> int:
    if isinstance(error, UnansweredError):
        return 504
    if isinstance(error, UnreachableError | TransferError):  # A courier or a machine is away.
        return 503
    return 500 if isinstance(error, ServerError) else 400


def _failure(status: int, error: KunturError) -> web.Response:
    cause = f"{error.where}: {error.cause}" if error.where else error.cause
    return web.json_response({"cause": cause, "fix": error.fix}, status=status)
