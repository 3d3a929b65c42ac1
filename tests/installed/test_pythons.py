"""A pool of two machines, on the oldest and the newest Python. .ci/components installs both."""

import sys
from pathlib import Path

import pytest
from loopback import Machines
from pools import need

PYTHONS = {"3.11": "/usr/bin/python3.11", "3.15": "/opt/kuntur-tests/newest-python/bin/python3.15"}


@pytest.mark.timeout(600)  # On a new Python, pip may have to compile a dependency.
@pytest.mark.parametrize("version", PYTHONS)
def test_a_dag_runs_on_two_machines(new_installation, tmp_path, version):
    need(Path(PYTHONS[version]).exists(), f"{PYTHONS[version]} is not installed")
    is_newer = tuple(map(int, version.split("."))) > sys.version_info[:2]
    installation = new_installation(PYTHONS[version], own_pip=is_newer)  # Ours may not run there.
    installation.install_checkout()
    with Machines(tmp_path) as machines:
        head, worker = (installation.serve(machines.new(name)) for name in ("head", "worker"))
        head.found()
        worker.join(head)
        head.script("job.sh", 'mkdir -p out; cat data/in > "out/$1"')
        head.write("data/in", "text")
        head.write(
            "node.sub",
            """
            executable = job.sh
            arguments = $(JOB)
            transfer_input_files = data/in
            requirements = regexp("^$(JOB)", Machine)
            stack_size = 4096
            queue
            """,
        )
        head.write("flow.dag", "JOB head node.sub\nJOB worker node.sub\nPARENT head CHILD worker")
        head.run("condor_submit_dag", "flow.dag")
        head.run("condor_wait", "flow.dag.dagman.log")
        assert (head.read("out/head"), head.read("out/worker")) == ("text", "text")
        assert "error" not in head.run("kuntur", "doctor").lower().replace("no error", "")
        for machine in (head, worker):
            for log in machine.home.glob("log/*.log"):
                assert "Warning:" not in log.read_text(), log.read_text()
