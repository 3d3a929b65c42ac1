"""Hooks and mail where jobs, couriers and daemons have different accounts."""

import os
import sys

import pytest
from campus import Campus
from pools import until

SETTINGS = """
STARTER_JOB_HOOK_KEYWORD = SITE
SITE_HOOK_PREPARE_JOB = /etc/kuntur/hook
SITE_HOOK_JOB_EXIT = /etc/kuntur/exit
USER_JOB_WRAPPER = /etc/kuntur/wrapper
SCHEDD_CLASSAD_USER_MAP_NAMES = groups
CLASSAD_USER_MAPFILE_groups = only-on-the-head
"""
RULES = "SUBMIT_REQUIREMENT_NAMES = Cores\nSUBMIT_REQUIREMENT_Cores = RequestCpus < 9\n"
PROGRAMS = r"""
cd /etc/kuntur
printf '#!/bin/sh\necho "Args = \\"$(id -u)\\""\n' >hook
printf '#!/bin/sh\nexport WRAPPED=yes\nexec "$@"\n' >wrapper
printf '#!/bin/sh\nenv -i setsid sleep 987 &\ncat /proc/self/cgroup >cgroup\n' >exit
chmod 755 hook wrapper exit
"""
MAIL = """
SMTP_SERVER = localhost:2525
SMTP_USER = pool
SMTP_PASSWORD_FILE = /etc/kuntur/password
SMTP_CA_FILE = /etc/kuntur/ca.pem
"""
RELAY = """
import pathlib, time
from smtp import PASSWORD, certify, serve_relay
etc = pathlib.Path("/etc/kuntur")
(etc / "password").write_text(PASSWORD)
with serve_relay(starttls=certify(etc / "ca.pem"), port=2525) as relay:
    while not relay.mail:
        time.sleep(0.05)
    print(relay.logins[0][0], relay.mail[0][1]["Subject"])
"""


@pytest.fixture(scope="module")
def hosts():
    with Campus() as campus:
        campus.found("head", f"START = false\n{MAIL}{RULES}")
        worker = campus.join("worker", SETTINGS)
        campus.join("annex", f"START = false\n{RULES}", role="submit")
        worker.spaces.sh(PROGRAMS)
        yield campus.hosts
        campus.check_logs()


def test_a_hook_is_in_a_cgroup_that_ends_with_the_job(hosts):
    head, worker, _ = hosts
    user = head.login("bob")
    user.script("job", "condor_chirp get_job_attr Owner")
    more = "should_transfer_files = yes\n+WantIOProxy = true"
    user.wait_gone(user.submit(f"executable = job\noutput = out\n{more}\nqueue"))
    assert (user.read("out"), "/job" in user.read("cgroup")) == ('"bob"\n', True)
    assert "sleep\x00987" not in worker.spaces.sh("cat /proc/[0-9]*/cmdline || true")


def test_a_submit_host_may_only_repeat_the_managers_rules(hosts):
    annex = hosts[2]
    user = annex.login("alice")
    user.submit("executable = /bin/true\nhold = true\nqueue")
    name = annex.root.run("condor_config_val", "FULL_HOSTNAME").strip()
    hosts[0].root.run("condor_reconfig", "-name", name)
    annex.spaces.sh("echo MAX_JOBS_PER_OWNER = 1000 >>/etc/kuntur/kuntur.conf")
    said = "other values for MAX_JOBS_PER_OWNER"
    remote = hosts[0].root.attempt("condor_reconfig", "-name", name)
    assert remote.returncode and said in remote.stdout and "kuntur.conf:" in remote.stdout
    assert said in annex.root.attempt("condor_reconfig").stderr
    until(lambda: said in user.attempt("condor_submit", "job.sub").stderr)
    user.run("condor_q")
    annex.kuntur("down")
    assert said in annex.root.attempt("kuntur", "up").stderr
    assert not annex.root.daemons()


def test_hooks_run_as_the_jobs_account_and_must_not_belong_to_a_user(hosts):
    head, worker, _ = hosts
    name = next(iter(head.uids))
    user = head.login(name)
    user.script("job", 'echo "$WRAPPED"; [ "$1" = "$(id -u)" ] && echo same')
    user.wait_gone(user.submit("executable = job\noutput = out\nqueue"))
    assert user.read("out") == "yes\nsame\n"
    worker.spaces.sh(f"chown {name} /etc/kuntur/hook")
    held = user.wait_status(user.submit("executable = job\nqueue"), 5)
    assert "/etc/kuntur/hook belongs to a user" in held["HoldReason"]


def test_a_users_mail_is_sent_with_a_password_that_they_cannot_read(hosts):
    head = hosts[0]
    user = head.login(next(iter(head.uids)))
    head.spaces.sh("install -o kuntur -m 600 /dev/null /etc/kuntur/password")
    user.submit("executable = /bin/true\nuniverse = local\nnotification = always\nqueue")
    until(lambda: "will try again" in head.path("log", "access.log").read_text())
    tests = {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
    said = head.root.run(sys.executable, "-c", RELAY, env=tests)
    assert said.startswith("pool [Kuntur] Job ")
    assert "Permission denied" in user.attempt("cat", "/etc/kuntur/password").stderr


def test_an_error_of_the_pool_names_no_line(hosts):
    worker = hosts[1]
    said = worker.login(next(iter(worker.uids))).attempt("kuntur", "run", "--", "true").stderr
    assert ("ERROR" in said, "--print" in said) == (True, False), said
