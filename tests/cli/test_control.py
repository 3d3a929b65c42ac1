"""The commands that change jobs."""

import getpass

import pytest
from pools import until

USER = getpass.getuser()
WAITING = "executable = /bin/true\nrequirements = false\n"


def values(pool, job, *names):
    return pool.run("condor_q", job, "-af", *names).splitlines()


def refusal(pool, *command):
    result = pool.attempt(*command)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("ERROR: ")
    return result.stderr


def test_each_kind_of_target_has_its_line(pool):
    pool.submit(f"{WAITING}queue 3\n")
    assert pool.run("condor_hold", "1.0", "1.1", "-reason", "later", "-subcode", "4") == (
        "Job 1.0 held\nJob 1.1 held\n"
    )
    assert values(pool, "1.0", "HoldReasonSubCode", "HoldReason") == [f"4 later (by user {USER})"]
    assert pool.run("condor_release", "1") == "All jobs in cluster 1 have been released\n"
    assert pool.run("condor_hold", USER) == f'All jobs of user "{USER}" have been held\n'
    assert pool.run("condor_release", "-all") == "All jobs have been released\n"
    assert pool.run("condor_rm", "-constraint", "ProcId == 2") == (
        "All jobs matching constraint (ProcId == 2) have been marked for removal\n"
    )
    assert pool.wait_gone("1.2")[0]["RemoveReason"] == f"via condor_rm (by user {USER})"
    assert values(pool, 1, "JobStatus") == ["1", "1"]
    pool.run("condor_rm", "-a")
    pool.wait_gone(1)
    assert pool.run("condor_rm", "-all") == ""


def test_a_constraint_narrows_the_named_jobs(user):
    named, other = (user.submit(f"{WAITING}queue 2\n") for _ in range(2))
    user.run("condor_hold", named, "-constraint", "ProcId == 1")
    assert values(user, named, "JobStatus") + values(user, other, "JobStatus") == list("1511")


def test_a_list_of_jobs_fails_only_as_a_whole_but_any_cluster_can_fail_it(user):
    cluster = user.submit(f"{WAITING}queue 2\n")
    result = user.attempt("condor_hold", "999.0", f"{cluster}.0")
    assert (result.returncode, result.stdout) == (0, f"Job {cluster}.0 held\n")
    assert "job 999.0: not found" in result.stderr
    assert user.attempt("condor_hold", "999", f"{cluster}.1").returncode == 1
    assert "is not held" not in refusal(user, "condor_release", "999.0")
    user.run("condor_release", cluster)
    assert "it is not held" in refusal(user, "condor_release", f"{cluster}.0")


@pytest.mark.parametrize(
    "words", [[], [""], ["-constraint", ""], ["-all", "1"], ["1.x"], ["ProcId == 0"], ["1,2"]]
)
def test_a_slip_removes_nothing(user, words):
    cluster = user.submit(f"{WAITING}queue\n")
    refusal(user, "condor_rm", *([cluster] if words else []), *words)
    assert values(user, cluster, "JobStatus") == ["1"]


def test_removal_as_parsl_does_it(user):
    job = f"{user.submit(WAITING + 'leave_in_queue = true', '-queue', '1')}.0"
    refusal(user, "condor_rm", "-forcex", job)
    user.run("condor_rm", job)
    assert "removed locally" in user.run("condor_rm", "-forcex", job)
    assert values(user, job, "JobStatus") == []


def test_suspend_continue_and_vacate(user):
    job = f"{user.submit('executable = /bin/sleep', 'arguments=600', '-queue', '1')}.0"
    user.wait_status(job, 2)
    assert user.run("condor_suspend", job) == f"Job {job} suspended\n"
    user.wait_status(job, 7)
    assert user.run("condor_continue", job) == f"Job {job} continued\n"
    user.wait_status(job, 2)
    user.run("condor_qedit", job, "Requirements", "false")
    assert user.run("condor_vacate_job", "-fast", job) == f"Job {job} fast-vacated\n"
    user.wait_status(job, 1)
    assert "is not running" in refusal(user, "condor_vacate_job", job)


def test_vacate_evicts_the_jobs_of_a_slot_or_a_machine(user):
    cluster = user.submit(
        "executable = /bin/sleep\narguments = 600\nrequirements = NumJobStarts == 0\nqueue 2\n"
    )
    first, _ = (user.wait_status(f"{cluster}.{proc}", 2) for proc in (0, 1))
    until(lambda: values(user, cluster, "NumJobStarts") == ["1", "1"])
    assert "no slot or machine" in refusal(user, "condor_vacate", "elsewhere")
    assert "Vacate-All-Claims" in user.run("condor_vacate", first["RemoteHost"])
    user.wait_status(f"{cluster}.0", 1)
    assert values(user, cluster, "JobStatus") == ["1", "2"]
    user.run("condor_vacate", "-fast")
    user.wait_status(f"{cluster}.1", 1)


def test_qedit_sets_several_attributes(user):
    cluster = user.submit(f"{WAITING}queue 3\n")
    assert user.run("condor_qedit", f"{cluster}.0", f"{cluster}.1", "A", "-1", r'B="C:\x"') == (
        'Set attribute "A" for 2 matching jobs.\nSet attribute "B" for 2 matching jobs.\n'
    )
    last = f"ClusterId == {cluster} && ProcId == 2"
    user.run("condor_qedit", "-constraint", last, "-owner", USER, "A", "ProcId == 2")
    assert values(user, cluster, "A", "B") == [r"-1 C:\x", r"-1 C:\x", "true undefined"]


def test_qedit_warns_of_a_submit_command_and_of_text_without_quotes(user):
    cluster = user.submit(f"{WAITING}queue\n")
    said = user.attempt("condor_qedit", cluster, "request_memory", "9", "Out", "new.txt").stderr
    assert "request_memory is a submit command, and its attribute is RequestMemory" in said
    assert """for text, write '"new.txt"'""" in said
    assert not user.attempt("condor_qedit", cluster, "A_b", "ProcId", "C", "undefined").stderr


def test_a_refused_qedit_changes_nothing(user):
    cluster = user.submit(f"{WAITING}queue\n")
    assert "ProcId" in refusal(user, "condor_qedit", cluster, "A", "1", "ProcId", "7")
    assert "B has no value" in refusal(user, "condor_qedit", cluster, "A", "1", "B")
    assert "the value of B" in refusal(user, "condor_qedit", cluster, "A", "1", "B", "((")
    assert "not found" in refusal(user, "condor_qedit", "999", "A", "1")
    refusal(user, "condor_qedit", "-jobids", "", "A", "1")
    assert values(user, cluster, "A") == ["undefined"]


def test_prio_sets_raises_and_lowers(user):
    cluster = user.submit(f"{WAITING}queue 2\n")
    assert user.run("condor_prio", "-p", "-4", cluster) == ""
    user.run("condor_prio", "+10", f"{cluster}.1")
    user.run("condor_prio", "-1", cluster)
    assert [ad["JobPrio"] for ad in user.ads("condor_q", cluster)] == [-5, 5]
    assert "999" in refusal(user, "condor_prio", "-p", "5", "999")
    assert "give one priority" in refusal(user, "condor_prio", cluster)
