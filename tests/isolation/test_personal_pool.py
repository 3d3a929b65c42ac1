"""MOUNT_UNDER_SCRATCH in a personal pool. Its directory and its jobs' are all under /tmp."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from pools import Pool, need

import kuntur

AS_ROOT = "making a mount namespace needs root"


@pytest.fixture
def pool():
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        pool = Pool(Path(directory))
        yield pool
        pool.close()


def leaves_a_file(pool, more=""):
    """Whether a file that a job makes in /tmp is in the host's."""
    path = Path(f"{pool.work.parent}.left")
    pool.script("job.sh", f"touch {path} $TMPDIR/file && condor_q -af ProcId > made")
    [ad] = pool.wait_gone(pool.submit(f"executable = job.sh\n{more}\nqueue"))
    is_left = path.exists()
    path.unlink(missing_ok=True)
    assert (ad["ExitCode"], pool.read("made")) == (0, "0\n")
    (pool.work / "made").unlink()
    return is_left


def test_by_default_jobs_have_the_hosts_tmp(pool):
    assert leaves_a_file(pool)


@pytest.mark.parametrize("text", ["/tmp", '"/var/tmp, /tmp/"'])
def test_roots_pool_honours_the_setting(pool, text):
    need(os.geteuid() == 0, AS_ROOT)
    pool.configure(f"MOUNT_UNDER_SCRATCH = {text}")
    assert not leaves_a_file(pool)
    assert not leaves_a_file(pool, "should_transfer_files = YES")
    assert leaves_a_file(pool, "universe = local")


def test_the_installation_and_scratch_may_lie_under_tmp(pool):
    need(os.geteuid() == 0, AS_ROOT)
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as code,
        tempfile.TemporaryDirectory(dir="/tmp") as execute,
    ):
        shutil.copytree(kuntur.__path__[0], f"{code}/kuntur")
        pool.env["PYTHONPATH"] = code
        pool.configure(f"MOUNT_UNDER_SCRATCH = /tmp\nEXECUTE = {execute}")
        pool.script("job.sh", f"ls {code} > $TMPDIR/seen; cp $TMPDIR/seen .")
        pool.wait_gone(pool.submit("executable = job.sh\nshould_transfer_files = YES\nqueue"))
        pool.run("kuntur", "down")
    assert pool.read("seen") == "kuntur\n"


def test_an_expression_decides_for_each_job(pool):
    need(os.geteuid() == 0, AS_ROOT)
    pool.configure('MOUNT_UNDER_SCRATCH = ifThenElse(Shares =?= true, "", "/tmp")')
    assert (leaves_a_file(pool), leaves_a_file(pool, "+Shares = true")) == (False, True)


def test_a_pool_that_cannot_honour_the_setting_does_not_start(pool):
    pool.configure("MOUNT_UNDER_SCRATCH = /tmp")
    without_rights = ("setpriv", "--bounding-set=-sys_admin") * (os.geteuid() == 0)
    done = pool.attempt(*without_rights, "kuntur", "up")
    assert done.returncode and "pool.conf:6: MOUNT_UNDER_SCRATCH asks for" in done.stderr


def test_a_relative_path_is_refused(pool):
    pool.configure("MOUNT_UNDER_SCRATCH = /tmp, tmp")
    assert "not the full path" in pool.attempt("kuntur", "up").stderr
    pool.configure("MOUNT_UNDER_SCRATCH =")
