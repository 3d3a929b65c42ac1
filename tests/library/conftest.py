import pytest
from pools import Pool

import kuntur


@pytest.fixture(scope="module")
def shared_pool(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("pool"))
    yield pool
    pool.close()


@pytest.fixture
def user(shared_pool, tmp_path, monkeypatch):
    """The module's pool, which this process uses too, from a folder for this test."""
    shared_pool.work = tmp_path
    monkeypatch.chdir(tmp_path)
    for name in ("KUNTUR_HOME", "KUNTUR_CONFIG"):
        monkeypatch.setenv(name, shared_pool.env[name])
    return shared_pool


@pytest.fixture
def api(user):
    return kuntur.Pool()
