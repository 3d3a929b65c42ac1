"""The server keeps to its OpenAPI document, and can be watched."""

import http.client
import json
import socket
import subprocess
import sys
import urllib.error
import urllib.request

import jsonschema
import psutil
import pytest
from loopback import free_ports
from openapi_spec_validator import validate
from pools import Pool, until
from prometheus_client.parser import text_string_to_metric_families

from kuntur.config.settings.monitoring import address
from kuntur.errors import KunturError
from kuntur.host import logs

QUERY = {"source": "queue", "select": {}, "columns": ["Owner", "0.5", "{1}", "undefined"]}
REQUESTS = {
    "act": {"action": "release", "select": {"ids": ["1"]}},
    "ads": {**QUERY, "columns": []},
    "edit_account": {"action": "setfactor", "name": "ana", "value": 2},
    "forget_job_set": {"name": "none"},
    "manage": {"action": "cancel"},
    "original": {"cluster": 1},
    "rows": QUERY,
    "survey": {"question": "settings"},
    "visit": {"name": "1.0"},
    "why": {"select": {}, "analyze": True},
}
ANSWER_NOTHING_WELL = "site slots summary tallies machines holds samples metrics energy accounts"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("api"))
    pool.port = free_ports()
    pool.configure(f"METRICS_ADDRESS = {pool.port}")
    pool.submit("executable = /bin/sleep\narguments = 600\nqueue 1")
    pool.submit("executable = /bin/true\nhold = true\nqueue 2")
    pool.wait_status("1", 2)
    yield pool
    pool.close()


def ask(pool, path, body=None):
    connection = http.client.HTTPConnection("pool")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(pool.home)  # A socket's path is short.
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect("run/api.sock")
    connection.request("GET" if body is None else "POST", path, body)
    with connection.getresponse() as response:
        assert response.headers.get_content_type() == "application/json"
        found = str(response.status), json.load(response)
    connection.close()
    return found


@pytest.fixture(scope="module")
def document(site):
    return ask(site, "/v1/openapi.json")[1]


def fits(document, part, value):
    if "$ref" in part:
        part = document["components"]["responses"][part["$ref"].rpartition("/")[2]]
    schema = part["content"]["application/json"]["schema"]
    whole = {**schema, "components": document["components"]}
    return jsonschema.Draft202012Validator(whole).is_valid(value)


def test_the_document_is_valid_openapi(document):
    validate(document)


def test_the_server_takes_what_the_document_allows_and_answers_as_it_says(site, document):
    succeeded = set()
    for path, item in document["paths"].items():
        name, operation = path.removeprefix("/v1/"), item["post"]
        good = REQUESTS.get(name, {})
        for request in (good, [], *({**good, key: [[0.5]]} for key in good)):
            status, answer = ask(site, path, json.dumps(request))
            assert fits(document, operation["responses"][status], answer), (name, answer)
            assert status != "500"
            unreadable = status == "400" and "cannot read this" in answer["cause"]
            assert fits(document, operation["requestBody"], request) != unreadable, (name, request)
            succeeded |= {name} if status == "200" else set()
    assert succeeded >= {*REQUESTS, *ANSWER_NOTHING_WELL.split(), "reserve", "settings"}
    assert ask(site, "/v1/nonsense", "{}")[0] == "400"


def test_metrics_and_health_are_on_the_port_that_was_asked_for(site):
    def get(path):
        with urllib.request.urlopen(f"http://127.0.0.1:{site.port}{path}") as response:
            return response.read().decode()

    found = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(get("/metrics"))
        for sample in family.samples
    }
    assert (found["kuntur_jobs", "running"], found["kuntur_jobs", "held"]) == (1, 2)
    assert (found["kuntur_cores", "used"], found["kuntur_cores", "free"]) == (1, 3)
    assert found["kuntur_slots", "claimed"] == found["kuntur_machines", "busy"] == 1
    assert found["kuntur_start_delay_seconds_bucket", "+Inf"] == 1
    assert found["kuntur_commit_seconds_count",] > 2 and found["kuntur_commit_seconds_sum",] > 0
    assert json.loads(get("/health")) == ask(site, "/health")[1] == {"status": "ok"}
    with pytest.raises(urllib.error.HTTPError, match="404"):
        urllib.request.urlopen(f"http://127.0.0.1:{site.port}/v1/rows", b"{}")
    listening = psutil.Process(site.daemons()["access"]).net_connections("inet")
    assert {one.laddr.ip for one in listening} == {"127.0.0.1"}

    site.kill("manager")
    until(lambda: ask(site, "/health")[0] == "503")
    site.run("kuntur", "up")
    until(lambda: ask(site, "/health")[0] == "200")


@pytest.mark.parametrize("text", ["host", "http://host:80", "70000", "::1:80"])
def test_a_faulty_metrics_address_is_refused(text):
    assert address("[::1]:80") == ("::1", 80)
    with pytest.raises(KunturError, match="write PORT, or HOST:PORT"):
        address(text)


def test_a_log_is_lines_of_json(site):
    first = json.loads((site.home / "log/manager.log").read_text().splitlines()[0])
    assert (first["role"], first["level"]) == ("manager", "info")
    assert first["message"] == f"manager started as process {first['pid']}"


def test_a_full_log_is_set_aside_and_nothing_is_lost_at_the_seam(tmp_path):
    program = f"""if True:
        import logging
        from kuntur.host.logs import DaemonLog
        logging.basicConfig(format="%(message)s", handlers=[DaemonLog("agent", "log.old")])
        for number in range(25):
            logging.error("%d\\n%s", number, "x" * {logs.MAX_BYTES // 10})
    """
    with open(tmp_path / "log", "ab") as log:
        subprocess.run([sys.executable, "-c", program], stderr=log, cwd=tmp_path, check=True)
    for name, numbers in {"log.old": range(10, 20), "log": range(20, 25)}.items():
        lines = map(json.loads, (tmp_path / name).read_text().splitlines())
        assert [int(line["message"].split("\n")[0]) for line in lines] == list(numbers)
