"""Moves one file to or from a URL. Each scheme's library is loaded only when it is needed."""

import json
import os
import posixpath
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from kuntur.classad import Ad
from kuntur.errors import KunturError
from kuntur.transfer import disk
from kuntur.transfer.rules import scheme_of

SILENCE_SECONDS = 300
BOX_PARTS_BYTES = 50_000_000  # Box wants a larger file in parts.
OSDF = "pelican://osg-htc.org"
GOOGLE_STORAGE = "https://storage.googleapis.com"

_AWS_HOST = re.compile(r"(.+)\.s3[.-](?:([a-z0-9-]+)\.)?amazonaws\.com")


class Request:
    """In `PREFIX+https://...`, the prefix names a token."""

    def __init__(self, ad: Ad, upload: bool) -> None:
        url = ad.string("Url")
        self.ad = ad
        self.upload = upload
        self.local = ad.string("LocalFileName")
        self.prefix, _, self.scheme = scheme_of(url).rpartition("+")
        self.rest = url.partition(":")[2].removeprefix("//")
        self.path = unquote(self.rest, errors="surrogateescape")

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
        """Many servers refuse an upload that does not state its length."""
        return headers | {"Content-Length": str(os.path.getsize(self.local))}


def _file(request: Request) -> None:
    path = "/" + request.path.removeprefix("localhost/").lstrip("/")
    if request.upload:
        target = os.path.realpath(path)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        disk.copy_whole(request.local, target, os.urandom(8).hex())
        disk.sync_folder(os.path.dirname(target))
    else:
        import shutil

        shutil.copy(path, request.local)
        os.chmod(request.local, os.stat(path).st_mode & 0o777 | 0o400)


def _data(request: Request) -> None:
    import fsspec

    if request.upload:
        raise KunturError("a data URL cannot be written", "name another destination")
    with open(request.local, "wb") as file:
        file.write(fsspec.filesystem("data").cat_file(request.rest))


def _ftp(request: Request) -> None:
    from fsspec.implementations.ftp import FTPFileSystem

    parts = urlsplit(f"ftp://{request.rest}")
    login = unquote(parts.username or ""), unquote(parts.password or "")
    server = FTPFileSystem(parts.hostname, parts.port or 21, *login, timeout=SILENCE_SECONDS)
    path = posixpath.join(server.ftp.pwd(), unquote(parts.path[1:]))
    if request.upload:
        server.makedirs(posixpath.dirname(path), exist_ok=True)
        with open(request.local, "rb") as file:  # The library would connect anew for each block.
            server.ftp.storbinary(f"STOR {path}", file, disk.CHUNK_BYTES)
    else:
        with open(request.local, "wb") as file:
            server.ftp.retrbinary(f"RETR {path}", file.write, disk.CHUNK_BYTES)


def _web(request: Request) -> None:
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
    """Make a WebDAV folder. Any failure shows in the upload that follows."""
    session = await server.set_session()
    for may_lack_parent in (True, False):
        if not urlsplit(url).path:
            return
        async with session.request("MKCOL", server.encode_url(f"{url}/"), **server.kwargs) as made:
            if made.status != 409:
                return
        if may_lack_parent:
            await _make_collection(server, url.rpartition("/")[0])


def _s3(request: Request) -> None:
    from s3fs import S3FileSystem

    host, _, key = request.path.partition("/")
    path, endpoint, region = request.path, None, request.ad.string("AWSRegion") or None
    if request.scheme == "gs":
        endpoint, region = GOOGLE_STORAGE, region or "auto"
    elif amazon := _AWS_HOST.fullmatch(host):
        path, region = f"{amazon[1]}/{key}", amazon[2] or region
    elif "." in host:
        path, endpoint = key, f"https://{host}"
    keys = [request.ad.string(name) or None for name in ("EC2AccessKeyId", "EC2SecretAccessKey")]
    # With no keys at all, the library would ask a cloud's metadata service for some.
    signed = keys[0] or os.environ.get("AWS_ACCESS_KEY_ID") or os.environ.get("AWS_PROFILE")
    server = S3FileSystem(
        anon=not signed,
        key=keys[0],
        secret=keys[1],
        token=request.ad.string("EC2SessionToken") or None,
        endpoint_url=endpoint,
        client_kwargs={"region_name": region},
        # Only Amazon knows the newer checksums, and the runner does the trying again.
        config_kwargs={
            "request_checksum_calculation": "when_required",
            "retries": {"max_attempts": 0},
        },
    )
    server.retries = 1
    if request.upload:
        server.put_file(request.local, path, chunksize=_part_size(request.local), max_concurrency=2)
    else:
        server.get_file(path, request.local)


def _part_size(path: str) -> int:
    """S3 takes at most 10,000 parts."""
    return max(16 << 20, os.path.getsize(path) // 9000)


def _osdf(request: Request) -> None:
    from pelicanfs.core import PelicanFileSystem

    options = request.web_options()
    if not request.prefix and (token := _any_token(request)):
        options["headers"]["Authorization"] = f"Bearer {token}"
    server = PelicanFileSystem(OSDF, **options)
    path = f"/{request.rest.lstrip('/')}"
    if request.upload:
        server.put_file(request.local, path, headers=request.with_length(options["headers"]))
    else:
        server.get_file(path, request.local)


def _any_token(request: Request) -> str:
    if os.path.exists(f"{os.environ.get('_CONDOR_CREDS')}/scitokens.use"):
        return request.token("scitokens")
    with open(os.environ.get("BEARER_TOKEN_FILE", os.devnull)) as file:
        return file.read().strip()


def _box(request: Request) -> None:
    """The file system finds the item. Box's own client moves the bytes, as a stream."""
    from boxfs import BoxFileSystem
    from boxsdk import OAuth2

    box = BoxFileSystem(oauth=OAuth2(None, None, access_token=request.service_token()))
    path = f"/{request.path.lstrip('/')}"
    if not request.upload:
        with open(request.local, "wb") as file:
            box.client.file(box.path_to_file_id(path)).download_to(file)
        return
    folder, name = posixpath.split(path)
    box.makedirs(folder, exist_ok=True)
    large = os.path.getsize(request.local) > BOX_PARTS_BYTES
    if box.exists(path):
        old = box.client.file(box.path_to_file_id(path))
        old.get_chunked_uploader(request.local).start() if large else old.update_contents(
            request.local
        )
    else:
        parent = box.client.folder(box.path_to_file_id(folder))
        if large:
            parent.get_chunked_uploader(request.local, name).start()
        else:
            parent.upload(request.local, name)


def _gdrive(request: Request) -> None:
    """The file system finds the item, but would upload a second file of the same name."""
    from gdrive_fsspec import GoogleDriveFileSystem
    from google.oauth2.credentials import Credentials
    from googleapiclient.discovery import build
    from googleapiclient.http import MediaFileUpload

    drive = GoogleDriveFileSystem(token="anon", use_listings_cache=False)
    drive.files = build("drive", "v3", credentials=Credentials(request.service_token())).files()
    path = request.path.strip("/")
    if not request.upload:
        drive.get_file(path, request.local)
        return
    folder, name = posixpath.split(path)
    drive.makedirs(folder)
    media = MediaFileUpload(request.local, "application/octet-stream", resumable=True)
    if drive.exists(path):
        drive.files.update(fileId=drive.info(path)["id"], media_body=media).execute()
    else:
        body = {"name": name, "parents": [drive.info(folder)["id"]]}
        drive.files.create(body=body, media_body=media).execute()


MOVERS: dict[str, Callable[[Request], None]] = {
    **dict.fromkeys(("http", "https", "dav", "davs"), _web),
    **dict.fromkeys(("s3", "gs"), _s3),
    "file": _file,
    "data": _data,
    "ftp": _ftp,
    "osdf": _osdf,
    "box": _box,
    "gdrive": _gdrive,
}
