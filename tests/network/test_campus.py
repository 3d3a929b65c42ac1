"""Shared pools of real hosts and users. They share names, so they take turns in one file."""

import contextlib
import hashlib
import json
import os
import re
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
from campus import UIDS, Campus
from databases import Server
from pools import need_program, until

from kuntur.host import logs

pytestmark = pytest.mark.timeout(400)

SAME_USERS = "UID_DOMAIN = campus\n"
PYTHON = os.path.realpath(sys.executable)
JOBS_EACH = 9
WORK = """
touch "$WORK/started.$(hostname).$1"
await go
sha256sum < data > "sum.$1"
echo "$(hostname) $(id -u)"
"""


@pytest.fixture(scope="class")
def site():
    with Campus() as campus:
        head = campus.found("head", f"{SAME_USERS}START = false\nPOOL_ADMINISTRATORS = root")
        known, strange = campus.join("known", SAME_USERS), campus.join("strange", uids={})
        alice, bob = head.login("alice"), head.login("bob")
        alice.write("notes", "alice's notes")
        alice.write("token", "alices-token")
        alice.run("condor_store_cred", "add-oauth", "-s", "box", "-i", "token")
        alice.script("job.sh", 'echo $$ $PWD > "$WORK/$(hostname)"; await never')
        job = alice.submit("""
            executable = job.sh
            environment = PASSWORD=hunter2
            +Copy = Environment
            transfer_input_files = notes
            use_oauth_services = box
            requirements = Machine == "$(Item)"
            log = log
            queue in known, strange
        """)
        for name in ("known", "strange"):
            until(lambda n=name: campus.notices(n) and (campus.board / n).read_text())
        yield SimpleNamespace(
            campus=campus, head=head, known=known, strange=strange, alice=alice, bob=bob, job=job
        )
        assert alice.run("condor_q", job, "-af", "JobStatus", "NumJobStarts") == "2 1\n2 1\n"
        for host in reversed(campus.hosts):
            host.kuntur("down", "-fast")
            assert host.spaces.sh("pgrep -fc '[k]untur[.]' || true") == "0\n"
        campus.check_logs()


class TestUsersAreKeptApart:
    def run_on(self, user, machine, script, more=""):
        user.script("probe.sh", script)
        where = f'requirements = Machine == "{machine}"'
        job = user.submit(
            f"executable = probe.sh\noutput = out\nerror = out\n{where}\n{more}\nqueue"
        )
        user.wait_gone(job)
        return user.read("out")

    def test_a_users_full_log_is_set_aside_where_only_they_read_it(self, site):
        site.bob.script("quick.sh", "true")
        quick = "executable = quick.sh\nlog = quick.log\nqueue"
        site.bob.wait_gone(site.bob.submit(quick))
        log = site.head.path("log", "courier.bob.log")
        site.head.kill("courier.bob")
        with log.open("a") as file:
            file.write("\n" * logs.MAX_BYTES)
        site.bob.wait_gone(site.bob.submit(quick))
        until(lambda: 0 < log.stat().st_size < logs.MAX_BYTES, "the log to begin again")
        old = site.head.path("users", "bob", "log", "courier.bob.log.old").stat()
        assert old.st_size > logs.MAX_BYTES
        assert (old.st_uid, old.st_mode & 0o077) == (UIDS["bob"], 0)

    def test_the_doctor_serves_root_and_users(self, site):
        said = site.known.root.run("kuntur", "doctor")
        assert re.search(r"ok +cgroups.*ok +python", said, re.DOTALL)
        assert re.search(r"skipped +daemons.*ok +pool", site.bob.run("kuntur", "doctor"), re.DOTALL)

        closed = f"cp {PYTHON} own; chmod 700 own; mount --bind own {PYTHON}; exec kuntur doctor"
        done = site.known.root.attempt("unshare", "--mount", "sh", "-ec", closed)
        assert re.findall(r"ERROR +(\w+)", done.stdout) == ["python"]

        site.head.spaces.sh("nft add table inet shut")
        rule = "{ type filter hook input priority 0; tcp dport 9619 tcp flags syn drop; }"
        site.head.spaces.sh(f"nft 'add chain inet shut input {rule}'")
        done = site.known.root.attempt("kuntur", "doctor")
        site.head.spaces.sh("nft delete table inet shut")
        assert re.search(r"ERROR +files .*firewall.*\n.*TCP port 9619", done.stdout)

    def test_only_the_helper_is_root_and_systemd_accepts_the_units(self, site):
        need_program("systemd-analyze")
        users = {
            role: site.head.spaces.sh(f"ps -o user= -p {pid}").strip()
            for role, pid in site.head.root.daemons().items()
        }
        service = dict.fromkeys(("manager", "access", "agent"), "kuntur")
        assert users.items() >= {"helper": "root", "courier.alice": "alice", **service}.items()
        units = [
            f"{site.head.home}/systemd/{unit.name}" for unit in site.head.path("systemd").iterdir()
        ]
        verified = site.head.root.attempt("systemd-analyze", "verify", *units)
        assert (len(units), verified.returncode, verified.stderr) == (6, 0, "")

    def test_a_job_runs_as_its_owner_or_under_a_dedicated_account(self, site):
        bob = site.bob
        assert self.run_on(bob, "known", "id -u") == f"{UIDS['bob']}\n"
        assert (bob.work / "out").stat().st_uid == UIDS["bob"]
        assert self.run_on(bob, "known", "id -u", "run_as_owner = false") == "60600\n"
        assert self.run_on(bob, "strange", "id -u; id -G") == "60601\n60601\n"
        assert site.alice.run("condor_ssh_to_job", f"{site.job}.1", "id -u") == "60600\n"
        site.head.root.write("job.sub", "executable = /bin/true\nqueue")
        assert (
            "root is a system account" in site.head.root.attempt("condor_submit", "job.sub").stderr
        )

    def test_a_users_job_is_held_to_its_memory(self, site):
        hog = "executable = /usr/bin/tail\narguments = /dev/zero\nrequest_memory = 64\nqueue"
        job = site.bob.submit(hog)
        assert site.bob.wait_status(job, 5)["HoldReasonCode"] == 34
        site.bob.run("condor_rm", job)
        assert "/job.bob." in self.run_on(site.bob, "known", "cat /proc/self/cgroup")

    @pytest.mark.parametrize(
        "command",
        [
            "condor_rm JOB",
            "condor_rm alice",
            "condor_rm -constraint true",
            "condor_hold JOB",
            "condor_vacate_job JOB",
            "condor_suspend JOB",
            "condor_prio -p 5 JOB",
            "condor_qedit JOB Cmd 1",
            "condor_ssh_to_job JOB.0 true",
            "condor_tail JOB.0 notes",
        ],
    )
    def test_anothers_job_cannot_be_changed(self, site, command):
        result = site.bob.attempt(*command.replace("JOB", str(site.job)).split())
        assert result.returncode == 1
        assert "belongs to alice, and you are bob" in result.stdout + result.stderr

    def test_nobody_becomes_another(self, site):
        bob = site.bob
        bob.write("as.sub", 'executable = /bin/true\nhold = true\n+Owner = "alice"\nqueue')
        assert "another user" in bob.attempt("condor_submit", "as.sub").stderr
        job = bob.submit('executable = /bin/true\nhold = true\n+User = "alice@campus"\nqueue')
        assert "immutable" in bob.attempt("condor_qedit", job, "Owner", '"alice"').stderr
        assert bob.run("condor_q", job, "-af", "Owner", "User") == "bob bob@campus\n"
        bob.run("condor_rm", job)
        there = site.known.login("alice").attempt("condor_rm", site.job)
        assert "you are alice@known" in there.stdout + there.stderr

    def test_anothers_environment_cannot_be_read_or_guessed(self, site):
        alice, bob, guess = site.alice, site.bob, 'regexp("hunter", Copy) =?= true'
        over = alice.submit("executable=/bin/true\nenvironment=A=hunter2\n+Copy=Environment\nqueue")
        alice.wait_gone(over)
        for words in (
            ("condor_q", "alice", "-long"),
            ("condor_q", "alice", "-af", "Environment", "Copy", 'eval("Environment")'),
            ("condor_q", "alice", "-af", "Owner", "-constraint", guess),
            ("condor_q", "alice", "-totals", "-constraint", guess),
            ("condor_history", over, "-json"),
            ("condor_history", "-af", "ClusterId", "-constraint", guess),
            ("condor_history", over, "-af", "ClusterId", "-since", guess),
        ):
            hers, his = (re.sub(r"@ .*|ServerTime.*", "", one.run(*words)) for one in (alice, bob))
            assert "hunter" not in his and his != hers, words
        for words in (("kuntur", "why", site.job), ("condor_status", "-long")):
            assert "hunter" not in bob.run(*words)
        right, wrong = (
            bob.attempt("condor_hold", "-constraint", guess.replace("hunter", word))
            for word in ("hunter", "gather")
        )
        assert (
            right.stderr.replace("hunter", "gather") == wrong.stderr and "alice" not in right.stderr
        )

    def test_anothers_files_and_credentials_are_closed_on_the_submit_host(self, site):
        bob, home = site.bob, site.head.home
        assert site.head.path("users/alice/tokens/box.json").exists()
        for path in ("users/alice/tokens/box.json", "queue.sqlite", "token", "authority.pem"):
            assert "Permission denied" in bob.attempt("cat", f"{home}/{path}").stderr
        assert "no token" in bob.attempt("condor_store_cred", "query-oauth", "-s", "box").stderr
        for line in (
            "transfer_input_files = /home/alice/notes",
            "x509userproxy = /home/alice/token",
            "output = /home/alice/notes",
        ):
            job = bob.submit("executable = /bin/echo\nhold = true\nqueue")
            name = {"t": "TransferInput", "x": "x509userproxy", "o": "Out"}[line[0]]
            bob.run("condor_qedit", job, name, json.dumps(line.split()[-1]))
            bob.run("condor_release", job)
            assert "ermission" in bob.wait_status(job, 5)["HoldReason"]
            bob.run("condor_rm", job)
        assert site.alice.read("notes") == "alice's notes"

    @pytest.mark.parametrize("machine", ["known", "strange"])
    def test_anothers_running_job_is_closed_on_the_worker(self, site, machine):
        pid, scratch = (site.campus.board / machine).read_text().split()
        home = getattr(site, machine).home
        tries = [f"cat {scratch}/{name}" for name in ("notes", ".job.ad", ".condor_creds/box.use")]
        tries += [f"cat {home}/token", f"touch {scratch}/planted"]
        others = [f"cat /proc/{pid}/environ", f"kill {pid}"]
        said = self.run_on(site.bob, machine, "\n".join([*tries, *others]))
        assert f"/proc/{pid}/environ: No such file" in said
        assert said.count("Permission denied") == len(tries) and "not permitted" in said

    def test_the_daemons_sockets_serve_no_user(self, site):
        home = site.head.home
        dial = (
            "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect(sys.argv[1]);"
            "print(s.recv(999))"  # The helper refuses unasked, so a request might find it gone.
        )
        for path in ("run/agents.sock", "run/access.sock", "users/alice/run/files.sock"):
            assert (
                "Permission denied"
                in site.bob.attempt("python", "-c", dial, f"{home}/{path}").stderr
            )
        assert "not the service account" in site.bob.run(
            "python", "-c", dial, f"{home}/run/helper.sock"
        )

    def test_only_administrators_administer_and_it_is_recorded(self, site):
        bob, root = site.bob, site.head.root
        for command in (
            "kuntur invite",
            "kuntur revoke known",
            "condor_drain known",
            "condor_reconfig",
        ):
            said = bob.attempt(*command.split()).stderr
            assert "you are bob" in said and "POOL_ADMINISTRATORS" in said and "fix:" in said
        assert "only root" in bob.attempt("kuntur", "down").stderr
        job = bob.submit("executable = /bin/true\nhold = true\nqueue")
        root.run("kuntur", "revoke", "-user", "bob")
        assert "bob has been revoked" in bob.attempt("condor_q").stderr
        root.run("condor_rm", job)
        root.run("kuntur", "revoke", "-user", "bob", "-undo")
        assert "by user root" in bob.wait_gone(job)[0]["RemoveReason"]
        lines = map(json.loads, site.head.path("log/audit.log").read_text().splitlines())
        acts = {(line["user"], line["act"], line["allowed"]) for line in lines}
        assert acts >= {
            ("bob", "invite", False),
            ("root", "revoke_user", True),
            ("root", "act", True),
        }

    def test_a_dedicated_account_is_cleaned_before_another_user_gets_it(self, site):
        strange, left = site.strange, f"/var/tmp/{site.campus.folder.name}"
        assert (
            self.run_on(site.bob, "strange", f"echo x > ~/mine; echo x > {left}; id -u")
            == "60601\n"
        )
        strange.spaces.sh("setsid -f setpriv --reuid 60601 sleep 999 >/dev/null 2>&1")
        strange.kill("runner.60601")
        until(lambda: not os.path.exists(left) and not strange.path("users/60601").exists())
        assert strange.spaces.sh("pgrep -cu 60601 || true") == "0\n"

    def test_a_machine_that_joins_without_root_takes_only_its_users_jobs(self, site):
        desk = site.campus.host("desk")
        bob = desk.login("bob")
        bob.env["KUNTUR_HOME"] = "/home/bob/pool"
        assert "serves only you" in bob.attempt(*site.head.kuntur("invite").split()).stderr
        bob.run("kuntur", "up")
        hers = site.alice.submit('executable = /bin/true\nrequirements = Machine == "desk"\nqueue')
        assert self.run_on(site.bob, "desk", "id -un") == "bob\n"
        assert site.alice.run("condor_q", hers, "-af", "NumJobMatches") == "0\n"
        site.alice.run("condor_rm", hers)
        bob.run("kuntur", "down")


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_every_job_commits_one_result_through_cuts_and_kills(store):
    with Campus() as campus:
        settings = f"{SAME_USERS}START = false\nJOB_DEFAULT_LEASE_DURATION = 25\n"
        if store == "postgres":
            server = campus.enter_context(contextlib.closing(Server()))
            settings += f"DATABASE_URL = {server.new_database()}\n"
            server.open_to_all()
        head = campus.found("head", settings)
        second = campus.join("second", settings, "manager" if store == "postgres" else "submit")
        assert f" {second.address}:9618 " in head.kuntur("members")
        cut, dead = campus.join("cut", SAME_USERS), campus.join("dead", SAME_USERS)
        steady = campus.join("steady", uids={})
        users = [head.login("alice"), second.login("bob")]
        for user in users:
            user.write("data", os.urandom(300_000))
            user.script("job.sh", WORK)
            user.cluster = user.submit(f"""
                executable = job.sh
                arguments = $(JobId)
                transfer_input_files = data
                output = out.$(JobId)
                log = log
                queue {JOBS_EACH}
            """)
        started = until(lambda: (found := campus.notices("started.*"))[5:] and found)
        began_on = {name.split(".", 2)[2]: name.split(".")[1] for name in started}

        cut.cut()
        dead.crash()
        until(lambda: "Lost" in users[1].run("condor_status", "dead", "-af", "State"))
        steady.cut()
        steady.kill("agent")
        head.kill("manager")
        campus.post("go")
        if store == "sqlite":
            head.kuntur("up")
        steady.heal()
        steady.kuntur("up")
        until(lambda: any("evicted" in user.read("log") for user in users), "the leases to end")
        for user in users:
            until(lambda u=user: sum(code == 5 for code, *_ in u.events("log")) == JOBS_EACH)
        results = [_results(user) for user in users]

        cut.heal()
        for host in (head, dead, cut):
            host.kuntur("up")
        for host in (cut, dead):
            until(lambda h=host: not list(h.path("execute").glob("*/dir_*")), "a clean scratch")
            probe = f'executable = /bin/true\nrequirements = Machine == "{host.name}"\nqueue'
            assert users[0].wait_gone(users[0].submit(probe))[0]["ExitCode"] == 0
        for user, before in zip(users, results, strict=True):
            assert _results(user) == before
            _check_jobs(user, began_on)
        local = users[0].submit(
            "executable = /bin/hostname\nuniverse = local\noutput = here\nqueue"
        )
        assert users[0].wait_gone(local)[0]["ScheddName"] == users[0].read("here").strip() == "head"
        if store == "postgres":
            until(lambda: "standing by" in head.path("log/manager.log").read_text())
        campus.check_logs()


def _results(user):
    files = [*user.work.glob("sum.*"), *user.work.glob("out.*"), user.work / "log"]
    return {path.name: (path.stat().st_ino, path.read_text()) for path in files}


def _check_jobs(user, began_on):
    digest = hashlib.sha256((user.work / "data").read_bytes()).hexdigest()
    ads, events = user.wait_gone(user.cluster), user.events("log")
    assert [ad["ProcId"] for ad in ads] == list(range(JOBS_EACH))
    assert user.read("log").count("\n...\n") == len(events)
    for ad in ads:
        id = f"{user.cluster}.{ad['ProcId']}"
        codes = [code for code, _, proc in events if proc == ad["ProcId"]]
        counts, rerun = Counter(codes), began_on.get(id) in ("cut", "dead")
        assert (codes[0], codes[-1], counts[0], counts[5]) == (0, 5, 1, 1)
        assert counts[4] == ad["NumShadowStarts"] - 1 == rerun
        assert user.read(f"sum.{id}").split()[0] == digest
        assert user.read(f"out.{id}").split()[0] == "steady"
        if rerun:
            assert f"Nothing was heard from {began_on[id]}" in user.read("log")


def test_a_shared_head_is_replaced_from_its_backup():
    with Campus() as campus:
        old = campus.found("old", "CONCURRENCY_LIMIT_DEFAULT = 7")
        alice, bob = old.login("alice"), old.login("bob")
        job = alice.submit("executable=/bin/echo\narguments=result\noutput=out\nqueue", "-spool")
        bob.write("token", "bobs-token")
        bob.run("condor_store_cred", "add-oauth", "-s", "box", "-i", "token")
        alice.wait_status(job, 4)
        # Root must not read through a user's link what that user could not.
        alice.run("ln", "-s", f"{old.home}/users/bob/tokens", f"{old.home}/users/alice/tokens")
        assert "as root" in alice.attempt("kuntur", "backup", "saved").stderr
        old.kuntur("backup", backup := str(campus.board / "saved"))
        old.kuntur("down", "-fast")

        new = campus.host("new", uids={"alice": 53001})
        new.spaces.sh("rm -r /etc/kuntur")
        assert "-without bob" in new.root.attempt("kuntur", "restore", backup).stderr
        assert not new.path().exists()
        new.root.run("kuntur", "restore", "-without", "bob", backup)
        new.root.run("kuntur", "up")
        alice = new.login("alice")
        assert alice.run("condor_config_val", "CONCURRENCY_LIMIT_DEFAULT") == "7\n"
        alice.run("condor_transfer_data", job)
        assert alice.read("out") == "result\n"
        assert not list(new.path("users").glob("*/tokens/*"))
        new.root.run("kuntur", "down", "-fast")


def test_only_administrators_ask_hosts_and_the_heads_settings_run_no_command():
    with Campus() as campus:
        head = campus.found("head")
        worker, desk = campus.join("worker"), campus.host("desk").login("bob")
        desk.env["KUNTUR_HOME"] = "/home/bob/pool"
        desk.run(*head.kuntur("invite").split())
        desk.run("kuntur", "up")

        def send(*lines):
            path = "/etc/kuntur/workers.d"
            words = " ".join(f"'{line}'" for line in ("MACHINES = *", *lines))
            head.spaces.sh(f"mkdir -p {path}; printf '%s\\n' {words} > {path}/all.conf")
            return head.root.attempt("condor_reconfig", "-all")

        for command in (
            "condor_reconfig -all",
            "kuntur doctor -all",
            "condor_config_val -n worker A",
        ):
            assert "POOL_ADMINISTRATORS" in head.login("bob").attempt(*command.split()).stderr
        assert "on desk: the head's workers.d/all.conf:2" in send("HIBERNATE = false").stderr
        assert send("START = true", "RANK = 7").returncode == 0
        assert worker.login("alice").run("condor_config_val", "RANK") == "7\n"
        assert 'Owner =?= "bob"' in head.root.run("condor_status", "desk", "-af:r", "Start")
        assert send(f"include command : touch {campus.board}/ran").stdout.count("refused") == 3
        worker.kuntur("up", "-restart")
        assert head.root.run("condor_status", "-af", "Rank").split() == ["7"] * 3
        assert not campus.notices("ran")
        found = json.loads(head.kuntur("doctor", "-all", "-json", "-timeout", "55"))
        hosts = {host for one in found if one["check"] == "disk" for host in one["hosts"]}
        assert hosts == {"desk", "head", "worker"}
        assert [len(one["hosts"]) for one in found if one["check"] == "machine"] == [3]
        for check in ("daemons", "installation"):
            seen = [one for one in found if one["check"] == check and one["level"] == "ok"]
            assert {host for one in seen for host in one["hosts"]} == hosts
        rules = "USER_JOB_WRAPPER = /usr/bin/nice", "ENABLE_URL_TRANSFERS = false"
        assert send(*rules).stdout.split()[:2] == ["desk", "refused:"]
        alice, there = head.login("alice"), '+Requirements = Machine == "worker"\noutput = out'
        alice.wait_gone(alice.submit(f"executable = /usr/bin/nice\n{there}\nqueue"))
        assert int(alice.read("out")) >= 10
        job = alice.submit(
            f"executable = /bin/true\n{there}\ntransfer_input_files=file:///a\nqueue"
        )
        alice.wait_status(job, 5)
        assert "ENABLE_URL_TRANSFERS is false" in alice.run("condor_q", job, "-af", "HoldReason")
        desk.run("kuntur", "down")
        campus.check_logs()


def test_a_shared_pool_takes_over_no_directory_that_is_in_use():
    with Campus() as campus:
        host = campus.host("head")
        host.spaces.sh("mkdir -p /home/data/users/ann; chown alice /home/data/users")
        said = host.root.attempt("kuntur", "init", env={"KUNTUR_HOME": "/home/data"})
        assert "/home/data/users is in use" in said.stderr
        assert host.spaces.sh("stat -c %U /home/data/users; ls /home/data") == "alice\nusers\n"
