import os

import pytest
from pools import Pool, need

MEMORY_GROUPS = "/sys/fs/cgroup/memory"


@pytest.fixture(scope="module", params=["cgroups", "polling"])
def shared(request, tmp_path_factory):
    if request.param == "cgroups":
        need(os.access(MEMORY_GROUPS, os.W_OK), "making version 1 cgroups needs root")
    pool = Pool(tmp_path_factory.mktemp("pool"))
    pool.has_cgroups = request.param == "cgroups"
    if not pool.has_cgroups:
        pool.configure("BASE_CGROUP =")
    yield pool
    pool.close()


@pytest.fixture
def machine(shared, tmp_path):
    """A pool that enforces limits in each of the two ways, and a fresh directory to work in."""
    shared.work = tmp_path
    yield shared
    shared.attempt("condor_rm", "-all")
