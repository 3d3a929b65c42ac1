"""A job that the last release has started on a shared host lives through an upgrade."""

import subprocess
import sys
from pathlib import Path

from campus import Campus
from pools import until

PROJECT = Path(__file__).parents[2]
RELEASE = "696319a"


def test_an_older_runners_job_goes_on_and_new_jobs_are_isolated():
    with Campus() as campus:
        unpack = f"git -C {PROJECT} archive {RELEASE} src | tar -x"
        subprocess.run(unpack, shell=True, cwd=campus.folder, check=True)
        head = campus.host("head")
        old = {"PYTHONPATH": f"{campus.folder}/src", "KUNTUR_CONFIG": "/etc/kuntur/kuntur.conf"}
        for words in (("init", "--address", head.address), ("up",)):
            head.root.run(sys.executable, "-m", "kuntur", *words, env=old)
        alice = head.login("alice")
        alice.script("job.sh", "cat /proc/self/cgroup; touch $WORK/$1; await go")
        alice.write("old.sub", "executable = job.sh\narguments = old\noutput = old\nqueue")
        alice.run(sys.executable, "-m", "kuntur", "submit", "old.sub", env=old)
        until(lambda: campus.notices("old"))

        head.kuntur("up", "-restart")
        new = alice.submit("executable = job.sh\narguments = new\noutput = new\nqueue")
        until(lambda: campus.notices("new"))
        campus.post("go")
        ads = [alice.wait_gone(job)[0] for job in (1, new)]
        assert [(ad["ExitCode"], ad["NumJobStarts"]) for ad in ads] == [(0, 1), (0, 1)]
        assert "/user.alice/" in alice.read("old") and "/job-2.alice." in alice.read("new")
        until(lambda: "runner.alice" not in head.root.daemons(), "the older runner to end")
        campus.check_logs()
