"""A job's limits on open files and locked memory."""

import resource


def test_jobs_get_more_than_the_low_limits_of_the_shell_that_started_the_pool(pool):
    files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 4096)
    pool.run("sh", "-c", f"ulimit -n {files}; ulimit -Sn 256; ulimit -Sl 0; kuntur up")
    pool.script("job.sh", "ulimit -Sn; ulimit -Sl")
    pool.wait_gone(pool.submit("executable = job.sh\noutput = out\nqueue"))
    assert pool.read("out").split() == [str(files), pool.run("sh", "-c", "ulimit -Hl").strip()]
