"""One job stays running, and the tests speak for it with its cookie, as its processes would."""

import os
import socket
import stat
import sys
from pathlib import Path

import psutil
import pytest
from htchirp import HTChirp
from hypothesis import given
from hypothesis import strategies as st
from pools import Pool, until

from kuntur.agent.runner.chirp.files import pieces
from kuntur.model import chirp as protocol

SITE = """
NUM_CPUS = 4
MEMORY = 4096
PROTECTED_JOB_ATTRS = Grant
SUBMIT_REQUIREMENT_NAMES = Modest
SUBMIT_REQUIREMENT_Modest = Greed =?= undefined
"""
CHIRPING = "want_io_proxy = true\nshould_transfer_files = YES\n"


class Job:
    def __init__(self, pool, name):
        self.pool = pool
        pool.script(name, f'echo "$_CONDOR_CHIRP_CONFIG" >$WORK/{name}.at; await {name}.end')
        self.id = pool.submit(f"executable = {name}\nlog = {name}.log\n{CHIRPING}queue")
        self.config = Path(until(lambda: pool.read(f"{name}.at").strip()))
        host, port, self.cookie = self.config.read_text().split()
        self.address = host, int(port)

    def client(self):
        return HTChirp(*self.address, cookie=self.cookie, timeout=60)

    def command(self, *words, stdin=""):
        env = {"_CONDOR_CHIRP_CONFIG": str(self.config)}
        return self.pool.attempt("condor_chirp", *words, env=env, stdin=stdin)

    def ad(self):
        return self.pool.ads("condor_q", self.id)[0]

    def raw(self, data):
        with socket.create_connection(self.address, timeout=60) as peer:
            peer.sendall(data)
            peer.shutdown(socket.SHUT_WR)
            return peer.makefile("rb").read()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = tmp_path_factory.mktemp("chirp")
    (root / "drop").mkdir()
    pool = Pool(root, f"{SITE}CHIRP_WRITABLE_FOLDERS = {root / 'drop'}\n")
    yield pool
    pool.close()


@pytest.fixture(scope="module")
def job(site):
    return Job(site, "waits")


@pytest.fixture
def client(job):
    with job.client() as connected:
        yield connected


def test_a_shell_job_uses_condor_chirp(site):
    site.write("given", "from home\n")
    site.write("stale")
    site.script(
        "shell",
        """
        set -e
        condor_chirp get_job_attr Colour
        condor_chirp set_job_attr Offset -5
        condor_chirp fetch given got
        condor_chirp put -perm 440 got copy
        echo more | condor_chirp put -mode wac - notes
        echo again | condor_chirp put -mode wa - notes
        condor_chirp remove stale
        condor_chirp ulog "half way"
        condor_chirp set_job_attr_delayed ChirpStep '"last"'
        condor_chirp get_job_attr_delayed chirpstep
        """,
    )
    id = site.submit(
        f'executable = shell\n+Colour = "red"\noutput = out\nlog = log\n{CHIRPING}queue'
    )
    [ad] = site.wait_gone(id)
    assert (ad["ExitCode"], ad["Offset"], ad["ChirpStep"]) == (0, -5, "last")
    assert site.read("out") == '"red"\n"last"\n'
    assert (site.read("copy"), site.read("notes")) == ("from home\n", "more\nagain\n")
    assert stat.S_IMODE((site.work / "copy").stat().st_mode) == 0o440
    assert not (site.work / "stale").exists()
    assert not (site.work / ".chirp.config").exists()
    until(lambda: (5, id, 0) in site.events("log"))
    assert " half way\n...\n" in site.read("log")


def test_a_python_job_finds_the_server_with_htchirp(site):
    code = "import htchirp\nwith htchirp.HTChirp() as c: c.set_job_attr('Answer', '6 * 7')"
    site.write("job.py", f"#!{sys.executable}\n{code}\n").chmod(0o755)
    id = site.submit("executable = job.py\nwant_io_proxy = true\nqueue")
    site.wait_gone(id)
    assert site.run("condor_history", id, "-af", "Answer") == "42\n"


def test_it_listens_on_loopback_and_only_while_the_job_runs(site):
    def ports():
        return [tuple(one.laddr) for one in runner.net_connections() if one.status == "LISTEN"]

    job = Job(site, "brief")
    runner = psutil.Process(site.daemons()["runner"])
    assert job.address[0] == "127.0.0.1" and job.address in ports()
    assert stat.S_IMODE(job.config.stat().st_mode) == 0o600
    with job.client():  # An open connection does not keep the run alive.
        site.write("brief.end")
        site.wait_gone(job.id)
    until(lambda: job.address not in ports())


def test_a_job_that_did_not_ask_is_told_how_to(site):
    id = site.submit("shell = condor_chirp ulog hello\nerror = unasked\nqueue")
    assert site.wait_gone(id)[0]["ExitCode"] == 1
    assert "want_io_proxy = true" in site.read("unasked")


def test_nothing_works_without_the_jobs_own_cookie(site, job):
    other = Job(site, "other")
    for first in (f"cookie {other.cookie}", "cookie", "", "set_job_attr Sneak 1"):
        assert job.raw(f"{first}\nset_job_attr Sneak 1\n".encode()) == b"-1\n"
    with other.client() as client:
        client.set_job_attr("Mine", "1")
    until(lambda: other.ad().get("Mine"))
    assert not {"Sneak", "Mine"} & job.ad().keys()
    site.write("other.end")


@pytest.mark.parametrize(
    "name", ["Owner", "procid", "JobStatus", "KunturCheckpoint", "Grant", "Greed", "a\nb", "a=b"]
)
def test_protected_attributes_are_refused(client, name):
    for put in (client.set_job_attr, client.set_job_attr_delayed):
        with pytest.raises(HTChirp.NotAuthorized):
            put(name, "1")


def test_edits_go_both_ways(site, job, client):
    assert client.get_job_attr("Shared") == "UNDEFINED"
    client.set_job_attr("shared", r'"a b\c"')
    until(lambda: job.ad().get("shared") == r"a b\c")
    assert client.get_job_attr("SHARED") == r'"a b\c"'
    site.run("condor_qedit", job.id, "Shared", "2")
    until(lambda: client.get_job_attr("shared") == "2")
    client.set_job_attr_delayed("ChirpLate", "3")
    until(lambda: job.ad().get("ChirpLate") == 3)


def test_a_note_forges_no_event(site, job, client):
    client.ulog(f"one\n...\n005 ({job.id:03}.000.000) 2026-01-01 00:00:00 Job terminated.\n")
    client.ulog("...")
    client.ulog("the end")
    until(lambda: "the end" in site.read("waits.log"))
    codes = [code for code, _, _ in site.events("waits.log")]
    assert codes.count(8) == 3 and 5 not in codes
    assert site.read("waits.log").count("\n...\n") == len(codes)


def test_whole_files_travel_both_ways(site, client, tmp_path):
    for contents in (b"", os.urandom(2 * protocol.CHUNK_BYTES + 7)):
        (tmp_path / "up").write_bytes(contents)
        assert client.put(str(tmp_path / "up"), "odd \\ na\nmé") == len(contents)
        assert (site.work / "odd \\ na\nmé").read_bytes() == contents
        client.fetch("odd \\ na\nmé", str(tmp_path / "down"))
        assert (tmp_path / "down").read_bytes() == contents


def test_parts_of_files(site, client):
    client.write(b"0123456789", "digits", flags="wc")
    client.write(b"ab", "digits", flags="wa")
    client.write(b"X", "digits", offset=1)
    assert client.read("digits", 100) == b"0X23456789ab"
    assert client.read("digits", 3, offset=10) == b"ab"
    assert client.read("digits", 100, offset=2, stride_length=2, stride_skip=3) == b"235689b"
    client.write(b"----", "digits", offset=0, stride_length=2, stride_skip=5)
    client.truncate("digits", 8)
    assert site.read("digits") == "--234--7"
    with pytest.raises(HTChirp.AlreadyExists):
        client.write(b"no", "digits", flags="wcx")


def test_folders_links_and_status(site, client):
    client.mkdir("tree")
    client.write(b"abc", "tree/a", flags="wc")
    client.rename("tree/a", "tree/b")
    client.link("tree/b", "tree/hard")
    client.symlink("b", "tree/soft")
    client.chmod("tree/b", 0o640)
    client.utime("tree/b", 1000, 2000)
    assert client.getdir("tree") == ["b", "hard", "soft"]
    assert client.readlink("tree/soft") == b"b"
    status = client.stat("tree/soft")
    assert [status[name] for name in ("size", "nlink", "mtime", "mode")] == [3, 2, 2000, 0o100640]
    assert client.getlongdir("tree")["soft"]["size"] == client.lstat("tree/soft")["size"] == 1
    assert client.statfs("tree")["f_blocks"] == os.statvfs(site.work).f_blocks
    with pytest.raises(HTChirp.NotAuthorized):
        client.access("tree/b", "x")
    with pytest.raises(HTChirp.NotEmpty):
        client.rmdir("tree")
    with pytest.raises(HTChirp.IsDir):
        client.read("tree", 1)
    client.rmall("tree")
    with pytest.raises(HTChirp.DoesntExist):
        client.stat("tree")


def test_changes_stay_in_the_jobs_folder(site, client):
    outside = site.work.parent / "outside"
    outside.write_text("kept")
    client.symlink(str(outside), "leads_out")
    client.symlink("..", "up")
    for path in ("../outside", str(outside), "leads_out", "up/outside"):
        assert client.read(path, 10) == b"kept"
        for change in (
            lambda path: client.write(b"x", path),
            lambda path: client.truncate(path, 0),
            lambda path: client.link(path, "hard"),
        ):
            with pytest.raises(HTChirp.NotAuthorized):
                change(path)
    for path in (".", "up/outside", "up/"):
        with pytest.raises(HTChirp.NotAuthorized):
            client.rmall(path)
    client.remove("leads_out")
    client.remove("up")
    assert outside.read_text() == "kept"
    client.write(b"let in", "../drop/file", flags="wc")
    assert site.read("../drop/file") == "let in"


def test_an_open_file_outlives_the_courier(site, job):
    with socket.create_connection(job.address, timeout=60) as peer:
        answers = peer.makefile("rb")
        peer.sendall(f"cookie {job.cookie}\nopen lasting wc 420\nwrite 0 2\nab".encode())
        assert [answers.readline() for _ in range(4)][3] == b"2\n"
        site.kill("courier")
        peer.sendall(b"write 0 2\ncd")
        assert answers.readline() == b"2\n"
    assert site.read("lasting") == "abcd"


def test_bad_requests_get_errors_and_the_connection_lasts(job):
    requests = {
        b"": -8,
        b"dance": -8,
        b"\xff": -8,
        b"stat": -8,
        b"stat a\0b": -8,
        b"read 0 -1": -8,
        b"truncate waits 99999999999999999999999": -8,
        b"set_job_attr X 1+": -8,
        b"write 9 8\nversion": -12,
        b"version": 2,
    }
    sent = b"\n".join([f"cookie {job.cookie}".encode(), *requests, b"x" * protocol.MAX_LINE_BYTES])
    assert list(map(int, job.raw(sent).split())) == [0, *requests.values(), -5]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["fetch", "absent", "-"], "fetch absent -: No such file"),
        (["set_job_attr", "Owner", "1"], "not protected"),
        (["set_job_attr", "Note", "two words"], "double quotes"),
        (["put", "-", "../x"], "CHIRP_WRITABLE_FOLDERS"),
        (["chmod", "waits", "9"], "not an octal number"),
        (["ulog", "two", "words"], "ulog takes TEXT"),
        (["fetc", "a", "b"], "did you mean fetch?"),
    ],
)
def test_the_command_explains_failures(job, words, said):
    result = job.command(*words)
    assert result.returncode == 1 and said in result.stderr and "Traceback" not in result.stderr


def test_the_command_reads_writes_and_lists(site, job):
    site.write("shelf/letters", "abcdefgh")
    job.command("write", "-offset", 1, "-stride", 1, 2, "shelf/letters", "-", 2, stdin="XYZ")
    assert job.command("read", "-offset", 1, "shelf/letters", 4).stdout == "XcYe"
    assert job.command("getdir", "-l", "shelf").stdout.startswith("letters\n\tdevice: ")
    assert "\nsize: 8\n" in job.command("stat", "shelf/letters").stdout
    assert job.command("rmdir", "-r", "shelf").returncode == 0
    assert not (site.work / "shelf").exists()


@given(st.lists(st.binary(min_size=1), min_size=1))
def test_words_survive_the_wire(words):
    line = protocol.join(words)
    assert protocol.split(line) == words and not protocol.goes_on(line)


@given(st.integers(0, 50), st.integers(0, 9), st.integers(1, 9), st.integers(0, 9))
def test_strides_cover_what_was_asked(length, offset, stride, skip):
    found = pieces(length, offset, stride, skip)
    places = [start + n for start, size in found for n in range(size)]
    assert places == [offset + n // stride * skip + n % stride for n in range(length)]
