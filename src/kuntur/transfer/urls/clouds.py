"""Moves one file to or from a storage service. Each library is loaded only when it is needed."""

import os
import posixpath
import re

from kuntur.transfer.urls.request import Request

BOX_PARTS_BYTES = 50_000_000  # Box wants a larger file in parts.
PART_BYTES = 16 << 20
OSDF = "pelican://osg-htc.org"
GOOGLE_STORAGE = "https://storage.googleapis.com"

_AWS_HOST = re.compile(r"(.+)\.s3[.-](?:([a-z0-9-]+)\.)?amazonaws\.com")


def s3(request: Request) -> None:
    """Transfer a file to or from S3, or Google Cloud Storage through its S3 interface."""
    from s3fs import S3FileSystem

    host, _, key = request.path.partition("/")
    path, endpoint = request.path, request.endpoint or None
    region = request.ad.string("AWSRegion") or None
    if request.scheme == "gs":
        endpoint, region = endpoint or GOOGLE_STORAGE, region or "auto"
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
    """The size of each part of an upload. S3 takes at most 10,000 parts."""
    return max(PART_BYTES, os.path.getsize(path) // 9000)


def osdf(request: Request) -> None:
    """Transfer a file to or from the Open Science Data Federation."""
    from pelicanfs.core import PelicanFileSystem

    options = request.web_options()
    if not request.prefix and (token := _any_token(request)):
        options["headers"]["Authorization"] = f"Bearer {token}"
    server = PelicanFileSystem(request.endpoint or OSDF, **options)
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


def box(request: Request) -> None:
    """Transfer a file to or from Box. boxfs finds the item, and Box's client streams the bytes."""
    from boxfs import BoxFileSystem
    from boxsdk import OAuth2
    from boxsdk.config import API

    API.MAX_RETRY_ATTEMPTS = 0
    if request.endpoint:
        API.BASE_API_URL, API.UPLOAD_URL = f"{request.endpoint}/2.0", f"{request.endpoint}/api/2.0"
        API.OAUTH2_API_URL = f"{request.endpoint}/oauth2"
    server = BoxFileSystem(oauth=OAuth2(None, None, access_token=request.service_token()))
    path = f"/{request.path.lstrip('/')}"
    if not request.upload:
        with open(request.local, "wb") as file:
            server.client.file(server.path_to_file_id(path)).download_to(file)
        return
    directory, name = posixpath.split(path)
    server.makedirs(directory, exist_ok=True)
    large = os.path.getsize(request.local) > BOX_PARTS_BYTES
    if server.exists(path):
        old = server.client.file(server.path_to_file_id(path))
        if large:
            old.get_chunked_uploader(request.local).start()
        else:
            old.update_contents(request.local)
    else:
        parent = server.client.folder(server.path_to_file_id(directory))
        if large:
            parent.get_chunked_uploader(request.local, name).start()
        else:
            parent.upload(request.local, name)


def gdrive(request: Request) -> None:
    """Transfer a file to or from Google Drive. Google's client uploads it, because the fsspec
    library would create a second file of the same name."""
    from gdrive_fsspec import GoogleDriveFileSystem
    from google.oauth2.credentials import Credentials
    from googleapiclient.discovery import build
    from googleapiclient.http import MediaFileUpload

    drive = GoogleDriveFileSystem(token="anon")
    options = {"api_endpoint": f"{request.endpoint}/drive/v3/"} if request.endpoint else None
    token = Credentials(request.service_token())
    drive.files = build("drive", "v3", credentials=token, client_options=options).files()
    path = request.path.strip("/")
    if not request.upload:
        drive.get_file(path, request.local)
        return
    directory, name = posixpath.split(path)
    drive.makedirs(directory)
    media = MediaFileUpload(request.local, "application/octet-stream", PART_BYTES, resumable=True)
    if drive.exists(path):
        drive.files.update(fileId=drive.info(path)["id"], media_body=media).execute()
    else:
        body = {"name": name, "parents": [drive.info(directory)["id"]]}
        drive.files.create(body=body, media_body=media).execute()
