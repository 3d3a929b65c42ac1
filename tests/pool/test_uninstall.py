"""kuntur uninstall on a personal pool. tests/systemd has it on shared hosts."""

from pools import until


def test_it_lists_what_it_would_delete_and_deletes_nothing_unless_told(pool):
    job = pool.submit("executable = /bin/true\nhold = true\nqueue")
    for options, cause in (["-yes"], "only copy of the queue"), (["-delete-queue"], "add -yes"):
        refused = pool.attempt("kuntur", "uninstall", *options, stdin="yes\n")
        assert (refused.returncode, cause in refused.stderr) == (1, True)
        assert f"{pool.home}/queue.sqlite\n" in refused.stdout
    assert pool.run("condor_q", "-af", "ClusterId") == f"{job}\n"


def test_it_refuses_under_a_job_or_waits_for_it_and_keeps_other_files(pool):
    pool.configure(f"EXECUTE = {pool.work}/scratch")
    drained = "condor_status -af Draining | grep -q true"
    pool.script("job.sh", f'touch "$WORK/started"; until {drained}; do sleep 0.2; done; echo done')
    pool.submit("executable = job.sh\noutput = out\ngetenv = true\nqueue")
    until((pool.work / "started").exists)
    (pool.home / "backup.sqlite").write_text("mine")
    command = "kuntur", "uninstall", "-delete-queue", "-yes"
    assert "jobs are running" in pool.attempt(*command).stderr
    assert f"Kept {pool.home}/backup.sqlite" in pool.run(*command, "-drain")
    assert pool.read("out") == "done\n"
    assert [path.name for path in pool.home.iterdir()] == ["backup.sqlite"]
    assert list((pool.work / "scratch").iterdir()) == []
    assert pool.daemons() == {}


def test_a_directory_that_holds_no_pool_is_left_alone(pool):
    pool.write("log/mine")
    refused = pool.attempt("kuntur", "uninstall", "-yes", env={"KUNTUR_HOME": str(pool.work)})
    assert "there is no pool" in refused.stderr
    assert (pool.work / "log" / "mine").exists()
