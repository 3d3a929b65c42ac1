"""Signals and checkpoints, with real processes."""

import pytest
from pools import until

JOB = "executable = job.sh\nlog = log\noutput = out\nshould_transfer_files = yes\n"


@pytest.fixture
def pool(user):
    return user


def test_each_way_to_stop_sends_its_own_signal_even_to_a_suspended_job(pool):
    pool.script(
        "job.sh",
        """
        for name in TERM USR1 USR2 HUP; do trap "echo $name >>$WORK/got; exit" $name; done
        echo ready >>$WORK/got
        await never
        """,
    )
    signals = "kill_sig = SIGUSR1\nhold_kill_sig = SIGHUP\nremove_kill_sig = 12\n"
    job = pool.submit(f"{JOB}{signals}queue")

    def await_run(number):
        until(lambda: pool.read("got").count("ready") == number)

    await_run(1)
    pool.run("condor_vacate_job", job)
    await_run(2)
    pool.run("condor_hold", job)
    pool.run("condor_release", job)
    await_run(3)
    pool.run("condor_suspend", job)
    until(lambda: (10, job, 0) in pool.events("log"))
    pool.run("condor_rm", job)
    until(lambda: (9, job, 0) in pool.events("log"))
    assert pool.read("got").split() == ["ready", "USR1", "ready", "HUP", "ready", "USR2"]


def test_an_eviction_keeps_what_a_job_saved_but_not_what_the_hard_kill_cut_short(pool):
    pool.script(
        "job.sh",
        """
        echo "found $(cat state)" >>$WORK/runs.new
        case $(wc -l <$WORK/runs.new) in
          1) trap 'echo whole >state; exit' TERM ;;
          2) trap '' TERM; echo half >state ;;
          3) exit ;;
        esac
        cp $WORK/runs.new $WORK/runs
        await never
        """,
    )
    job = pool.submit(f"{JOB}when_to_transfer_output = ON_EXIT_OR_EVICT\nqueue")
    until(lambda: pool.read("runs"))
    pool.run("condor_vacate_job", job)
    until(lambda: pool.read("runs").count("\n") == 2)
    pool.run("condor_qedit", job, "JobMaxVacateTime", "1")
    pool.run("condor_vacate_job", job)
    pool.run("condor_wait", "log")
    assert pool.read("runs.new").splitlines() == ["found ", "found whole", "found whole"]


@pytest.mark.parametrize(("erase", "output"), [("false", "1 2 3"), ("true", "3")])
def test_a_job_goes_on_from_the_files_that_it_listed_for_its_checkpoint(pool, erase, output):
    pool.script(
        "job.sh",
        """
        stage=$(($(cat stage || echo 0) + 1))
        echo $stage | tee stage
        [ $stage = 3 ] || { touch unlisted; exit 85; }
        [ -e unlisted ] || exit 0
        echo paused >$WORK/paused
        await never
        """,
    )
    job = pool.submit(
        f"{JOB}checkpoint_exit_code = 85\ntransfer_checkpoint_files = stage\n"
        f"erase_output_and_error_on_restart = {erase}\nqueue"
    )
    until(lambda: pool.read("paused"))
    pool.run("condor_vacate_job", "-fast", job)
    pool.run("condor_wait", "log")
    assert pool.read("out").split() == output.split()
    assert pool.run("condor_history", job, "-af", "NumCkpts", "NumJobStarts").split() == ["2", "2"]
