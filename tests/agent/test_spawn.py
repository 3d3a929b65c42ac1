"""A process starts alike with either version of cgroups or none, and by posix_spawn or a fork."""

import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pools import need

from kuntur.host import spawn, system
from kuntur.host.linux import posix_spawn
from kuntur.host.linux.cgroups import UNIFIED, Group, directories_of

LIMITS = {"stack_kib": 4096, "core_bytes": 51200, "nice": 3}
with_and_without_limits = pytest.mark.parametrize("limits", [{}, LIMITS], ids=["plain", "limits"])


@pytest.fixture(params=[None, "memory", UNIFIED], ids=["none", "v1", "v2"])
def group(request):
    if (kind := request.param) is None:
        yield None
        return
    homes = directories_of(".")
    need(kind in homes and os.access(homes[kind], os.W_OK), "making such a cgroup needs root")
    group = Group({kind: f"{homes[kind]}/spawn-test.{os.getpid()}"}, homes)
    os.mkdir(group.directories[kind])
    yield group
    group.remove()


def printed(group, argv, environment=None, **more):
    read, write = os.pipe()
    with open(read, "rb") as output, open(write, "wb") as theirs:
        launch = spawn.Launch(argv, environment or {}, "/", **more)
        process = spawn.spawn(launch, (subprocess.DEVNULL, write, write), group)
        theirs.close()
        found = output.read()
    assert process.wait() == 0, found
    return os.fsdecode(found)


@with_and_without_limits
def test_the_variables_are_exactly_those_given(group, limits):
    given = {"my.setting": "1", "BASH_FUNC_f%%": "() { :\n}", "1 a": "\udcff", "IFS": "x", "_": ""}
    found = printed(group, ["/usr/bin/env", "-0"], given, **limits)
    assert dict(entry.split("=", 1) for entry in found.split("\0")[:-1]) == given


@with_and_without_limits
def test_a_process_is_in_its_group_with_no_signal_blocked(group, limits):
    found = printed(group, ["/bin/cat", "/proc/self/cgroup", "/proc/self/status"], **limits)
    assert ("spawn-test" in found) == bool(group)
    assert f"SigBlk:\t{0:016}" in found
    assert "spawn-test" not in Path("/proc/thread-self/cgroup").read_text()


@pytest.mark.parametrize("is_old", [False, True], ids=["this C library", "glibc before 2.29"])
def test_a_process_leads_a_session_of_its_own(monkeypatch, is_old):
    if is_old:  # Those that lack POSIX_SPAWN_SETSID are among them.
        monkeypatch.setattr(posix_spawn, "SETS_DIRECTORY", False)
        monkeypatch.delattr(posix_spawn.SpawnRequest, "_spawn")
    fields = printed(None, ["/bin/cat", "/proc/self/stat"]).split()
    assert fields[5] == fields[0]


def test_limits_are_set(group):
    found = printed(group, ["/bin/sh", "-c", "ulimit -s; ulimit -c; nice; umask"], **LIMITS)
    assert found.split() == ["4096", "100", str(min(19, os.nice(0) + 3)), "0022"]


def test_each_process_has_its_own_umask_and_the_runner_keeps_its_own(group):
    before, umasks = system.umask(), [0o077, 0o002, 0o027, 0] * 10
    with ThreadPoolExecutor(4) as threads:
        found = threads.map(
            lambda one: printed(group, ["/bin/sh", "-c", "umask"], umask=one), umasks
        )
        assert [int(text, 8) for text in found] == umasks
    assert system.umask() == before


@with_and_without_limits
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda data: data[:18] + b"\x02\x00" + data[20:], "this machine's processor"),
        (lambda data: data.replace(b"/ld-", b"/no-", 1), "the loader"),
    ],
    ids=["processor", "loader"],
)
def test_a_program_that_cannot_start_is_an_error(group, limits, change, said, tmp_path):
    program = tmp_path / "program"
    program.write_bytes(change(Path("/bin/true").read_bytes()))
    program.chmod(0o755)
    with pytest.raises(OSError) as raised:
        printed(group, [str(program)], **limits)
    assert said in spawn.why_not(str(program), "program", raised.value)


@with_and_without_limits
def test_a_variable_that_is_too_long_is_an_error(group, limits):
    with pytest.raises(OSError) as raised:
        printed(group, [sys.executable], {"LONG": "x" * (3 << 20)}, **limits)
    assert raised.value.errno == errno.E2BIG


@pytest.mark.parametrize("group", [UNIFIED], indirect=True)
def test_a_group_that_cannot_be_entered_is_not_blamed_on_the_program(group):
    group.remove()
    with pytest.raises(OSError) as raised:
        printed(group, ["/bin/true"])
    assert "cgroup" in spawn.why_not("/bin/true", "true", raised.value)


@pytest.mark.parametrize("group", [UNIFIED], indirect=True)
def test_a_job_can_start_again_in_a_group_that_was_killed(group):
    group.kill()
    assert printed(group, ["/bin/echo", "alive"]) == "alive\n"
