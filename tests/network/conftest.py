from types import SimpleNamespace

import pytest
from loopback import Machines


@pytest.fixture
def machines(tmp_path):
    with Machines(tmp_path) as machines:
        yield machines


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """A head that runs no job itself, and a worker."""
    with Machines(tmp_path_factory.mktemp("pair")) as machines:
        head, worker = machines.new("head", "START = false"), machines.new("worker")
        head.found()
        worker.join(head)
        yield SimpleNamespace(head=head, worker=worker, new=machines.new)
