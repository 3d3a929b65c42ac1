"""Each of `kuntur doctor`'s findings, with the fault really there."""

import json
import os
import signal
import socket

import pytest
from pools import need, need_program, until

from kuntur.host.membership import files_address, split_address


def findings(pool, *before, after=()):
    """By check, the level, text and fix of its findings. `before` wraps the command."""
    done = pool.attempt(*before, "kuntur", "doctor", "--json", *after)
    found, by_check = json.loads(done.stdout), {}
    assert done.returncode == any(one["level"] == "error" for one in found)
    for one in found:
        assert bool(one["fix"]) == (one["level"] in ("warning", "error"))
        line = "{level}: {text}; {fix}\n".format(**one)
        by_check[one["check"]] = by_check.get(one["check"], "") + line
    return by_check


def errors(found):
    return {check for check, lines in found.items() if "error: " in lines}


def with_mount(options, folder):
    """Words that run a command with a tmpfs that only it sees."""
    need(os.geteuid() == 0, "mounting needs root")
    script = f'mount -t tmpfs -o {options} none {folder} && exec "$@"'
    return "unshare", "--mount", "sh", "-c", script, "sh"


@pytest.fixture(scope="module")
def laptop(pair):
    machine = pair.new("laptop")
    machine.run(*pair.head.invite("-role", "user"))
    return machine


def test_a_personal_pool_is_neither_started_nor_mended(pool):
    assert "is stopped" in findings(pool)["daemons"]
    assert not pool.home.exists()
    pool.run("kuntur", "up")
    found = findings(pool)
    assert (errors(found), found["pool"]) == (set(), "ok: it answers, and has 1 machine(s); \n")
    pool.kill("manager")
    done = pool.attempt("kuntur", "doctor")
    assert done.returncode == 1
    assert "ERROR daemons the manager is not running fix: run `kuntur up`" in " ".join(
        done.stdout.split()
    )
    assert "manager" not in pool.daemons()


def test_a_frozen_manager_holds_up_one_check(pool):
    pool.run("kuntur", "up")
    pool.stop_restarts()
    os.kill(manager := pool.daemons()["manager"], signal.SIGSTOP)
    try:
        found = findings(pool)
    finally:
        os.kill(manager, signal.SIGCONT)
    assert (errors(found), "disk" in found) == ({"daemons", "pool"}, True)
    assert f"the manager (process {manager}) is frozen" in found["daemons"]
    assert "no answer came" in found["pool"]


def test_faulty_settings(pool):
    pool.configure("NUM_CPU = 2")
    assert findings(pool)["settings"].startswith("warning: ")
    pool.configure("MEMORY = lots and lots")
    found = findings(pool)
    where = f"pool.conf:{len(pool.config.read_text().splitlines())}:"
    assert (errors(found), where in found["settings"]) == ({"settings"}, True)


def test_a_broken_container_runtime(pool):
    pool.script("podman", "echo no storage driver >&2; exit 1")
    pool.configure(f"DOCKER = {pool.work}/podman")
    assert findings(pool)["containers"].startswith("skipped")
    pool.run("kuntur", "up")
    said = until(lambda: (text := findings(pool)["containers"]).startswith("warning") and text)
    assert "no storage driver" in said


@pytest.mark.parametrize(
    ("options", "level", "said"),
    [
        ("size=100m", "warning", "only 100 MiB free"),
        ("size=1m", "error", "only 1 MiB free"),
        ("nr_inodes=1", "error", "no inode left"),
        ("noexec", "error", "mounted noexec"),
        ("ro", "error", "cannot write"),
    ],
)
def test_unfit_scratch_disks(pool, options, level, said):
    pool.configure(f"EXECUTE = {pool.work}/not/made/yet")
    lines = findings(pool, *with_mount(options, pool.work))["disk"].splitlines()
    assert [line for line in lines if line.startswith(level) and said in line]


def test_cgroups_that_are_out_of_reach(pool):
    found = findings(pool, *with_mount("ro", "/sys/fs/cgroup"))
    assert found["cgroups"].startswith("warning: no cgroup can limit jobs")
    assert findings(pool)["cgroups"].startswith("ok")


def test_every_role_in_a_sound_pool(pair, laptop):
    for machine in (pair.head, pair.worker, laptop):
        found = findings(machine)
        for check in ("manager", "pool", "files", "certificates", "secrets", "clock", "members"):
            assert found[check].startswith("ok") and "error" not in found[check]
        assert ("disk" in found) == (machine is not laptop)
    assert "handshake" not in pair.head.log("manager") + pair.head.log("access")


def test_a_wrong_clock(pair, laptop):
    need_program("faketime")
    found = findings(laptop, "faketime", "-f", "-10m")
    assert found["clock"].startswith("warning: it is 600 seconds behind")
    said = findings(laptop, "faketime", "-f", "+90d")["certificates"]
    assert said.startswith("error") and "has expired" in said and "NTP" in said


def test_a_token_that_is_open_or_missing(pair):
    stray = pair.new("stray")
    stray.run(*pair.head.invite("-role", "user"))
    (stray.home / "token").chmod(0o644)
    assert "chmod 600" in findings(stray)["secrets"]
    pair.head.run("kuntur", "revoke", stray.membership["name"])
    assert "has been revoked" in findings(stray)["pool"]
    (stray.home / "token").unlink()
    assert "token is missing" in findings(stray)["secrets"]


def test_hosts_that_are_down_and_another_pool_in_their_place(machines):
    head, login, usurper = machines.new("head"), machines.new("login"), machines.new("usurper")
    head.found()
    login.join(head, "-role", "submit")
    login.run("kuntur", "down")
    found = until(lambda: "warning" in (seen := findings(head))["members"] and seen)
    assert "not connected: login" in found["members"]
    assert "warning: cannot reach the files of login" in found["files"]
    assert errors(findings(login)) == {"daemons"}

    login.run("kuntur", "up")
    head.run("kuntur", "down")
    found = findings(login)
    assert (errors(found), "Connection refused" in found["manager"]) == ({"manager"}, True)

    address = head.membership["address"]
    usurper.run("kuntur", "init", "-personal", "-address", address)
    usurper.run("kuntur", "up")
    until(lambda: "another pool" in usurper.log("manager"), "the listener's line")
    found = findings(login)
    assert errors(found) == {"certificates"}
    assert "not from this pool" in found["certificates"]
    assert usurper.log("manager").count("no TLS handshake with 127.0.0.1") == 1
    with socket.create_connection(split_address(files_address(address))) as plain:
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
        until(lambda: "does not speak TLS" in usurper.log("access"))
