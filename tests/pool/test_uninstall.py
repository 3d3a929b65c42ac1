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


def test_a_directory_named_users_does_not_make_a_pool(pool):
    pool.write("users/ana/thesis")
    command = "kuntur", "uninstall", "-yes", "-delete-queue"
    assert "there is no pool" in pool.attempt(*command, env={"KUNTUR_HOME": str(pool.work)}).stderr
    assert (pool.work / "users" / "ana" / "thesis").exists()


def test_files_that_only_look_like_the_pools_stay(pool):
    names = """queue.sqlite.bak keys.json cache/a cache-2nd/a log/job.1.log run/start.sh
        spool/backup.sqlite execute/mine systemd/mine.service tokens/words.txt"""
    mine = {pool.home / name for name in names.split()}
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    job = "executable = /bin/true\nshould_transfer_files = yes\nlog = log\nqueue"
    pool.submit(job)
    pool.run("condor_wait", "log")
    printed = pool.run("kuntur", "uninstall", "-delete-queue", "-yes")
    assert f"  {pool.home}/log/manager.log\n" in printed
    assert f"  {pool.home}/log\n" not in printed
    assert set(pool.home.rglob("*")) == mine | {path.parent for path in mine} - {pool.home}
