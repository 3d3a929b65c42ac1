"""A launcher that is asked directly, as a runner would, for what whole pools cannot show."""

import os
import subprocess
import sys

import pytest
from pools import PATIENCE, need

# It becomes the account as a runner does, and then runs the test's lines.
RUNNER = """
import os, subprocess, sys
from kuntur.host.linux import launcher
from kuntur.host.linux.isolation import IsolatedGroup, Launcher, Plan
from kuntur.host.program import Isolation, Launch, SetUpError

def job(script, **wanted):
    nothing = Isolation(False, 0, 1, 0, (), (), False, (), False)
    group = IsolatedGroup(Launcher.inherited, nothing._replace(**wanted), "/mnt/storage")
    launch = Launch(["/bin/sh", "-c", script], {"PATH": os.defpath}, "/")
    group.spawn(launch, (subprocess.DEVNULL, 1, 1)).wait()
    group.remove()

launcher.fork(Plan(52001, 52001, [], {}, ""))
exec(sys.argv[1])
Launcher.inherited.close()
"""
PLACES = """
    mount -t tmpfs -o mode=755 none /mnt; cd /mnt; mkdir -m 1777 place; mkdir -m 700 closed
    mkdir -p storage/0; chown -R 52001 storage
"""


def printed(lines, set_up=""):
    """Run `lines` as a runner, in a mount namespace in which `set_up` has run."""
    need(os.geteuid() == 0, "a launcher needs root")
    script = f'{PLACES}\n{set_up}\nexec "$@"'
    command = ["unshare", "--mount", "sh", "-ec", script, "sh", sys.executable, "-uc", RUNNER]
    done = subprocess.run([*command, lines], capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_without_a_cgroup_a_mount_denies_a_device():
    script = "head -c0 /dev/zero && echo zero; head -c0 /dev/full"
    said = printed(f"job({script!r}, denied_devices=['/dev/full']); open('/dev/full').close()")
    assert said.startswith("zero\n") and "Permission denied" in said


def test_only_the_accounts_own_links_stay_visible():
    links = "cd place; ln -s /etc own; ln -s /etc other; chown -h 52001 own; chown -h 52002 other"
    kept = ["/mnt/place/own", "/mnt/place/other"]
    said = printed(f"job('ls /mnt/place', directories=['/mnt/place'], kept={kept})", links)
    assert said == "own\n"


def test_the_accounts_fuse_mount_stays_visible():
    need(os.access("/dev/fuse", os.W_OK), "there is no FUSE")
    options = "fd=9,rootmode=40000,user_id=52001,group_id=52001"
    mount = f"mkdir place/fuse; exec 9<>/dev/fuse; mount -it fuse -o {options} none place/fuse"
    script = "grep -c /mnt/place/fuse /proc/self/mountinfo"
    lines = f"job({script!r}, directories=['/mnt/place'], kept=['/mnt/place/fuse'])"
    assert printed(lines, mount) == "2\n"  # The one that is covered, and the job's.


def test_a_job_has_no_descriptor_but_its_streams_and_no_rights():
    said = printed("job('ls /proc/$$/fd; id -u; id -G; grep CapPrm /proc/self/status')")
    assert said.split() == ["0", "1", "2", "52001", "52001", "CapPrm:", "0" * 16]


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("Launcher.inherited.ask('kill', os.getpid())", "the launcher failed"),
        ("Launcher.inherited.ask('make', [], '')", "the launcher failed"),
        ("Launcher.inherited.ask('mount')", "does not know"),
        ("job('true', processes=float('inf'))", "the launcher failed"),
        ("job('true', directories=['/mnt/closed/inner'])", "Permission denied"),
    ],
)
def test_a_bad_request_is_refused_and_the_next_one_served(call, why):
    lines = f"try: {call}\nexcept SetUpError as error: print(error)\njob('echo next')"
    refusal, after = printed(lines, "mkdir closed/inner").splitlines()
    assert why in refusal and after == "next"
