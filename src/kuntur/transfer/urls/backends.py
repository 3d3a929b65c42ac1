"""Moves one file to or from a URL. Each scheme's library is loaded only when it is needed."""

import os
import posixpath
import shutil
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from kuntur.errors import KunturError
from kuntur.transfer.files import disk
from kuntur.transfer.urls import clouds
from kuntur.transfer.urls.request import SILENCE_SECONDS, Request


def _file(request: Request) -> None:
    path = "/" + request.path.removeprefix("localhost/").lstrip("/")
    if request.upload:
        target = os.path.realpath(path)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        disk.copy_whole(request.local, target)
        disk.sync_directory(os.path.dirname(target))
    else:
        shutil.copyfile(path, request.local)
        os.chmod(request.local, os.stat(path).st_mode & 0o777 | 0o400)


def _data(request: Request) -> None:
    from urllib.request import urlopen  # fsspec would turn %FF into U+FFFD.

    if request.upload:
        raise KunturError("a data URL cannot be written", "name another destination")
    with urlopen(f"data:{request.rest}") as data, open(request.local, "wb") as file:
        shutil.copyfileobj(data, file)


def _ftp(request: Request) -> None:
    from fsspec.implementations.ftp import FTPFileSystem

    parts = urlsplit(f"ftp://{request.rest}")
    login = unquote(parts.username or ""), unquote(parts.password or "")
    server = FTPFileSystem(parts.hostname, parts.port or 21, *login, timeout=SILENCE_SECONDS)
    path = posixpath.join(server.ftp.pwd(), unquote(parts.path[1:]))
    if request.upload:
        server.makedirs(posixpath.dirname(path), exist_ok=True)
        with open(request.local, "rb") as file:  # The library would reconnect for each block.
            server.ftp.storbinary(f"STOR {path}", file, disk.CHUNK_BYTES)
    else:
        with open(request.local, "wb") as file:
            server.ftp.retrbinary(f"RETR {path}", file.write, disk.CHUNK_BYTES)


def _web(request: Request) -> None:
    """Download or upload one file over HTTP or WebDAV."""
    from fsspec.asyn import sync
    from fsspec.implementations.http import HTTPFileSystem

    # What is escaped already must stay as it is, or a signature would no longer fit.
    rest = quote(request.rest, safe="%/:?#[]@!$&'()*+,;=")
    url = f"{request.scheme.replace('dav', 'http')}://{rest}"
    options = request.web_options()
    server = HTTPFileSystem(encoded=True, **options)
    if not request.upload:
        server.get_file(url, request.local)
        return
    if request.scheme.startswith("dav"):
        sync(server.loop, _make_collection, server, url.partition("?")[0].rpartition("/")[0])
    server.put_file(
        request.local, url, method="put", headers=request.with_length(options["headers"])
    )


async def _make_collection(server: Any, url: str) -> None:
    """Make a WebDAV directory. Any failure shows in the upload that follows."""
    session = await server.set_session()
    for may_lack_parent in (True, False):
        if not urlsplit(url).path:
            return
        async with session.request("MKCOL", server.encode_url(f"{url}/"), **server.kwargs) as made:
            if made.status != 409:
                return
        if may_lack_parent:
            await _make_collection(server, url.rpartition("/")[0])


BACKENDS: dict[str, Callable[[Request], None]] = {
    **dict.fromkeys(("http", "https", "dav", "davs"), _web),
    **dict.fromkeys(("s3", "gs"), clouds.s3),
    "file": _file,
    "data": _data,
    "ftp": _ftp,
    "osdf": clouds.osdf,
    "box": clouds.box,
    "gdrive": clouds.gdrive,
}
