"""A worker of the last release serves a new manager, which asks it nothing."""

import re

import pytest
from loopback import Machines


@pytest.mark.timeout(400)
def test_a_released_worker_stays_connected_and_is_too_old_to_ask(new_installation, tmp_path):
    installation = new_installation()
    installation.install_commit("696319a")
    with Machines(tmp_path) as machines:
        head, old = machines.new("head", "START = false"), installation.serve(machines.new("old"))
        (head.config.parent / "workers.d").mkdir()
        (head.config.parent / "workers.d/all.conf").write_text("MACHINES = *\nRANK = 7\n")
        head.found()
        old.join(head)
        done = head.attempt("condor_reconfig", "-all")
        assert done.returncode == 1 and "old   too old to ask: it runs Kuntur 0.1.0" in done.stdout
        assert "too old" in head.attempt("condor_config_val", "-name", "old", "RANK").stderr
        assert re.search(r"too old to ask.*\n +on: old", head.run("kuntur", "doctor", "-all"))
        assert re.search(r"old +worker +connected +0\.1\.0\*", head.run("kuntur", "members"))
        [ad] = head.wait_gone(head.submit("executable = /bin/true\nqueue"))
        assert ad["LastRemoteHost"].endswith("@old")
        assert old.log("agent").count("connected to the manager") == 1
