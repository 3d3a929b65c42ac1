"""A remote user's event log follows the one on the submit host."""

import subprocess

import pytest

HELD = "executable = /bin/true\nlog = {}\nhold = true\nqueue {}"
SUBMIT, TERMINATED, ABORTED = 0, 5, 9


@pytest.fixture(scope="module")
def laptop(pair):
    laptop = pair.new("waiter")
    laptop.join(pair.head, "-role", "user")
    return laptop


def waiting(laptop, *words):
    command = ["condor_wait", "-wait", "50", "-status", *words]
    options = {"cwd": laptop.work, "env": laptop.env, "stdout": subprocess.PIPE, "text": True}
    waiter = subprocess.Popen(command, **options)
    assert "submitted" in waiter.stdout.readline()
    return waiter


def test_two_waiters_wait_for_two_clusters_and_the_log_has_each_event_once(laptop):
    first, second = (laptop.submit(HELD.format("job.log", 1)) for _ in range(2))
    assert laptop.attempt("condor_wait", "-wait", "1", "job.log").stdout == "Time expired.\n"
    waiters = [waiting(laptop, "job.log") for _ in range(2)]
    laptop.run("condor_release", first, second)
    for waiter in waiters:
        assert waiter.communicate()[0].endswith("All jobs done.\n")
    laptop.run("condor_transfer_data", first, second)
    events = laptop.events("job.log")
    for cluster in (first, second):
        assert events.count((SUBMIT, cluster, 0)) == events.count((TERMINATED, cluster, 0)) == 1


@pytest.mark.parametrize("more", ["", "max_materialize = 1\n"])
def test_a_removal_ends_the_wait_though_it_deletes_the_log_in_the_spool(laptop, more):
    cluster = laptop.submit(more + HELD.format(log := f"removed{len(more)}.log", 2))
    assert laptop.attempt("condor_wait", "-wait", "0", log).returncode == 1
    laptop.run("condor_rm", cluster)
    laptop.wait_gone(cluster)
    laptop.run("condor_wait", "-wait", "50", log)
    assert laptop.events(log).count((ABORTED, cluster, 0)) == 1


def test_a_deleted_log_starts_afresh(laptop):
    laptop.submit(HELD.format("again.log", 1))
    (laptop.work / "again.log").unlink()
    cluster = laptop.submit("executable = /bin/true\nlog = again.log\nqueue")
    laptop.run("condor_wait", "-wait", "50", "again.log")
    assert {event[1] for event in laptop.events("again.log")} == {cluster}


def test_the_library_and_the_bindings_follow_it(laptop):
    program = """
        import kuntur
        from kuntur.compat import htcondor2 as htcondor
        batch = kuntur.Pool().submit(executable="/bin/true", log="python.log")
        assert [event.type.name for event in batch.events(50)][-1] == "TERMINATED"
        job = htcondor.Submit({"executable": "/bin/true", "log": "bindings.log"})
        htcondor.Schedd().submit(job)
        events = htcondor.JobEventLog("bindings.log").events(50)
        assert any(event.type == htcondor.JobEventType.JOB_TERMINATED for event in events)
    """
    laptop.run("python", laptop.write("follow.py", program))
