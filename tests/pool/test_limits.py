"""The site's limits on transfers, on the spool and on users, in a real pool."""

import contextlib
import shutil

import pytest

from kuntur.host.home import Home
from kuntur.model.access_lists import Origin, allows, denies, names
from kuntur.model.codes import Hold
from kuntur.transfer.protocol.messages import Output, Parcel, TransferError
from kuntur.transfer.server.quota import Quota
from kuntur.transfer.server.spool import Spool

MIB = 1 << 20
ANA = Origin("ana", "lab.org", "submit1", ("10.1.2.3",), is_local=False)


@pytest.mark.parametrize(
    ("limit", "lines", "code"),
    [
        ("INPUT", "transfer_input_files = big\nmax_transfer_input_mb = -1", 32),
        ("INPUT", "transfer_input_files = big\n+KunturMaxTransferInputMB = 99", 32),
        ("OUTPUT", "max_transfer_output_mb = 99", 33),
    ],
)
def test_a_job_cannot_lift_the_sites_transfer_limit(pool, limit, lines, code):
    pool.configure(f"MAX_TRANSFER_{limit}_MB = 1")
    pool.write("big", bytes(2 * MIB))
    pool.script("job.sh", f"head -c {2 * MIB} /dev/zero > made")
    job = pool.submit(f"executable = job.sh\nshould_transfer_files = YES\n{lines}\nqueue")
    held = pool.wait_status(job, 5)
    assert held["HoldReasonCode"] == code
    assert f"2.0 MB, over the pool's MAX_TRANSFER_{limit}_MB = 1" in held["HoldReason"]


def test_the_spool_quota_refuses_inputs_and_runs_but_keeps_results(pool):
    pool.configure("MAX_SPOOL_MB_PER_OWNER = 2")
    pool.write("big", bytes(3 * MIB))
    pool.script("job.sh", f"head -c {3 * MIB} /dev/zero > made")
    text = "executable = job.sh\nshould_transfer_files = YES\n"
    pool.write("big.sub", f"{text}transfer_input_files = big\nqueue")
    refused = pool.attempt("condor_submit", "-spool", "big.sub")
    assert "3.0 MB more do not fit: MAX_SPOOL_MB_PER_OWNER is 2" in refused.stderr
    assert pool.ads("condor_q") == []

    later = pool.submit(f"{text}hold = true\nqueue", "-spool")
    first = pool.submit(f"{text}queue", "-spool")
    pool.wait_status(first, 4)
    pool.run("condor_release", later)
    assert "keep 3.0 MB in the spool" in pool.wait_status(later, 5)["HoldReason"]
    pool.run("condor_transfer_data", first)
    assert (pool.work / "made").stat().st_size == 3 * MIB
    pool.run("condor_release", later)
    pool.wait_status(later, 4)


def test_a_checkpoint_over_the_quota_holds_its_job_and_the_last_one_stays(pool):
    pool.configure("MAX_SPOOL_MB_PER_OWNER = 2")
    pool.script("job.sh", f"head -c {MIB * 3 // 4} /dev/zero >> state; exit 85")
    job = pool.submit("""
        executable = job.sh
        should_transfer_files = YES
        checkpoint_exit_code = 85
        queue
    """)
    held = pool.wait_status(job, 5)
    assert "MAX_SPOOL_MB_PER_OWNER is 2" in held["HoldReason"]
    kept = pool.home / "spool/jobs" / f"{job}.0" / held["KunturCheckpoint"] / "state"
    assert kept.stat().st_size == MIB * 3 // 2


@pytest.mark.parametrize(
    "entry",
    [
        "*",
        "ana",
        "ana@*",
        "a*@lab.org",
        "*@*/submit1",
        "ana@lab.org/*.lab.org",
        "submit1.elsewhere.org",
        "10.1.*",
        "10.0.0.0/8",
        "10.0.0.0/255.0.0.0",
        "ana@*/10.1.0.0/16",
        "*/SUBMIT1",
        "ana@submit1",
    ],
)
def test_an_entry_that_matches(entry):
    assert allows(["ben@*", entry], ANA) and denies(["ben@*", entry], ANA)


@pytest.mark.parametrize(
    "entry",
    ["ben", "an@*", "*@other.org", "ana@*/head", "*.other.org", "10.2.0.0/16", "::1", "*@unmapped"],
)
def test_an_entry_that_does_not(entry):
    assert not allows([entry], ANA) and not denies([entry], ANA)


@pytest.mark.parametrize("entry", ["submit1", "*.lab.org", "ana@*/submit1", "ana@submit1"])
def test_the_host_name_that_a_remote_user_chose_allows_nothing(entry):
    remote = ANA._replace(host="", claimed_host="submit1")
    assert not allows([entry], remote) and not names([entry], remote) and denies([entry], remote)
    assert all(allows([one], remote) for one in ("*", "ana@*", "*@lab.org", "10.1.*", "10.0.0.0/8"))


def test_doubtful_entries_fail_safe():
    assert denies(["ana@other.org"], ANA) and not allows(["ana@other.org"], ANA)
    assert names(["ana@*"], ANA) and not names(["*", "submit1", "*@lab.org", "ana"], ANA)
    local = ANA._replace(is_local=True)
    assert allows(["*.other.org"], local)
    assert not allows(["*.other.org", "ben@*"], local) and not allows(["ben"], local)


@pytest.mark.parametrize("line", ["DENY_WRITE = $(USERNAME)@*", "ALLOW_WRITE = somebody@*"])
def test_the_lists_apply_to_every_change_from_a_reconfig_on(pool, line):
    job = pool.submit("executable = /bin/true\nhold = true\nqueue")
    pool.configure(line)
    assert f"{line.split()[0]} keeps you" in pool.attempt("condor_reconfig").stderr
    for command in (["condor_submit", "job.sub"], ["condor_rm", job], ["condor_release", job]):
        refused = pool.attempt(*command)
        assert refused.returncode and line.split()[0] in refused.stderr
    assert pool.run("condor_q", "-af", "JobStatus") == "5\n"
    pool.configure(f"{line.split()[0]} = *.example.org")
    assert "keeps you" not in pool.attempt("condor_reconfig").stderr
    pool.run("condor_rm", job)


@pytest.mark.parametrize("is_shared", [False, True])
def test_by_default_only_a_shared_host_has_a_spool_quota(tmp_path, monkeypatch, is_shared):
    (tmp_path / "conf").touch()
    (tmp_path / ("users" if is_shared else "spool")).mkdir()
    monkeypatch.setenv("KUNTUR_HOME", str(tmp_path))
    monkeypatch.setenv("KUNTUR_CONFIG", str(tmp_path / "conf"))
    quota, quarter = Quota(Home(str(tmp_path))), shutil.disk_usage(tmp_path).total // 4
    outcome = pytest.raises(TransferError) if is_shared else contextlib.nullcontext()
    with quota.adding(quarter, Hold.SPOOLING_INPUT), outcome, quota.adding(1, Hold.SPOOLING_INPUT):
        pass


def test_over_the_quota_a_job_with_no_inputs_does_not_start(pool):
    pool.configure("MAX_SPOOL_MB_PER_OWNER = 1")
    pool.script("job.sh", f"head -c {2 * MIB} /dev/zero > made")
    text = "should_transfer_files = YES\nqueue"
    pool.wait_status(pool.submit(f"executable = job.sh\n{text}", "-spool"), 4)
    job = pool.submit(f"executable = /bin/true\ntransfer_executable = false\n{text}")
    assert "MAX_SPOOL_MB_PER_OWNER is 1" in pool.wait_status(job, 5)["HoldReason"]


@pytest.fixture
def spool(tmp_path, monkeypatch):
    (tmp_path / "conf").write_text("MAX_SPOOL_MB_PER_OWNER = 1")
    monkeypatch.setenv("KUNTUR_HOME", str(tmp_path))
    monkeypatch.setenv("KUNTUR_CONFIG", str(tmp_path / "conf"))
    return Spool(Home(str(tmp_path)))


def test_over_the_quota_a_checkpoint_that_does_not_grow_is_stored(spool):
    def store(job, checkpoint, size):
        parcel = Parcel(job, 1, checkpoint, [Output("/", "a", size, 0o600)], spooled=True)
        spool.store(parcel, bytes)

    store("1.0", "1.1", 1000)
    store("2.0", "", 2 * MIB)
    spool.publish(1)
    store("1.0", "1.2", 1000)
    spool.clear("1.0", "1.2")
    with pytest.raises(TransferError, match="MAX_SPOOL_MB_PER_OWNER"):
        store("1.0", "1.3", 1001)


def test_results_that_cannot_fit_do_not_fill_the_disk(spool):
    parcel = Parcel("1.0", 1, "", [Output("/", "a", 1 << 60, 0o600)])
    with pytest.raises(OSError, match="No space left"):
        spool.store(parcel, lambda _: pytest.fail("it began to store them"))
