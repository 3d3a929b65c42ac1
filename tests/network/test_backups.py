"""A backup is whole: one restore makes a new head."""

import contextlib
import os
import shutil
import sqlite3
import stat

import pytest
from databases import Server
from loopback import Machines
from pools import until

from kuntur.backup import archive, user_files
from kuntur.host.home import Home
from kuntur.store import copies

STEPS = """
echo step >> state
[ $(wc -l < state) = 1 ] && exit 85
[ -e "$WORK/evicted" ] || { touch "$WORK/saved"; await never; }
"""


@pytest.fixture(scope="module")
def lost(tmp_path_factory):
    """A head that was backed up with work of every kind, and then lost. Its worker still runs."""
    with Machines(tmp_path_factory.mktemp("lost")) as machines:
        old, worker = machines.new("old", "START = false"), machines.new("worker")
        (old.config.parent / "config.d").mkdir(mode=0o750)
        (old.config.parent / "config.d" / "site").write_text("CONCURRENCY_LIMIT_DEFAULT = 7\n")
        old.found()
        worker.join(old)
        old.script("steps.sh", STEPS)
        old.write("input", "spooled input")
        old.write("token", "a-token")
        old.run("condor_store_cred", "add-oauth", "-s", "box", "-i", "token")
        old.done = old.submit(
            "executable=/bin/echo\narguments=result\noutput=done\nqueue", "-spool"
        )
        old.saved = old.submit("executable = steps.sh\ncheckpoint_exit_code = 85\nqueue")
        cat = "executable = /bin/cat\ninput = input\noutput = copy\nhold = true\nqueue"
        old.waiting = old.submit(cat, "-spool")
        old.wait_status(old.done, 4)
        until(lambda: (old.work / "saved").exists())
        old.run("condor_hold", old.saved)
        until(lambda: not old.run("condor_status", "-claimed", "-af", "Name"))
        old.run("kuntur", "backup", "saved.backup")
        old.run("kuntur", "down")
        shutil.rmtree(old.home / "spool")
        (old.work / "input").unlink()
        old.new, old.backup = machines.new, old.work / "saved.backup"
        yield old


def test_one_restore_makes_a_new_head(lost):
    new = lost.new("new")
    new.config.write_text("# Nothing is set yet.\n")
    said = new.attempt("kuntur", "restore", lost.backup)
    assert "now the manager old" in said.stdout and said.stderr == ""
    new.run("kuntur", "up")
    assert new.run("condor_config_val", "START", "CONCURRENCY_LIMIT_DEFAULT") == "false\n7\n"
    assert stat.S_IMODE((new.config.parent / "config.d").stat().st_mode) == 0o750
    assert "a-token" in (new.home / "tokens" / "box.json").read_text()
    for secret in ("token", "authority.pem", "tokens/box.json"):
        assert stat.S_IMODE((new.home / secret).stat().st_mode) == 0o600
    lost.write("evicted")
    new.run("condor_release", lost.saved, lost.waiting)
    assert new.wait_gone(lost.saved)[0]["LastRemoteHost"].endswith("@worker")
    new.wait_status(lost.waiting, 4)
    new.run("condor_transfer_data", lost.done, lost.waiting)
    results = [lost.read(name) for name in ("state", "done", "copy")]
    assert results == ["step\nstep\n", "result\n", "spooled input"]
    new.run("kuntur", "doctor")
    new.run("kuntur", "down")


def test_a_hosts_own_settings_are_kept_and_the_backups_are_not_lost(lost):
    new = lost.new("configured")
    before = new.config.read_text()
    new.run("kuntur", "init", "-personal")
    said = new.attempt("kuntur", "restore", lost.backup)
    assert said.returncode == 0 and f"{new.config} differs" in said.stderr
    assert new.config.read_text() == before and new.token == lost.token
    with open(said.stderr.split()[-1]) as copy:
        assert copy.read() == lost.config.read_text()


def test_another_pools_keys_are_replaced_only_by_force_and_are_kept(lost):
    other = lost.new("other")
    other.found()
    other.run("kuntur", "down")
    token = other.token
    assert "another pool" in other.attempt("kuntur", "restore", lost.backup).stderr
    assert other.token == token
    other.run("kuntur", "restore", "-force", lost.backup)
    [kept] = other.home.glob("keys.*/token")
    assert (kept.read_text().strip(), other.token) == (token, lost.token)


def test_a_surviving_database_can_be_kept(lost):
    new = lost.new("keeper")
    new.run("kuntur", "restore", "-keep-database", lost.backup)
    assert not (new.home / "queue.sqlite").exists() and new.token == lost.token


def test_a_changed_byte_is_found_before_anything_is_restored(lost, tmp_path):
    (tmp_path / "bad").write_bytes(lost.backup.read_bytes().replace(b"a-token", b"b-token"))
    new = lost.new("careful")
    assert "is damaged" in new.attempt("kuntur", "restore", tmp_path / "bad").stderr
    assert not new.home.exists()


def test_a_backup_of_the_store_alone_says_what_it_lacks(lost, tmp_path):
    shutil.copy(lost.backup, tmp_path / "old")
    file = sqlite3.connect(tmp_path / "old")
    file.executescript("".join(f"DROP TABLE backup_{x};" for x in ("origin", "files", "chunks")))
    file.close()
    said = lost.new("older").attempt("kuntur", "restore", tmp_path / "old")
    assert "3 queued cluster(s)" in said.stdout and "only the store" in said.stderr


def test_a_submit_host_has_a_backup_of_its_own(machines):
    head, old, new = machines.new("head"), machines.new("login"), machines.new("spare")
    head.found()
    old.join(head, "-role", "submit")
    job = old.submit("executable = /bin/echo\narguments = result\noutput = out\nqueue", "-spool")
    old.wait_status(job, 4)
    old.run("kuntur", "backup", "saved")
    old.run("kuntur", "down")
    shutil.rmtree(old.home / "spool")
    new.config.write_text("")
    new.run("kuntur", "restore", old.work / "saved")
    new.run("kuntur", "up")
    new.run("condor_transfer_data", job)
    assert old.read("out") == "result\n"
    new.run("kuntur", "down")
    new.config.write_text("# Taken back.\n")
    assert "was kept" in new.attempt("kuntur", "restore", old.work / "saved").stderr
    assert new.config.read_text() == "# Taken back.\n"


def test_a_restore_that_is_cut_short_keeps_the_pool_from_starting_and_loses_nothing(lost):
    new = lost.new("cut")
    new.run("condor_status")
    new.run("kuntur", "down")
    store = (new.home / "queue.sqlite").stat().st_ino
    assert "-force" in new.attempt("kuntur", "restore", lost.backup).stderr
    assert not (new.home / "restore.unfinished").exists()
    shutil.rmtree(new.home / "tokens", ignore_errors=True)
    (new.home / "tokens").write_text("in the way")
    failed = new.attempt("kuntur", "restore", "-force", lost.backup)
    assert failed.returncode == 1 and "Traceback" not in failed.stderr
    for command in (["kuntur", "up"], ["condor_q"]):
        assert "did not finish" in new.attempt(*command).stderr
    (new.home / "tokens").unlink()
    new.run("kuntur", "restore", "-force", lost.backup)
    assert (new.home / "queue.replaced.sqlite").stat().st_ino == store
    assert new.token == lost.token and not (new.home / "restore.unfinished").exists()


def test_a_personal_pool_keeps_its_hosts_name_so_that_its_jobs_go_on(machines):
    old, new = machines.new("old"), machines.new("new")
    for host in (old, new):
        host.config.write_text(host.config.read_text().replace("NETWORK_HOSTNAME", "#"))
    old.home.mkdir(exist_ok=True)
    (old.home / "hostname").write_text("lost-laptop\n")
    old.script("job.sh", 'touch "$WORK/began"; await go')
    job = old.submit("executable = job.sh\nshould_transfer_files = NO\nqueue")
    until(lambda: (old.work / "began").exists())
    old.run("kuntur", "backup", "saved")
    old.run("kuntur", "down", "-fast")
    old.write("go")
    new.run("kuntur", "restore", old.work / "saved")
    assert new.wait_gone(job)[0]["LastRemoteHost"].endswith("@lost-laptop")


def test_the_passwords_of_mail_and_the_database_come_back(machines, tmp_path):
    secrets = [tmp_path / name for name in ("smtp", "pass file", ".pgpass")]
    for path in secrets:
        path.write_text(f"*:*:*:*:{path.name}")
        path.chmod(0o600)
    with open(large := tmp_path / "large", "wb") as file:
        file.truncate(17 << 20)
    with contextlib.closing(Server()) as server:
        url = server.new_database()
        url += f"{'&' if '?' in url else '?'}passfile={tmp_path}/pass%20file"
        named = f"SMTP_PASSWORD_FILE = {secrets[0]}\nCLASSAD_USER_MAPFILE_A = {large}"
        old, new = machines.new("old", f"DATABASE_URL = {url}\n{named}"), machines.new("new")
        old.env["HOME"] = new.env["HOME"] = str(tmp_path)
        old.submit("executable = /bin/true\nhold = true\nqueue")
        assert f"{large} is not in the backup" in old.attempt("kuntur", "backup", "saved").stderr
        old.run("kuntur", "down")
        for path in (*secrets, new.config):
            path.unlink()
        assert "1 queued" in new.run("kuntur", "restore", "-force", old.work / "saved")
    for path in secrets:
        assert path.read_text() == f"*:*:*:*:{path.name}" and path.stat().st_mode & 0o777 == 0o600


def copy_spool(tmp_path):
    """Back up the pool `old` in `tmp_path`, and restore it as `new`."""
    with copies.new_backup(str(tmp_path / "backup")) as file, file.transaction():
        writer = archive.Writer(file, archive.Origin("", False, "", ""))
        assert user_files.save(writer, Home(str(tmp_path / "old"))) == []
    with copies.open_backup(str(tmp_path / "backup")) as file:
        user_files.restore(archive.Reader(file), Home(str(tmp_path / "new")), ())
    return tmp_path / "new" / "spool" / "jobs" / "1.0"


def test_odd_files_come_back_as_they_were(tmp_path):
    (job := tmp_path / "old" / "spool" / "jobs" / "1.0").mkdir(parents=True)
    contents = {"empty": b"", os.fsdecode(b"\xff \n"): b"x", ".large": os.urandom(2_500_000)}
    for name, data in contents.items():
        (job / name).write_bytes(data)
    (job / "empty").chmod(0o751)
    with open(job / "sparse", "wb") as sparse:
        sparse.seek(1 << 35)
        sparse.write(b"middle")
        sparse.truncate(1 << 36)
    os.mkfifo(job / "pipe")
    (job / "link").symlink_to("/etc/passwd")
    copy = copy_spool(tmp_path)
    assert {path.name for path in copy.iterdir()} == {*contents, "sparse"}
    for name in (*contents, "sparse"):
        old, new = (job / name).stat(), (copy / name).stat()
        assert (new.st_mode, new.st_size, new.st_mtime) == (old.st_mode, old.st_size, old.st_mtime)
    assert all((copy / name).read_bytes() == data for name, data in contents.items())
    with open(copy / "sparse", "rb") as sparse:
        assert os.pread(sparse.fileno(), 8, (1 << 35) - 1) == b"\0middle\0"


def test_a_checkpoint_that_is_replaced_meanwhile_is_saved_whole(tmp_path, monkeypatch):
    (first := tmp_path / "old" / "spool" / "jobs" / "1.0" / "1.1").mkdir(parents=True)
    for name in "ab":
        (first / name).write_text(name)
    add = archive.Writer.add

    def replace_meanwhile(self, part, account, path, source):
        add(self, part, account, path, source)
        if os.path.isfile(source) and first.exists():
            first.rename(first.with_name("1.2"))

    monkeypatch.setattr(archive.Writer, "add", replace_meanwhile)
    copy = copy_spool(tmp_path)
    assert sorted(str(path.relative_to(copy)) for path in copy.glob("*/*")) == ["1.2/a", "1.2/b"]
