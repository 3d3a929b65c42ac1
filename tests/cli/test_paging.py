"""Answers that take many pages, and many reads of the store, hold each job once and in order."""

import pytest
from pools import Pool as Sandbox

from kuntur.client.pool import Pool
from kuntur.host.home import Home
from kuntur.manager.operations.queries import HISTORY_PER_READ, PAGE_BYTES

COUNT = 3 * HISTORY_PER_READ
PADDING = "x" * (4 * PAGE_BYTES // COUNT)
JOBS = f'executable = /bin/true\nhold = true\n+Padding = "{PADDING}"\nqueue '


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """Clusters 1 to 3 are history, with the one job of 2 amid those of 1. Cluster 4 is queued."""
    sandbox = Sandbox(tmp_path_factory.mktemp("paging"))
    try:
        for count in (COUNT, 1, COUNT, COUNT):
            sandbox.submit(f"{JOBS}{count}\n")
        for jobs in (["1", "-constraint", f"ProcId < {COUNT // 2}"], ["2"], ["3"], ["1"]):
            sandbox.run("condor_rm", *jobs)
        sandbox.run("condor_q", "-totals")
        yield sandbox
    finally:
        sandbox.close()


def ids(cluster, procs=range(COUNT)):
    return [f"{cluster}.{proc}" for proc in procs]


FIRST, LAST = ids(1)[: COUNT // 2], ids(1)[COUNT // 2 :]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("q", ids(4)),
        (f"q -limit {COUNT - 1}", ids(4)[:-1]),
        ("q -constraint ProcId%2", ids(4)[1::2]),
        ("history", [*FIRST, "2.0", *ids(3), *LAST][::-1]),
        ("history 1", ids(1)[::-1]),
        ("history 2 3.7", ["3.7", "2.0"]),
        (f"history 1.0 9.0 3.7 {LAST[0]}", [LAST[0], "3.7", "1.0"]),
        (f"history {' '.join(ids(3))}", ids(3)[::-1]),
        ("history 1 -since 2.0", LAST[::-1]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_each_job_comes_once(sandbox, line, expected):
    assert sandbox.run("kuntur", *line.split(), "-af:j", "Padding").split()[::2] == expected


def test_a_page_is_bounded_by_its_bytes(sandbox):
    query = {"source": "queue", "select": {}, "columns": ["Padding"]}
    page = Pool(Home(str(sandbox.home)), start=False).call("rows", query)
    assert 0 < len(page["rows"]) <= PAGE_BYTES // len(PADDING)
    assert page["next"] == f"4.{len(page['rows'])}"
