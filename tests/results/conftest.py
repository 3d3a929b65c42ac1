from types import SimpleNamespace

import pytest
from loopback import Machines


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    """A head on which jobs run in place, and a worker that shares no files with it."""
    with Machines(tmp_path_factory.mktemp("two")) as machines:
        head, worker = machines.new("head"), machines.new("worker")
        head.found()
        worker.join(head)
        yield SimpleNamespace(head=head, worker=worker)


@pytest.fixture
def head(two, tmp_path):
    two.head.work = tmp_path
    return two.head
