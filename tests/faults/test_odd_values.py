"""No odd value in an attribute, a setting or a request harms the pool."""

import json
import os
import re
import signal
import socket
import time
from functools import partial
from itertools import count

import odd_values
import pytest
from odd_values import IS_LONG, drawn, groups
from pools import until

from kuntur.agent.policy.owner_policy import SELECTORS
from kuntur.host.home import Home
from kuntur.manager.server.dispatch import OPERATIONS
from kuntur.model.codes import Status

pytestmark = pytest.mark.timeout(3000 if IS_LONG else 120)
ALL = {"all": True}
JOBS_AT_ONCE = 500
ATTRIBUTES_AT_ONCE = 5
HOOK_ATTRIBUTES_AT_ONCE = 80
SETTINGS_AT_ONCE = 12
KINDS_OF_JOB = [
    {},
    {"shouldtransferfiles": '"NO"'},
    {"cmd": '"/bin/false"', "onexithold": "true"},
    {"jobuniverse": "12"},
    {},
    {"jobuniverse": "11", "minhosts": "2", "maxhosts": "2"},
    {"isnoopjob": "true"},
]


class Tester:
    """Calls a pool's API, which starts no daemon: one that died stays dead, or gets a new id."""

    __test__ = False

    def __init__(self, pool):
        self.pool = pool
        pool.write("input", "x")
        pool.submit(
            "executable = /bin/true\noutput = out\nerror = err\nlog = log\nhold = true\n"
            "should_transfer_files = YES\ntransfer_input_files = input\nqueue"
        )
        self.template = self.call("original", {"cluster": 1})["blocks"][0]["shared"]
        self.template = {k.lower(): v for k, v in self.template.items() if "Hold" not in k}
        self.template["jobstatus"] = "1"
        self.check_health()
        self.daemons = pool.daemons()

    def send(self, operation, body):
        """The answer, or None after a refusal. Any other outcome is a fault."""
        head = f"POST /v1/{operation} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n"
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(60)
            connection.connect(str(self.pool.home / Home.API_SOCKET))
            connection.sendall(head.encode() + body)
            with connection.makefile("rb") as file:
                status, _, answer = file.read().partition(b"\r\n\r\n")
        code = int(status.split()[1])
        assert code == 200 or 400 <= code < 500, (operation, body[-300:], answer, self.faults())
        self.refusal = "" if code == 200 else "{cause}; {fix}".format_map(json.loads(answer))
        return json.loads(answer) if code == 200 else None

    def call(self, operation, request):
        return self.send(operation, json.dumps(request).encode())

    def submit(self, **attributes):
        """The job's id, or None if it is refused."""
        id = self.call("reserve", {})["cluster"]
        block = {"count": 1, "shared": self.template | attributes, "numbered": {}, "columns": {}}
        answer = self.call("submit", {"clusters": [{"id": id, "blocks": [block]}]})
        return answer and f"{id}.0"

    def act(self, action, select, **more):
        return self.call("act", {"action": action, "select": select, **more})

    def rows(self, select, *columns, source="queue"):
        query, rows = {"source": source, "select": select, "columns": columns}, []
        while True:
            page = self.call("rows", query)
            rows += page["rows"]
            if not page["next"]:
                return rows
            query["after"] = page["next"]

    def look(self):
        """Ask all that users ask about jobs."""
        for operation in ("summary", "tallies", "holds", "job_sets"):
            assert self.call(operation, {}), self.refusal
        for operation in ("slots", "machines", "metrics", "accounts", "energy"):
            assert self.call(operation, {}), self.refusal
        assert self.call("why", {"select": {}, "analyze": True}), self.refusal
        for source in ("queue", "history"):
            assert self.call("ads", {"source": source, "select": {}, "columns": [], "limit": 50})

    def settle(self, seconds):
        """Give jobs time to run. Some never stop, since an odd policy may say just that."""
        deadline = time.monotonic() + seconds
        active = {"constraint": f"JobStatus == {Status.RUNNING} || JobStatus == 6"}
        while self.rows(active, "ProcId") and time.monotonic() < deadline:
            time.sleep(0.05)

    def clear(self):
        self.act("remove", ALL)
        self.settle(20)
        self.act("forcex", ALL)
        until(lambda: not self.rows({}, "ClusterId"), "the queue to empty")

    def try_a_job(self):
        self.submit()
        self.settle(1)
        self.look()
        self.clear()

    def advertises(self, name, number):
        return any(ad.get(name) == str(number) for ad in self.call("slots", {})["ads"])

    def check_health(self):
        job = {"ids": [self.submit()]}
        ended = until(lambda: self.rows(job, "ExitCode", source="history"), "a healthy job")
        assert ended == [[0]]

    def faults(self):
        logs = [log.read_text(errors="replace") for log in self.pool.home.glob("log/*.log")]
        marks = ("Traceback", "malformed")
        return "".join(
            log[log.index(mark) :][:3000] for log in logs for mark in marks if mark in log
        )

    def check_survival(self):
        assert not self.faults()
        self.clear()
        self.check_health()
        assert self.pool.daemons().items() >= self.daemons.items()


@pytest.fixture(scope="module")
def tester(shared_pool):
    shared_pool.configure("MachineMaxVacateTime = 1")
    yield (tester := Tester(shared_pool))
    shared_pool.run("kuntur", "up", "-restart")  # All that was stored can be read again.
    tester.check_health()


def test_the_names_are_found_in_the_source():
    assert {"kunturavoidseconds", "lastremotehost", "ec2amiid"} <= {*odd_values.attribute_names()}
    paths = dict(odd_values.requests(OPERATIONS["submit"].request, {}))
    assert ".clusters[].blocks[].columns.*[]" in paths


def test_odd_attributes_of_new_jobs(tester):
    """A constant that is refused is sent again as an expression, which no check can judge."""
    queued = refused = 0
    for odd in groups(odd_values.attribute_names(), odd_values.EXPRESSIONS, ATTRIBUTES_AT_ONCE, 2):
        kind = KINDS_OF_JOB[queued % len(KINDS_OF_JOB)]
        while not tester.submit(**kind | odd):
            refused += 1
            said = re.findall(r"\w+", tester.refusal.lower())
            name = next((word for word in said if word in odd), None) or next(iter(odd))
            if odd[name] in odd_values.EXPRESSIONS:
                odd[name] = odd_values.hidden(odd[name])
            else:
                del odd[name]
        if (queued := queued + 1) % JOBS_AT_ONCE == 0:
            tester.settle(3)
            tester.look()
            tester.clear()
    assert refused
    tester.settle(3)
    tester.look()
    tester.pool.run("condor_q")
    assert len(tester.rows({"constraint": "ExitCode == 0"}, "1", source="history")) > queued / 10
    tester.check_survival()


def test_odd_edits_of_running_jobs(tester):
    names = odd_values.attribute_names()
    held = {"ids": [tester.submit(jobstatus="5")]}
    any_value = odd_values.hidden("1")
    names = [name for name in names if tester.act("edit", held, attributes={name: any_value})]
    # A policy that comes true would end the run before the other attributes matter.
    policies = [name for name in names if name.startswith(("periodic", "allowed"))]
    for turn, text in enumerate(drawn(odd_values.EXPRESSIONS, "edits", 3)):
        job = {"ids": [tester.submit(cmd='"/bin/sleep"', args='"600"')]}
        until(lambda job=job: tester.rows(job, "NumJobStarts") == [[1]], "the job to start")
        for chosen in ([name for name in names if name not in policies], policies[turn % 2 :: 2]):
            edits = dict.fromkeys(chosen, odd_values.hidden(text))
            assert tester.act("edit", job, attributes=edits), tester.refusal
            tester.look()
            actions = ["suspend", "continue", ("vacate", "hold", "remove")[turn % 3], "release"]
            for action in actions:
                tester.act(action, job)
            tester.settle(1)
        tester.clear()
    tester.check_survival()


def test_odd_fields_of_requests(tester):
    statuses = set()
    for operation, row in OPERATIONS.items():
        for action in ("hold", "edit") if operation == "act" else (None,):
            select = {"ids": [tester.submit(requirements="false")]}
            usual = {"select": select, "columns": {} if operation == "submit" else ["1"]}
            usual |= {"action": action} if action else {}
            for path, request in odd_values.requests(row.request, usual):
                for text in drawn(odd_values.JSON_TEXTS, operation + path, 4):
                    if operation == "submit":
                        id = tester.call("reserve", {})["cluster"]
                        body = request.replace(b'"id": 1', b'"id": %d' % id)
                    else:
                        body = request
                    statuses.add(tester.send(operation, odd_values.filled(body, text)) is None)
        tester.call("open", {})
        tester.call("manage", {"action": "on"})
    assert statuses == {True, False}
    tester.look()
    tester.check_survival()


def test_odd_attributes_from_a_hook(tester):
    pool, usual = tester.pool, tester.pool.config.read_text()
    names = [name for name in odd_values.attribute_names() if name not in SELECTORS]
    rounds = groups(names, odd_values.EXPRESSIONS, HOOK_ATTRIBUTES_AT_ONCE, 1)
    for number, odd in enumerate(rounds):
        lines = [f"{name} = {odd_values.hidden(text)}" for name, text in odd.items()]
        output = pool.write(f"hook{number}", "\n".join([*lines, f"Hooked = {number}"]))
        pool.config.write_text(
            f"{usual}STARTD_CRON_JOBLIST = odd\nSTARTD_CRON_odd_EXECUTABLE = /bin/cat\n"
            f"STARTD_CRON_odd_ARGS = {output}\nSTARTD_CRON_odd_MODE = OneShot\n"
        )
        os.kill(tester.daemons["agent"], signal.SIGHUP)
        until(partial(tester.advertises, "Hooked", number), f"the agent to show {output}")
        tester.try_a_job()
    pool.config.write_text(usual)
    os.kill(tester.daemons["agent"], signal.SIGHUP)
    tester.check_survival()


def test_odd_settings(tester):
    """The agent takes whatever the manager's check lets through, or its log says why not."""
    pool, rounds = tester.pool, count(1)
    usual, log = pool.config.read_text(), pool.home / "log/agent.log"

    def configure(odd):
        """False if the pool refuses the file."""
        number, logged = next(rounds), len(log.read_bytes())
        lines = [f"{name} = {text}" for name, text in odd.items()]
        lines += ["STARTD_ATTRS = $(STARTD_ATTRS) Round", f"Round = {number}"]
        pool.config.write_text(usual + "\n".join(lines), errors="surrogateescape")
        if not tester.call("reconfig", {}):
            return False
        os.kill(tester.daemons["agent"], signal.SIGHUP)

        def is_taken():
            if any(name.encode() in log.read_bytes()[logged:] for name in (*odd, pool.config.name)):
                return True
            return tester.advertises("Round", number)

        until(is_taken, f"the agent to take {odd}")
        return True

    # This one would make cgroups outside the test's own.
    names = [name for name in odd_values.setting_names() if name != "BASE_CGROUP"]
    # Any name in these would rightly lock the test's user out.
    names = [name for name in names if not name.startswith(("ALLOW_WRITE", "ALLOW_READ", "DENY_"))]
    for odd in groups(names, odd_values.SETTING_TEXTS, SETTINGS_AT_ONCE, 1):
        while not configure(odd):
            where, _, cause = tester.refusal.removeprefix(f"{pool.config}:").partition(": ")
            assert where.isdigit(), f"no line is named in: {tester.refusal}; {odd}"
            line = int(where) - usual.count("\n") - 1
            if not 0 <= line < len(odd):  # It spoils one of the test's own lines.
                line = next(n for n, name in enumerate(odd) if name in cause)
            del odd[list(odd)[line]]
        tester.try_a_job()
    assert configure({})
    tester.call("manage", {"action": "on"})
    tester.check_survival()
