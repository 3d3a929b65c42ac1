import pytest
from pools import Pool


@pytest.fixture(scope="module")
def new_pool():
    return lambda root: Pool(root, "NUM_CPUS = 2\nMEMORY = 4096\n")
