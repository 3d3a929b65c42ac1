import pytest

import kuntur


@pytest.fixture
def user(user, tmp_path, monkeypatch):
    """The module's pool, which this process uses too, from a directory for this test."""
    monkeypatch.chdir(tmp_path)
    for name in ("KUNTUR_HOME", "KUNTUR_CONFIG"):
        monkeypatch.setenv(name, user.env[name])
    return user


@pytest.fixture
def api(user):
    return kuntur.Pool()
