"""The head manages its machines: their settings, condor_reconfig, condor_config_val and doctor."""

import contextlib
import json
import re
from types import SimpleNamespace

import psutil
import pytest
from databases import Server
from loopback import Machines
from pools import Pool, until

from kuntur import __version__


def keep(head, name, text):
    directory = head.config.parent / "workers.d"
    directory.mkdir(exist_ok=True)
    (directory / name).write_text(text)


def results(head, *options):
    done = head.attempt("condor_reconfig", "-json", *options)
    found = {one["machine"]: one["result"] for one in json.loads(done.stdout)}
    assert done.returncode == (set(found.values()) != {"ok"})
    return found


def rooms(head):
    return dict(map(str.split, head.run("condor_status", "-af", "Machine", "Room").splitlines()))


def room(name, machines="*"):
    return f'MACHINES = {machines}\nRoom = "{name}"\nSTARTD_ATTRS = Room\n'


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with Machines(tmp_path_factory.mktemp("fleet")) as machines:
        head, gpu, login = machines.new("head"), machines.new("gpu1"), machines.new("login")
        keep(head, "all.conf", room("hall"))
        head.found()
        gpu.join(head)
        login.join(head, "-role", "submit")
        yield SimpleNamespace(head=head, gpu=gpu, login=login)


@pytest.fixture
def site(pool):
    """The pool, with its settings put back afterwards."""
    before = {host: host.config.read_text() for host in vars(pool).values()}
    yield pool
    (pool.head.config.parent / "workers.d/gpu.conf").unlink(missing_ok=True)
    for host, text in before.items():
        host.config.write_text(text)
    until(lambda: set(results(pool.head, "-all").values()) == {"ok"})


def test_settings_go_to_the_machines_that_they_name(site):
    head = site.head
    assert rooms(head) == {"head": "hall", "gpu1": "hall"}
    keep(head, "gpu.conf", room("cellar", "gpu*") + "NUM_CPUS = 1\n")
    assert "1 machine(s) lack" in head.attempt("condor_reconfig").stderr
    assert results(head, "head") == {"head": "ok"} and rooms(head)["gpu1"] == "hall"
    done = site.login.attempt("condor_reconfig", "-all")
    assert done.stdout.split() == ["gpu1", "applied", "head", "applied", "login", "applied"]
    assert "on gpu1: the head's workers.d/gpu.conf:4: NUM_CPUS is overridden" in done.stderr
    assert rooms(head) == {"head": "hall", "gpu1": "cellar"}
    assert results(head, "-constraint", 'Room == "cellar"') == {"gpu1": "ok"}
    assert "did you mean gpu1" in head.attempt("condor_reconfig", "-name", "gpu11").stderr
    assert "administered only" in site.gpu.attempt("condor_reconfig", "-all").stderr


def test_each_machine_says_what_came_of_it_and_keeps_what_it_had(site):
    head = site.head
    keep(head, "gpu.conf", room("cellar", "gpu1") + "START = KeyboardIdle <\n")
    site.login.configure("NETWORK_INTERFACE = 127.0.0.1")
    done = head.attempt("condor_reconfig", "-all")
    assert done.returncode == 1
    assert "gpu1   refused: the head's workers.d/gpu.conf:4: START" in done.stdout
    assert "login  needs a restart: a change of NETWORK_INTERFACE" in done.stdout
    assert "head   applied" in done.stdout and rooms(head)["gpu1"] == "hall"
    until(lambda: "gpu.conf:4: START" in site.gpu.run("kuntur", "doctor"))
    keep(head, "gpu.conf", room("cellar", "gpu1"))
    site.gpu.configure("RANK = (")
    assert re.search(
        r"refused: \S*pool.conf:\d+: RANK", head.attempt("condor_reconfig", "gpu1").stdout
    )


def test_a_machine_that_was_off_gets_its_settings_before_any_job(site):
    head, gpu = site.head, site.gpu
    gpu.run("kuntur", "down")
    keep(head, "gpu.conf", 'MACHINES = gpu1\nSTARTER_JOB_ENVIRONMENT = "ROOM=attic"')
    assert results(head, "gpu1") == {"gpu1": "not_connected"}
    head.script("job.sh", 'echo "$ROOM" > "$WORK/room"')
    job = head.submit('executable = job.sh\nrequirements = Machine == "gpu1"\nqueue')
    gpu.run("kuntur", "up")
    head.wait_gone(job)
    assert head.read("room") == "attic\n"


def test_saved_settings_that_have_become_invalid_are_replaced(site):
    (site.gpu.home / "head-settings.json").write_text("[damaged")
    site.gpu.run("kuntur", "up", "-restart")
    assert rooms(site.head)["gpu1"] == "hall"
    assert site.gpu.run("condor_config_val", "Room") == '"hall"\n'


@pytest.mark.parametrize("text", ["MACHINES = *\nRANK = (", "START = false"])
def test_a_new_machine_takes_no_job_while_the_heads_files_have_an_error(machines, text):
    head = machines.new("head", "START = true")
    keep(head, "all.conf", text)
    head.found()
    job = head.submit("executable = /bin/true\nqueue")
    until(lambda: "lacks the head's settings" in head.run("kuntur", "why", job))
    keep(head, "all.conf", "MACHINES = other\nSTART = false")
    assert results(head, "-all") == {"head": "ok"}
    head.wait_gone(job)


def test_the_head_sets_a_wrapper_and_switches_off_urls(site):
    head = site.head
    head.script("wrapper", 'WRAPPED=yes exec "$@"')
    head.script("job.sh", 'echo "$WRAPPED" > "$WORK/wrapped"')
    rules = f"USER_JOB_WRAPPER = {head.work}/wrapper\nENABLE_URL_TRANSFERS = false"
    keep(head, "gpu.conf", f"MACHINES = gpu1\n{rules}")
    assert results(head, "gpu1") == {"gpu1": "ok"}
    there = 'executable = job.sh\n+Requirements = Machine == "gpu1"\n'
    head.wait_gone(head.submit(f"{there}queue"))
    assert head.read("wrapped") == "yes\n"
    job = head.submit(f"{there}transfer_input_files = file://{head.work}/wrapped\nqueue")
    head.wait_status(job, 5)
    assert "ENABLE_URL_TRANSFERS is false" in head.run("condor_q", job, "-af", "HoldReason")
    head.run("condor_rm", job)


def test_config_val_asks_the_named_host(site):
    site.gpu.configure("DETECTED_MEMORY = 77\nMY_TOKEN = hunter2\nSHELF = $(DETECTED_MEMORY)")
    ask = ("condor_config_val", "-name", "gpu1")
    assert site.head.attempt(*ask, "SHELF").returncode == 1  # It has not read that yet.
    results(site.head, "gpu1")
    assert site.head.run(*ask, "-startd", "SHELF", "FULL_HOSTNAME").split() == ["77", "gpu1"]
    assert "the head's workers.d/all.conf, line 2" in site.head.run(*ask, "-verbose", "Room")
    dump = site.head.run(*ask, "-dump")
    assert "from machine: gpu1" in dump and "MY_TOKEN = <hidden>" in dump and "hunter2" not in dump
    assert site.gpu.run("condor_config_val", "-startd", "SHELF") == "77\n"
    assert site.gpu.attempt("condor_config_val", "-name", "head", "SHELF").returncode == 1


def test_the_doctor_asks_every_host_and_groups_what_they_find(site):
    for host in (site.gpu, site.login):
        host.configure("NUM_CPU = 3")
    found = json.loads(site.head.run("kuntur", "doctor", "-all", "-json", "-timeout", "55"))
    checked = [(one["level"], one["hosts"]) for one in found if one["check"] == "settings"]
    assert checked == [("warning", ["gpu1", "login"]), ("ok", ["head"])]
    assert [one["hosts"] for one in found if one["check"] == "jobs"] == [[]]
    listed = site.head.run("kuntur", "members")
    assert listed.count(f" {__version__}") == 3 and "*" not in listed


def test_a_frozen_machine_delays_only_its_own_result(site):
    agent = psutil.Process(site.gpu.daemons()["agent"])
    site.gpu.stop_restarts()
    agent.suspend()
    try:
        found = results(site.head, "-all", "-timeout", "4")
        said = site.head.attempt("kuntur", "doctor", "-all", "-timeout", "1")
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            agent.resume()
    assert found == {"gpu1": "no_answer", "head": "ok", "login": "ok"}
    assert said.returncode == 1 and re.search(r"no answer.*\n +on: gpu1", said.stdout)
    site.gpu.run("kuntur", "up")


def test_settings_outlast_a_restart_while_the_head_is_down(site):
    head, gpu = site.head, site.gpu
    head.run("kuntur", "down")
    fixes = [one["fix"] for one in json.loads(head.attempt("kuntur", "doctor", "-json").stdout)]
    assert "run `kuntur up`" in fixes and not any("TCP port" in fix for fix in fixes)
    saved = (gpu.home / "head-settings.json").stat()
    gpu.kill("agent", restarts=True)
    until(lambda: "agent" in gpu.daemons())
    assert gpu.run("condor_config_val", "Room") == '"hall"\n'
    head.run("kuntur", "up")
    until(lambda: rooms(head).get("gpu1") == "hall")
    assert (gpu.home / "head-settings.json").stat().st_ino == saved.st_ino  # Not sent again.


def test_a_standby_that_takes_over_keeps_the_settings(tmp_path):
    with contextlib.closing(Server()) as server, Machines(tmp_path) as machines:
        store = f"DATABASE_URL = {server.new_database()}"
        head, standby = machines.new("head", store), machines.new("standby", store)
        keep(head, "all.conf", room("hall"))
        keep(standby, "all.conf", room("stale"))
        head.found()
        standby.join(head, "-role", "manager")
        head.run("kuntur", "down")
        until(
            lambda: (
                "in charge"
                in standby.log("manager").rpartition("standing by")[2].partition("\n")[2]
            )
        )
        machines.new("late").join(standby)
        until(lambda: rooms(standby).items() >= {("standby", "hall"), ("late", "hall")})
        (standby.config.parent / "workers.d/all.conf").unlink()
        done = standby.attempt("condor_reconfig", "late")
        assert done.returncode == 0 and "keep the settings from the first manager" in done.stderr
        assert rooms(standby)["late"] == "hall"
        keep(standby, "all.conf", room("annex"))
        assert results(standby, "late") == {"late": "ok"} and rooms(standby)["late"] == "annex"


@pytest.mark.parametrize("requirements", ["true", "false"])
def test_the_doctor_sees_that_jobs_are_stuck_without_an_agent(tmp_path, requirements):
    with contextlib.closing(Pool(tmp_path)) as alone:
        job = alone.submit(
            f"executable = /bin/sleep\narguments = 600\nrequirements = {requirements}\nqueue"
        )
        alone.wait_status(job, 2 if requirements == "true" else 1)
        alone.kill("agent")
        said = alone.attempt("kuntur", "doctor").stdout
        assert "no machine's agent is connected" in said and "none is stuck" not in said
        alone.run("kuntur", "up")
