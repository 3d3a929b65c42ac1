import pytest
from pools import Pool


@pytest.fixture(scope="module")
def shared_pool(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("pool"), "NUM_CPUS = 2\nMEMORY = 4096\n")
    yield pool
    pool.close()


@pytest.fixture
def user(shared_pool, tmp_path):
    """The module's pool, with a folder for this test."""
    shared_pool.work = tmp_path
    return shared_pool
