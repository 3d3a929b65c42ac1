"""A DAG waits at a limit on the queue."""

import pytest
from dag.conftest import User
from pools import until


@pytest.fixture
def limited(tmp_path):
    user = User(tmp_path)
    user.configure("MAX_JOBS_PER_OWNER = 3")
    yield user
    user.close()


def test_it_goes_on_and_only_a_node_that_can_never_fit_fails(limited):
    nodes = "".join(f"JOB n{n} node.sub\n" for n in range(8))
    limited.prepare(f"{nodes}JOB whole three.sub\nJOB huge four.sub")
    limited.write("three.sub", "executable = node.sh\narguments = whole\nqueue 3")
    limited.write("four.sub", "executable = node.sh\narguments = huge\nqueue 4")
    assert limited.run_dag() == 1
    assert sorted(limited.trace()) == [*(f"n{n}" for n in range(8)), *["whole"] * 3]
    assert "cannot queue 4 more job(s)" in limited.read("flow.dag.dagman.out")


def test_it_can_be_removed_while_it_waits(limited):
    limited.prepare("JOB a node.sub\nJOB b node.sub")
    limited.submit("executable = /bin/true\nhold = true\nqueue 2")
    job = limited.submit_dag("flow.dag")
    until(lambda: "MAX_JOBS_PER_OWNER is 3" in limited.read("flow.dag.dagman.out"))
    limited.run("condor_rm", job)
    limited.wait_gone(job)
    assert limited.read("flow.dag.rescue001") and not limited.trace()
