"""The storage services, each through its real client library, against an imitation on loopback."""

import email
import importlib.util
import json
import os
import re
from urllib.parse import parse_qsl
from urllib.request import Request, urlopen

import pytest
from pools import need

from kuntur.transfer.urls import schemes

BLOB = os.urandom(100_000)


def need_modules(*names):
    for name in names:
        need(importlib.util.find_spec(name), f"{name} is not installed; see docs/using/files.md")


class Service:
    """A WSGI application. `routes` maps "METHOD /path", as a pattern, to a method's name."""

    routes = ()

    def __init__(self):
        self.token = "Bearer T0KEN"

    def __call__(self, request, start):
        self.request, self.query = request, dict(parse_qsl(request["QUERY_STRING"]))
        self.body = request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
        self.url = f"https://{request['HTTP_HOST']}"
        status, headers, answer = self.answer(f"{request['REQUEST_METHOD']} {request['PATH_INFO']}")
        start(f"{status} Answer", [("Content-Type", "application/json"), *headers.items()])
        if request["REQUEST_METHOD"] == "HEAD":
            return []
        return [answer if isinstance(answer, bytes) else json.dumps(answer).encode()]

    def answer(self, line):
        if self.request.get("HTTP_AUTHORIZATION") != self.token:
            return 401, {}, {}
        for pattern, name in self.routes:
            if found := re.fullmatch(pattern, line):
                return getattr(self, name)(*found.groups())
        return 404, {}, {}


class Pelican(Service):
    """A federation's discovery page, its director, and one server for its objects."""

    routes = (
        (r"GET /\.well-known/pelican-configuration", "discover"),
        (r"(?:GET|HEAD) /objects(/.*)", "get"),
        (r"PUT /objects(/.*)", "put"),
        (r"GET (?:/api/v1\.0/director/origin)?(/lab/.*)", "direct"),
    )

    def __init__(self):
        super().__init__()
        self.files = {"/lab/in/blob": BLOB}

    def answer(self, line):
        if "/objects/" not in line:
            self.request["HTTP_AUTHORIZATION"] = self.token  # Only objects are private.
        return super().answer(line)

    def discover(self):
        return 200, {}, {"director_endpoint": self.url}

    def direct(self, path):
        url = f"{self.url}/objects{path}"
        namespace = {"X-Pelican-Namespace": "namespace=/lab, require-token=true"}
        return 307, {"Location": url, "Link": f'<{url}>; rel="duplicate"; pri=1', **namespace}, {}

    def get(self, path):
        return (200, {}, self.files[path]) if path in self.files else (404, {}, {})

    def put(self, path):
        self.files[path] = self.body
        return 201, {}, {}


class Tree(Service):
    """Items have numbers for ids, and a directory's contents are None."""

    def __init__(self):
        super().__init__()
        self.items = [("All Files", None, None), ("lab", 0, None), ("in", 1, None)]
        self.items.append(("blob", 2, BLOB))

    def add(self, name, parent, contents=None):
        self.items.append((name, parent, contents))
        return self.describe(len(self.items) - 1)

    def replace(self, id, contents):
        self.items[id] = (*self.items[id][:2], contents)
        return self.describe(id)

    def children(self, parent):
        return [self.describe(id) for id, item in enumerate(self.items) if item[1] == parent]

    def above(self, id):
        parent = self.items[id][1]
        return [] if parent is None else [*self.above(parent), self.items[parent][0]]

    def get(self, id):
        return 200, {}, self.items[int(id)][2]

    @property
    def files(self):
        paths = ["/".join(["", *self.above(id)[1:], it[0]]) for id, it in enumerate(self.items)]
        assert len(set(paths)) == len(paths)
        return {path: it[2] for path, it in zip(paths, self.items, strict=True) if it[2]}


class Box(Tree):
    routes = (
        (r"GET /2\.0/folders/(\d+)", "folder"),
        (r"GET /2\.0/folders/(\d+)/items", "list"),
        (r"GET /2\.0/files/(\d+)/content", "get"),
        (r"POST /2\.0/folders", "make_folder"),
        (r"POST /api/2\.0/files/(?:(\d+)/)?content", "upload"),
    )

    def describe(self, id):
        name, _, contents = self.items[id]
        path = {"entries": [{"name": folder} for folder in self.above(id)]}
        kind = "folder" if contents is None else "file"
        return {"type": kind, "id": str(id), "name": name, "path_collection": path}

    def folder(self, id):
        return 200, {}, self.describe(int(id))

    def list(self, id):
        entries = self.children(int(id))
        return 200, {}, {"entries": entries, "total_count": len(entries), "offset": 0, "limit": 100}

    def make_folder(self):
        new = json.loads(self.body)
        return 201, {}, self.add(new["name"], int(new["parent"]["id"]))

    def upload(self, id):
        head = f"Content-Type: {self.request['CONTENT_TYPE']}\r\n\r\n".encode()
        parts = email.message_from_bytes(head + self.body).get_payload()
        about, contents = (part.get_payload(decode=True) for part in parts)
        if id:
            return 201, {}, {"entries": [self.replace(int(id), contents)]}
        new = json.loads(about)
        return 201, {}, {"entries": [self.add(new["name"], int(new["parent"]["id"]), contents)]}


class Drive(Tree):
    routes = (
        (r"GET /drive/v3/files", "list"),
        (r"GET /drive/v3/files/(\d+)", "get"),
        (r"POST /drive/v3/files", "make_folder"),
        (r"(?:POST|PATCH) /upload/drive/v3/files(?:/(\d+))?", "begin"),
        (r"PUT /session/(\d+)", "upload"),
    )

    def describe(self, id):
        name, _, contents = self.items[id]
        kind = "application/vnd.google-apps.folder" if contents is None else "text/plain"
        return {"id": str(id), "name": name, "mimeType": kind, "size": len(contents or b"")}

    def create(self):
        new = json.loads(self.body)
        return self.add(new["name"], int(new["parents"][0].replace("root", "0")))

    def list(self):
        parent = self.query["q"].split("'")[1].replace("root", "0")
        return 200, {}, {"files": self.children(int(parent))}

    def make_folder(self):
        return 200, {}, self.create()

    def begin(self, id):
        return 200, {"Location": f"{self.url}/session/{id or self.create()['id']}"}, {}

    def upload(self, id):
        return 200, {}, self.replace(int(id), self.body)


@pytest.fixture(params=[("osdf", Pelican), ("box", Box), ("gdrive", Drive)], ids=lambda p: p[0])
def cloud(request, site, serve):
    """The imitation, the URL of its directory /lab, and what a job needs to be let in."""
    scheme, service = request.param[0], request.param[1]()
    need_modules(schemes.SCHEMES[scheme].module)
    site.configure(f"{scheme}_ENDPOINT_URL = https://{serve(service, tls=True)}")
    name = "scitokens" if scheme == "osdf" else scheme
    site.store_token(name, access_token="T0KEN")
    return service, f"{scheme}://{'/' * (scheme == 'osdf')}lab", {"OAuthServicesNeeded": name}


def test_files_are_read_made_and_replaced(site, cloud):
    service, url, job = cloud
    remaps = f"a = {url}/new/deep/a; b = {url}/in/blob; c = {url}/new/c"
    script = "cp blob a; printf new | tee b > c"
    site.run(script, TransferInput=f"{url}/in/blob", TransferOutputRemaps=remaps, **job)
    assert service.files == {"/lab/new/deep/a": BLOB, "/lab/in/blob": b"new", "/lab/new/c": b"new"}


def test_a_missing_file_and_a_refused_token_are_told_apart(site, cloud):
    site.configure("URL_RETRY_SECONDS = 0")
    service, url, job = cloud
    assert site.refusal(TransferInput=f"{url}/in/gone", **job).reason.endswith("was not found")
    service.token = "another"
    reason = site.refusal(TransferInput=f"{url}/in/blob", **job).reason
    assert "T0KEN" not in reason
    assert re.search("401|token", reason), reason


@pytest.fixture
def moto(serve):
    """Its HOST:PORT with TLS, its URL without, and the signatures that it has seen."""
    need_modules("s3fs", "moto")
    from moto.moto_server.werkzeug_app import create_backend_app

    backend, signatures = create_backend_app("s3"), []

    def application(request, start):
        signatures.append(request.get("HTTP_AUTHORIZATION"))
        return backend(request, start)

    plain = f"http://{serve(application)}"
    public = {"x-amz-acl": "public-read", "Content-Type": "text/plain"}
    for path, data in (("lab", b""), ("lab/in/blob", BLOB)):
        urlopen(Request(f"{plain}/{path}", data, public, method="PUT")).close()
    signatures.clear()
    return serve(application, tls=True), plain, signatures


@pytest.mark.parametrize(
    ("url", "region"),
    [
        ("s3://lab", "north"),
        ("s3://lab.s3.eu-west-1.amazonaws.com", "eu-west-1"),
        ("s3://{host}/lab", "north"),
        ("gs://lab", "north"),
    ],
)
def test_buckets(site, moto, url, region):
    host, plain, signatures = moto
    site.configure(f"S3_ENDPOINT_URL = {plain}\nGS_ENDPOINT_URL = {plain}")
    site.write("id", "\ufeffKEYID\r\n")
    site.write("key", "secret\n")
    job = {"EC2AccessKeyId": "id", "EC2SecretAccessKey": "key", "AWSRegion": "north"}
    url, mark = url.format(host=host), os.urandom(8).hex()
    job |= {"TransferInput": f"{url}/in/blob", "OutputDestination": f"{url}/{mark}/"}
    site.run("cp blob 'a b'", **job)
    assert all(re.search(f"=KEYID/\\d+/{region}/s3/", signature) for signature in signatures)
    with urlopen(
        Request(f"{plain}/lab/{mark}/a%20b", None, {"Authorization": signatures[0]})
    ) as got:
        assert got.read() == BLOB


def test_a_public_bucket_needs_no_keys(site, moto):
    _, plain, signatures = moto
    site.configure(f"S3_ENDPOINT_URL = {plain}")
    assert (site.start(TransferInput="s3://lab/in/blob").scratch / "blob").read_bytes() == BLOB
    assert set(signatures) == {None}


def test_a_missing_library_is_named_by_its_extra(site, monkeypatch):
    monkeypatch.setitem(schemes.SCHEMES, "box", schemes.Scheme("no_such_module", "box"))
    assert "install kuntur[box]" in site.refusal(TransferInput="box://a").reason
