"""Shells in jobs and the ends of their files, on one machine and across two."""

import contextlib
import os
import select
import signal
import subprocess
import termios

import psutil
import pytest
from loopback import Machines
from pools import PATIENCE, until


@pytest.fixture(scope="module", params=["one machine", "two machines"])
def user(request, tmp_path_factory):
    with Machines(tmp_path_factory.mktemp("inside")) as machines:
        if request.param == "one machine":
            yield machines.new("desk", "BASE_CGROUP =")
            return
        head = machines.new("head", "START = false")
        head.found()
        machines.new("worker").join(head)
        yield head


@pytest.fixture
def job(user):
    (user.work / "end").unlink(missing_ok=True)
    user.script("job.sh", "echo first; echo oops >&2; seq 1000 > numbers; await end; echo last")
    job = user.submit(
        "executable = job.sh\noutput = out\nerror = err\nenvironment = COLOUR=teal\n"
        "should_transfer_files = YES\nrequest_memory = 256\nqueue"
    )
    until(
        lambda: user.attempt("condor_tail", "-auto-retry", job, "numbers").stdout.endswith("1000\n")
    )
    yield job
    user.attempt("condor_rm", job)
    user.wait_gone(job)


class Keyboard:
    """A person at a terminal."""

    def __init__(self, user, stack, *command):
        self.terminal, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (30, 111))
        self.settings, self.seen = termios.tcgetattr(theirs), ""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        env = user.env | {"TERM": "vt100", "SHELL": "/bin/sh"}
        self.process = subprocess.Popen(map(str, command), cwd=user.work, env=env, **streams)
        for undo in ((os.close, self.terminal), (os.close, theirs), (self.process.wait,)):
            stack.callback(*undo)
        stack.callback(self.process.kill)

    def type(self, keys, until_seen=""):
        os.write(self.terminal, keys.encode())
        while until_seen not in self.seen:
            assert select.select([self.terminal], [], [], PATIENCE)[0], self.seen
            self.seen += os.read(self.terminal, 4096).decode()


@pytest.fixture
def keyboard(user):
    with contextlib.ExitStack() as stack:
        yield lambda *command: Keyboard(user, stack, *command)


def test_tail_shows_streams_and_files_and_follows_to_the_end(user, job):
    both = user.attempt("condor_tail", "-stderr", job)
    assert (both.stdout, both.stderr) == ("first\n", "oops\n")
    assert user.run("condor_tail", "-maxbytes", 9, f"{job}.0", "numbers") == "999\n1000\n"
    assert "No such file" in user.attempt("condor_tail", job, "absent").stderr
    command = ["condor_tail", "-f", str(job)]
    with subprocess.Popen(command, env=user.env, stdout=subprocess.PIPE, text=True) as follower:
        assert follower.stdout.readline() == "first\n"
        user.write("end")
        assert (follower.stdout.read(), follower.wait()) == ("last\n", 0)
    user.wait_gone(job)
    assert "not in the queue" in user.attempt("condor_tail", job).stderr


def test_a_command_has_the_jobs_place_and_its_streams_and_status_come_back(user, job):
    done = user.attempt("condor_ssh_to_job", job, "echo $COLOUR; wc", "-l <numbers >&2; exit 7")
    assert (done.stdout, done.stderr, done.returncode) == ("teal\n", "1000\n", 7)
    data, command = os.urandom(5 << 20), ["condor_ssh_to_job", str(job), "cat"]
    echoed = subprocess.run(
        command, env=user.env, input=data, capture_output=True, timeout=PATIENCE
    )
    assert echoed.stdout == data
    assert user.run("condor_ssh_to_job", job, "true", stdin="unread\n" * 500_000) == ""


def test_a_shell_has_a_real_terminal_and_ends_with_the_job(user, job, keyboard):
    person = keyboard("condor_ssh_to_job", job)
    person.type("echo $TERM-$(stty size)\n", "vt100-30 111")
    termios.tcsetwinsize(person.terminal, (40, 90))
    person.type('until [ "$(stty size)" = "40 90" ]; do sleep .1; done; echo re$((1))\n', "re1")
    person.type("sh -c 'echo go$((2)); exec sleep 999'\n", "go2")
    person.type("\x03", "^C")
    person.type("setsid sh -c 'echo stray=$$=$((3)); exec sleep 999' &\n", "=3")
    stray = psutil.Process(int(person.seen.rsplit("=", 2)[1]))
    user.write("end")
    person.type("", "the job has ended")
    assert person.process.wait() == 1 and termios.tcgetattr(person.terminal) == person.settings
    until(lambda: not stray.is_running(), "what the visitor left to be killed")


def test_a_visitor_counts_against_the_jobs_memory(user, job):
    hog = "python -c 'import time; x = b\"x\" * (400 << 20); time.sleep(99)'"
    assert user.attempt("condor_ssh_to_job", job, hog).returncode
    assert user.wait_status(job, 5)["HoldReasonCode"] == 34
    assert "it is held" in user.attempt("condor_ssh_to_job", job, "true").stderr


def test_an_interactive_job_gets_its_inputs_and_returns_what_was_made(user, keyboard):
    user.write("source", "built\n")
    user.write("kept.out", "earlier")
    description = "transfer_input_files = source\noutput = kept.out\nshould_transfer_files = YES"
    user.write("build.sub", f"{description}\nqueue 5")
    person = keyboard("condor_submit", "-i", "build.sub")
    person.type("cp source product; exit 3\n", "This is job")
    assert person.process.wait(PATIENCE) == 3
    assert (user.read("product"), user.read("kept.out")) == ("built\n", "earlier")
    assert user.run("condor_q", "-af", "ClusterId") == ""
    assert user.run("condor_submit", "-interactive", stdin="echo bare").endswith("bare\n")


def test_giving_up_the_wait_removes_an_interactive_job(user, keyboard):
    person = keyboard("condor_submit", "-interactive", "request_cpus=99")
    person.type("", "Ctrl-C removes it")
    assert (
        "-auto-retry"
        in user.attempt("condor_tail", user.run("condor_q", "-af", "ClusterId").strip()).stderr
    )
    person.process.send_signal(signal.SIGINT)
    assert person.process.wait(PATIENCE) == 130
    assert user.run("condor_q", "-af", "ClusterId") == ""
