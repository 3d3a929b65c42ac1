"""A job's TMPDIR."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from pools import Pool, need, until

from kuntur.agent.execution import temporary

MANAGER = "import multiprocessing as m, os; m.Manager().shutdown(); print(os.environ['TMPDIR'])"


@pytest.fixture(scope="module")
def new_pool():
    def deep(root):
        (root := root / ("deep" * 20)).mkdir()
        return Pool(root)

    return deep


def temporary_of_a_job(pool, *options, **variables):
    command = ("kuntur", "run", "--wait", *options, "--", sys.executable, "-c", MANAGER)
    return pool.run(*command, env=variables).strip()


def test_it_holds_a_socket_however_deep_the_pool_lies_and_goes_with_the_job(user):
    path = temporary_of_a_job(user)
    assert len(path) <= 45
    until(lambda: not os.path.exists(path))


def test_the_shells_own_is_used_only_where_it_can_serve(user):
    assert temporary_of_a_job(user, TMPDIR="/var/tmp") == "/var/tmp"
    for unfit in ("/no/such/directory", str(user.home), ""):
        assert temporary_of_a_job(user, TMPDIR=unfit).endswith(temporary.NAME)


def test_what_is_in_it_does_not_come_back(user):
    user.script("job.sh", 'echo junk > "$(mktemp)"; mkdir "$TMP/more"; echo 1 > result')
    user.wait_gone(user.submit("executable = job.sh\nshould_transfer_files = YES\nqueue"))
    assert set(os.listdir(user.work)) == {"job.sh", "job.sub", "result"}


def test_what_is_in_it_counts_as_disk(user):
    user.script("job.sh", 'head -c 9000000 /dev/urandom > "$TMPDIR/big"; await never')
    job = user.submit("executable = job.sh\nrequest_disk = 5M\nqueue")
    assert "request_disk" in user.wait_status(job, 5)["HoldReason"]


def test_its_link_is_put_back_and_is_removed_after_a_runners_crash(user):
    user.script("job.sh", 'mktemp >> "$WORK/made"; await never')
    job = user.submit("executable = job.sh\nqueue")
    made = Path(until(lambda: user.read("made")).strip())
    real, public = made.resolve(), made.parents[3]
    assert public.stat().st_mode & 0o777 == 0o700
    shutil.rmtree(public)
    until(made.exists)
    user.kill("runner")
    until(lambda: not real.exists() and not public.exists())
    user.run("condor_rm", job)


def test_a_directory_that_another_user_has_taken_over_is_not_used(tmp_path, monkeypatch):
    need(os.getuid() == 0, "giving a directory away needs root")
    monkeypatch.setattr(temporary, "PLACES", (str(tmp_path),))
    paths, scratch = temporary.ShortPaths(), f"{tmp_path}/execute/dir_1"
    first = Path(paths.temporary(scratch)).parents[2]
    os.chown(first, 65534, 65534)
    assert Path(paths.temporary(scratch)).parents[2] != first


def test_with_no_public_directory_the_long_path_serves(tmp_path, monkeypatch):
    monkeypatch.setattr(temporary, "PLACES", (str(tmp_path / "none"),))
    assert temporary.ShortPaths().temporary(str(tmp_path)) == f"{tmp_path}/{temporary.NAME}"
