"""A pool of several machines, made and used by the documented commands."""

import json
import os
import shutil
import stat

import psutil
from pools import until

from kuntur import __version__


def test_files_travel_to_a_worker_that_opens_no_port(pair):
    head, big = pair.head, os.urandom(3 << 20)
    head.write("data/big", big)
    head.write("data/sub/é small", "small")
    head.script(
        "job.sh", 'mkdir made; cp data/big made; cat data/sub/*; cat; echo oops >&2; : > "$1"'
    )
    job = head.submit("""
        executable = job.sh
        arguments = $$(Machine).txt
        input = data/sub/é small
        transfer_input_files = data
        transfer_output_files = made, $$(Machine).txt
        transfer_output_remaps = "made = results/made"
        output = out
        error = err
        stream_error = true
        manifest = true
        log = log
        queue
    """)
    [ad] = head.wait_gone(job)
    assert (ad["ExitCode"], ad["LastRemoteHost"]) == (0, "slot1_1@worker")
    assert (head.read("out"), head.read("err")) == ("smallsmall", "oops\n")
    assert (head.work / "results/made/big").read_bytes() == big
    assert (head.work / "worker.txt").exists() and (head.work / f"{job}_0_manifest").is_dir()
    for pid in pair.worker.daemons().values():
        assert "LISTEN" not in {one.status for one in psutil.Process(pid).net_connections("inet")}


def test_checkpoints_and_chirp_reach_the_submit_host(pair):
    head = pair.head
    head.script(
        "steps.sh",
        """
        echo step >> state
        [ $(wc -l < state) = 1 ] && exit 85
        [ -e "$WORK/evicted" ] || { touch "$WORK/saved"; await never; }
        condor_chirp put state chirped
        """,
    )
    job = head.submit("executable=steps.sh\ncheckpoint_exit_code=85\nwant_io_proxy=true\nqueue")
    until(lambda: (head.work / "saved").exists())
    head.write("evicted")
    head.run("condor_vacate_job", job)
    head.wait_gone(job)
    assert head.read("state") == head.read("chirped") == "step\nstep\n"


def test_nothing_travels_where_the_file_system_is_shared(pair):
    pair.head.script("where.sh", "pwd")
    description = 'executable = where.sh\noutput = where\n+FileSystemDomain = "worker"\nqueue'
    [ad] = pair.head.wait_gone(pair.head.submit(description))
    assert (pair.head.read("where"), ad["BytesSent"]) == (f"{pair.head.work}\n", 0)


def test_a_second_submit_host_shares_the_queue_and_offers_no_slot(pair):
    head, second = pair.head, pair.new("second")
    second.join(head, "-role", "submit")
    assert sorted(second.run("condor_status", "-af", "Machine").split()) == ["head", "worker"]
    held = "executable = /bin/echo\narguments = hello\noutput = said\nlog = log\nhold = true\nqueue"
    theirs, ours = second.submit(held), head.submit(held)
    listed = lambda *words: head.run("condor_q", *words, "-af", "ClusterId").split()  # noqa: E731
    assert listed("-name", "second") == [str(theirs)] and listed("-name", "head") == [str(ours)]
    assert listed("-global") == listed("-pool", "head") == [str(theirs), str(ours)]
    assert "name one of head, second" in head.attempt("condor_q", "-name", "worker").stderr
    assert "have not joined it" in head.attempt("condor_q", "-pool", "elsewhere").stderr

    head.run("condor_rm", ours)
    head.run("condor_release", theirs)
    second.run("condor_wait", "log")
    assert second.read("said") == "hello\n" and "<second:0>" in second.read("log")
    local = second.submit("executable = /bin/true\nuniverse = local\nqueue")
    assert second.wait_gone(local)[0]["LastRemoteHost"].endswith("second")
    second.configure("SUBMIT_HOST_RUNS_JOBS = true")
    second.run("condor_reconfig")
    until(lambda: "second" in head.run("condor_status", "-af", "Machine"))
    second.run("kuntur", "down")
    until(lambda: "second" not in head.run("condor_status", "-af", "Machine"))


def test_a_remote_user_submits_and_fetches_with_a_token(pair):
    laptop = pair.new("laptop")
    laptop.join(pair.head, "-role", "user")
    assert laptop.daemons() == {}
    laptop.write("in/a", "one")
    laptop.write("runs.log", "")
    laptop.script("job.sh", 'cat in/a; echo "$1" > "made.$1"')
    job = laptop.submit(
        "executable = job.sh\narguments = $(Process)\ntransfer_input_files = in\n"
        "output = out.$(Process)\nlog = runs.log\nqueue 2"
    )
    (laptop.work / "in/a").unlink()
    until(lambda: laptop.run("condor_q", job, "-af", "JobStatus").split() == ["4", "4"])
    assert laptop.read("runs.log") == laptop.read("out.0") == ""

    def fetched_the_ends():
        laptop.run("condor_transfer_data", job)
        return [code for code, *_ in laptop.events("runs.log")].count(5) == 2

    until(fetched_the_ends)
    assert [laptop.read(name) for name in ("out.0", "out.1", "made.1")] == ["one", "one", "1\n"]
    assert [code for code, *_ in laptop.events("runs.log")].count(0) == 2
    laptop.run("condor_rm", job)
    program = "import kuntur; batch = kuntur.Pool().submit(shell='echo api', output='from.py'); "
    laptop.run("python", "-c", f"{program}batch.wait(); batch.fetch(); batch.remove()")
    assert laptop.read("from.py") == "api\n"

    name = laptop.membership["name"]
    pair.head.run("kuntur", "revoke", name)
    assert f"{name} has been revoked" in laptop.attempt("condor_q").stderr


def test_a_user_with_a_pool_of_their_own_reaches_another_by_name(pair):
    desk = pair.new("desk")
    desk.run("kuntur", "up")
    line = pair.head.invite("-role", "user")
    assert "with -pool 127.0.0.1" in desk.run(*line)
    assert desk.run("condor_status", "-af", "Machine").split() == ["desk"]
    assert "worker" in desk.run("condor_status", "-pool", line[2], "-af", "Machine").split()


def test_a_worker_may_look_and_drain_itself_and_no_more(pair):
    worker = pair.worker
    worker.write("job.sub", "executable = /bin/true\nqueue")
    assert "jobs come only from submit hosts" in worker.attempt("condor_submit", "job.sub").stderr
    assert "only from submit hosts" in worker.attempt("kuntur", "invite").stderr
    assert "only from submit hosts" in worker.attempt("condor_drain", "head").stderr
    worker.run("condor_drain", "worker")
    assert worker.run("condor_status", "worker", "-af", "State") == "Drained\n"
    worker.run("condor_drain", "-cancel", "worker")


def test_restarting_both_hosts_disturbs_no_job(pair):
    head, worker = pair.head, pair.worker
    head.script("patient.sh", 'echo run >> "$WORK/runs"; await finish; echo done')
    job = head.submit("executable = patient.sh\noutput = patient.out\nqueue")
    until(lambda: head.read("runs"))
    before = worker.daemons()
    worker.run("kuntur", "up", "-restart")
    assert {role for role, pid in worker.daemons().items() if before[role] == pid} == {"runner"}
    head.run("kuntur", "down")
    head.write("finish")
    head.run("kuntur", "up")
    head.wait_gone(job)
    assert (head.read("runs"), head.read("patient.out")) == ("run\n", "done\n")


def test_a_dead_machine_is_shown_as_lost_and_a_revoked_ones_jobs_move(pair):
    head, doomed = pair.head, pair.new("doomed", "Wanted = 9\nSTARTD_ATTRS = Wanted")
    line = head.invite()
    doomed.run(*line)
    doomed.run("kuntur", "up")
    head.script("long.sh", 'echo $$ >> "$WORK/pids"; await enough')
    job = head.submit("executable = long.sh\nrank = Wanted ?: 0\nlog = moved.log\nqueue")
    first = psutil.Process(int(until(lambda: head.read("pids"))))
    doomed.kill("agent")
    until(lambda: set(head.run("condor_status", "doomed", "-af", "State").split()) == {"Lost"})
    assert "Lost" in head.run("condor_status")
    doomed.run("kuntur", "up")

    head.run("kuntur", "revoke", "doomed")
    until(lambda: not first.is_running(), "the revoked machine to end its job")
    head.write("enough")
    assert head.wait_gone(job)[0]["LastRemoteHost"].endswith("@worker")
    until(lambda: "doomed was revoked" in head.read("moved.log"))
    assert "doomed has been revoked" in doomed.attempt("condor_status").stderr
    assert "withdrawn" in pair.new("again").attempt(*line).stderr
    assert ["doomed", "worker", "revoked", __version__] in map(
        str.split, head.run("kuntur", "members").splitlines()
    )
    assert '"act": "revoke_host", "allowed": true' in head.log("audit")

    doomed.run(*(line := head.invite()))
    assert head.run("condor_status", "doomed", "-af", "State") == "Unclaimed\n"
    assert "already has a host named doomed" in doomed.attempt(*line).stderr
    doomed.run("kuntur", "down")


def test_a_new_head_may_be_given_the_old_ones_keys_by_hand(machines):
    old, worker = machines.new("old", "START = false"), machines.new("worker")
    old.found()
    worker.join(old)
    job = old.submit("executable = /bin/true\nlog = log\nhold = true\nqueue")
    old.run("kuntur", "backup", "saved")
    old.run("kuntur", "down")

    new = machines.new("new", "START = false")
    new.run("kuntur", "init", "-personal")
    for name in ("pool.json", "token", "authority.pem"):
        shutil.copyfile(old.home / name, new.home / name)
    new.run("kuntur", "restore", old.work / "saved")
    new.run("kuntur", "up")
    new.run("condor_release", job)
    assert new.wait_gone(job)[0]["LastRemoteHost"].endswith("@worker")
    new.run("kuntur", "doctor")


def test_secrets_are_private_and_in_no_log(pair):
    secret = pair.head.invite()[-1].rpartition(".")[2]
    secrets = [secret, *(host.token.split(".")[1] for host in (pair.head, pair.worker))]
    for host in (pair.head, pair.worker):
        for path in host.home.rglob("*"):
            if path.name in ("token", "authority.pem"):
                assert stat.S_IMODE(path.stat().st_mode) == 0o600
            elif path.is_file():
                assert not any(one.encode() in path.read_bytes() for one in secrets), path
    assert not (pair.worker.home / "authority.pem").exists()


def test_a_personal_pool_grows_with_its_queue(machines):
    head = machines.new("head")
    job = head.submit("executable = /bin/true\nlog = log\nhold = true\nqueue")
    assert "kuntur init" in head.attempt("kuntur", "invite").stderr
    assert "kuntur down" in head.attempt("kuntur", "init", "-personal").stderr
    head.run("kuntur", "down")
    head.found()
    head.run("condor_release", job)
    head.run("condor_wait", "log")
    assert "in a pool already" in head.attempt("kuntur", "init", "-personal").stderr


def test_members_come_as_json(pair):
    listed = json.loads(pair.head.run("kuntur", "members", "--json"))
    heading, *rows = map(str.split, pair.head.run("kuntur", "members").splitlines())
    assert [" ".join(one.values()).split() for one in listed] == rows
    assert all(list(map(str.upper, one)) == heading for one in listed)
    assert {one["name"]: one["role"] for one in listed}["worker"] == "worker"
