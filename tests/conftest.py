import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings
from pools import Pool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or every command would compile Kuntur again.
os.environ["NO_GCE_CHECK"] = "true"
# A suite started in the background ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--write-skipped",
        metavar="FILE",
        type=Path,
        help="write the ids of the skipped tests to FILE, from which `pytest @FILE` runs them",
    )


def pytest_terminal_summary(terminalreporter, config):
    if file := config.getoption("--write-skipped"):
        skipped = {report.nodeid for report in terminalreporter.stats.get("skipped", [])}
        file.write_text("".join(f"{test}\n" for test in sorted(skipped)))


@pytest.fixture
def pool(tmp_path):
    pool = Pool(tmp_path)
    yield pool
    pool.close()


@pytest.fixture(scope="module")
def new_pool():
    """Makes `shared_pool` from a directory. A module that needs another kind overrides this."""
    return Pool


@pytest.fixture(scope="module")
def shared_pool(new_pool, tmp_path_factory):
    pool = new_pool(tmp_path_factory.mktemp("pool"))
    yield pool
    pool.close()


@pytest.fixture
def user(shared_pool, tmp_path):
    """The module's pool, with a directory for this test."""
    shared_pool.work = tmp_path
    return shared_pool
