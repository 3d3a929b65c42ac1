"""The metrics and the alert rules, as Prometheus's own tool judges them, and /health."""

import contextlib
import os
import re
import subprocess
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from loopback import free_ports
from pools import Pool, need, need_program, until

from kuntur import __version__

EXAMPLES = Path(__file__).parents[2] / "examples/prometheus"


def get(port, path):
    try:
        with urlopen(f"http://127.0.0.1:{port}{path}") as answer:
            return answer.status, answer.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


def promtool(*words, text=""):
    need_program("promtool")
    done = subprocess.run(["promtool", *words], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_alert_rules_fire_in_their_cases():
    promtool("check", "rules", EXAMPLES / "alerts.yml")
    promtool("test", "rules", EXAMPLES / "alerts_test.yml")


def test_metrics_show_disks_hold_causes_and_versions(pool):
    pool.configure(f"METRICS_ADDRESS = {(port := free_ports())}")
    job = pool.submit("executable = /bin/true\nhold = true\nqueue 3")
    pool.run("condor_qedit", job, "Requirements", "false")
    pool.run("condor_release", f"{job}.0")
    pool.run("condor_hold", f"{job}.0")
    text = until(lambda: 'disk="execute"' in (got := get(port, "/metrics")[1]) and got)
    figures = {k: float(v) for k, v in re.findall(r"(?m)^kuntur_(\S+) (\S+)$", text)}
    held = {key: count for key, count in figures.items() if key.startswith("held_jobs") and count}
    assert held == {'held_jobs{cause="SubmittedOnHold"}': 2, 'held_jobs{cause="UserRequest"}': 1}
    assert figures[f'versions{{version="{__version__}"}}'] == 1
    for disk in ("head", "spool", "execute"):
        assert 0 < figures[f'disk_free_ratio{{disk="{disk}"}}'] <= 1
    used = set(re.findall(r"kuntur_(\w+)", (EXAMPLES / "alerts.yml").read_text()))
    assert used <= {key.partition("{")[0] for key in figures}
    promtool("check", "metrics", text=text)


def test_starts_are_counted_in_a_pool_of_several_machines(pool):
    port, own = free_ports(), free_ports()
    pool.configure(f"METRICS_ADDRESS = {port}")
    pool.run("kuntur", "init", "-personal", "-address", f"127.0.0.1:{own}")
    pool.run("kuntur", "up")
    pool.submit("executable = /bin/true\nlog = log\nqueue")
    pool.run("condor_wait", "log")
    assert "kuntur_start_delay_seconds_count 1.0" in get(port, "/metrics")[1]


@pytest.mark.parametrize("disk", ["", "spool"])
def test_health_fails_while_a_disk_is_full(tmp_path, disk):
    need(os.geteuid() == 0, "mounting a small disk needs root")
    pool = Pool(tmp_path, f"METRICS_ADDRESS = {(port := free_ports())}\n")
    (small := pool.home / disk).mkdir(parents=True)
    script = f"""
        mount -t tmpfs -o size=16m small {small} && kuntur up && echo || exit
        while read -r line; do $line; echo; done
        kuntur down -fast
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["unshare", "-m", "sh", "-c", script], env=pool.env, **pipes) as inside:

        def run(command):
            print(command, file=inside.stdin, flush=True)
            inside.stdout.readline()

        with contextlib.closing(inside.stdin):
            need(inside.stdout.readline(), "a disk cannot be mounted here")
            assert get(port, "/health")[0] == 200
            run(f"cp /dev/zero {small}/filler")
            status, said = get(port, "/health")
            assert status == 503 and "is full" in said
            assert f'free_bytes{{disk="{disk or "head"}"}} 0.0' in get(port, "/metrics")[1]
            run(f"rm {small}/filler")
            until(lambda: get(port, "/health")[0] == 200)
        inside.stdout.read()
