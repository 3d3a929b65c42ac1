"""Standard input is read as it was given, whatever it is and whatever it is called."""

import os
import socket
import subprocess

import psutil
import pytest
from pools import need, until

JOB = b"executable = /bin/true\narguments = marker\nqueue\n"
LOG = (
    b"000 (001.000.000) 2026-01-02 03:04:05 Job submitted\n...\n"
    b"005 (001.000.000) 2026-01-02 03:04:06 Job terminated.\n...\n"
)
READERS = [
    (("condor_submit", "-dry-run", "-", "-"), JOB, "marker"),
    (("condor_submit", "-dry-run", "-", "/dev/stdin"), JOB, "marker"),
    (("condor_submit", "-dry-run", "-", "/dev/fd/0"), JOB, "marker"),
    (("condor_submit", "-dry-run", "-", "items.sub"), b"marker\n", "marker"),
    (("condor_status", "-ads", "-", "-af", "Name"), b'Name = "marker"\n', "marker"),
    (("condor_status", "-ads", "/dev/stdin", "-af", "Name"), b'Name = "marker"\n', "marker"),
    (("condor_wait", "-status", "-"), LOG, "1.0.0 completed"),
    (("condor_wait", "-status", "/dev/stdin"), LOG, "1.0.0 completed"),
]


def start(pool, command, stdin, before=()):
    pool.write("items.sub", "executable = /bin/true\narguments = $(Item)\nqueue from -\n")
    options = {"cwd": pool.work, "env": pool.env, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([*before, *command], stdin=stdin, **options)


@pytest.mark.parametrize(("command", "data", "said"), READERS, ids=lambda one: str(one)[:50])
def test_a_socket_that_does_not_block_and_is_written_late(pool, command, data, said):
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    with ours, theirs, start(pool, command, theirs) as process:
        child = psutil.Process(process.pid)
        until(lambda: child.status() in ("sleeping", "zombie"), "the command to read")
        ours.sendall(data)
        ours.shutdown(socket.SHUT_WR)
        assert said in process.communicate(timeout=60)[0]
    assert process.returncode == 0


@pytest.mark.parametrize(("command", "data", "said"), READERS[:4], ids=lambda one: str(one)[:50])
def test_another_users_pipe(pool, command, data, said):
    need(os.geteuid() == 0, "only root can give a pipe away")
    theirs, ours = os.pipe()
    os.fchown(theirs, 65534, 65534)
    os.write(ours, data)
    os.close(ours)
    without_rights = ("setpriv", "--bounding-set", "-dac_override,-dac_read_search")
    with start(pool, command, theirs, without_rights) as process:
        os.close(theirs)
        assert said in process.communicate(timeout=60)[0]
