"""Drains, the lists of users, and removing a user, in a shared pool of real hosts."""

import shlex

import pytest
from campus import Campus
from pools import until

pytestmark = pytest.mark.timeout(300)

SAME_USERS = "UID_DOMAIN = campus\n"
LISTS = "DENY_WRITE = bob@campus/10.99.0.2\nALLOW_ADMINISTRATOR = bob@*/head, $(FULL_HOSTNAME)"
QUOTAS = "MAX_SPOOL_MB_PER_OWNER = 1\nMAX_JOBS_PER_OWNER = 9\n"


@pytest.fixture(scope="module")
def campus():
    with Campus() as campus:
        campus.found("head", f"{SAME_USERS}{QUOTAS}START = false\n{LISTS}")
        campus.join("annex", SAME_USERS, role="submit")
        campus.join("locked", f"{SAME_USERS}ALLOW_WRITE = bob@campus", role="submit")
        campus.join("node", SAME_USERS)
        yield campus
        campus.check_logs()


def test_the_lists_know_users_and_hosts(campus):
    head, annex, locked, _ = campus.hosts
    bob = annex.login("bob")
    bob.write("job.sub", "executable = /bin/true\nqueue")
    assert "DENY_WRITE has bob@campus/annex" in bob.attempt("condor_submit", "job.sub").stderr
    bob.run("condor_q")
    assert "ALLOW_WRITE does not" in locked.login("alice").attempt("condor_rm", "-all").stderr
    assert "denied" not in locked.login("bob").attempt("condor_rm", "-all").stderr
    head.login("bob").run("kuntur", "invite")
    assert bob.attempt("kuntur", "invite").returncode
    assert head.login("alice").attempt("kuntur", "invite").returncode


def test_only_an_administrator_undoes_an_administrators_drain(campus):
    head, _, _, node = campus.hosts
    alice = node.login("alice")
    until(lambda: "node" in head.root.run("condor_status", "-af", "Machine"))
    alice.run("condor_drain", "node")
    alice.run("condor_drain", "-cancel", "node")
    head.root.run("condor_drain", "node")
    head.kill("manager")
    head.kuntur("up")
    for user, *command in (
        (alice, "condor_drain", "-cancel"),
        (alice, "condor_drain", "-resume-on-completion"),
        (node.root, "condor_on"),
    ):
        assert "only an administrator may" in user.attempt(*command, "node").stderr
    head.root.run("condor_drain", "-cancel", "node")


def test_a_removed_user_leaves_only_history_and_their_own_files(campus):
    head, annex, _, node = campus.hosts
    users = [head.login("alice"), annex.login("alice"), head.login("bob")]
    for user in users:
        user.write("token", "t")
        user.run("condor_store_cred", "add-oauth", "-s", "box", "-i", "token")
        user.submit("executable = /bin/true\nhold = true\nlog = log\nqueue 2", "-spool")
    users[0].script("job.sh", 'echo hello; touch "$WORK/started"; await never')
    users[0].submit("executable = job.sh\noutput = out\nlog = log\nqueue")
    until(lambda: campus.notices("started") and (1, 0) in [e[::2] for e in users[0].events("log")])
    annex.spaces.sh("sed -i /^alice:/d /etc/passwd")

    def own_files():
        return {p: p.read_bytes() for user in users for p in user.work.rglob("*") if p.is_file()}

    before = own_files()
    assert "check the spelling" in head.root.attempt("kuntur", "remove-user", "alcie").stderr
    plan = head.kuntur("remove-user", "alice")
    assert "queue: 5" in plan and "alice@campus" in plan and "Nothing was changed" in plan
    assert len(head.root.ads("condor_q", "-all")) == 7

    assert "alice is removed." in head.kuntur("remove-user", "alice", "-yes")
    assert head.root.run("condor_q", "-all", "-af", "Owner") == "bob\nbob\n"
    assert len(head.root.ads("condor_history", "alice")) == 5
    assert "alice" not in head.root.run("condor_userprio", "-allusers")
    assert "revoked" in users[0].attempt("condor_q").stderr
    until(lambda: node.spaces.sh("pgrep -fc '[j]ob.sh' || true") == "0\n")
    for name in ("spool", "tokens"):
        assert not any(host.path("users", "alice", name).exists() for host in (head, annex))
        assert head.path("users", "bob", name).exists()
    assert own_files() == before


def test_a_remote_user_has_the_quotas_and_gains_nothing_by_a_hosts_name(campus):
    head, laptop = campus.hosts[0], campus.host("laptop")
    bob = laptop.login("bob")
    bob.env |= {"KUNTUR_HOME": "/home/bob/.kuntur", "_CONDOR_NETWORK_HOSTNAME": "head"}
    bob.run(*shlex.split(head.kuntur("invite", "-role", "user", "-user", "bob")))
    assert "bob@head" in head.kuntur("members")
    assert "POOL_ADMINISTRATORS" in bob.attempt("kuntur", "invite").stderr

    bob.write("job.sub", "executable = /bin/true\nhold = true\nqueue 10")
    assert "MAX_JOBS_PER_OWNER is 9" in bob.attempt("condor_submit", "job.sub").stderr
    with bob.write("big").open("wb") as big:
        big.truncate(1 << 40)  # It takes no space here, and could not be sent in the test's time.
    bob.write("job.sub", "executable = /bin/true\ntransfer_input_files = big\nqueue")
    refused = bob.attempt("condor_submit", "job.sub").stderr
    assert "MB more do not fit: MAX_SPOOL_MB_PER_OWNER is 1" in refused
    bob.submit("executable = /bin/true\nhold = true\nqueue")


def test_a_submit_host_that_is_away_deletes_a_removed_users_files_when_it_is_back(campus):
    head, annex = campus.hosts[0], campus.hosts[2]
    bob = annex.login("bob")
    bob.submit("executable = /bin/true\nhold = true\nlog = log\nqueue", "-spool")
    annex.kuntur("down")
    removed = head.root.attempt("kuntur", "remove-user", "bob", "-yes")
    assert removed.returncode == 1 and f"on {annex.name} are not deleted yet" in removed.stderr
    assert head.root.ads("condor_q", "bob") == []
    assert annex.path("users", "bob", "spool").exists()
    head.kill("manager")
    head.kuntur("up")
    annex.kuntur("up")
    until(lambda: not annex.path("users", "bob", "spool").exists())
    assert "revoked" in bob.attempt("condor_q").stderr
