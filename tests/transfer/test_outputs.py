import errno
import hashlib
import os
import shutil
import subprocess

import pytest

from kuntur.transfer.protocol.messages import Parcel, decode

TREE = "mkdir -p d/sub d/empty; echo a > d/a; echo b > d/sub/b; echo t > top"
D = {"d/a", "d/sub/b"}


def test_by_default_all_that_is_new_or_changed_returns(site):
    for name in ("kept", "changed"):
        site.write(f"in/{name}", "old\n")
    site.run(f"{TREE}; echo new > changed; chmod 700 top", TransferInput="in/")
    assert site.files() == {"in/kept", "in/changed", "changed", "top", "d/a", "d/sub/b"}
    assert (site.work / "d/empty").is_dir()
    assert (site.work / "top").stat().st_mode & 0o777 == 0o700
    assert site.spooled() == set()


@pytest.mark.parametrize(
    ("job", "delivered"),
    [
        ({"TransferOutput": ""}, set()),
        ({"TransferOutput": "d"}, {"d/a", "d/sub/b"}),
        ({"TransferOutput": "d/"}, {"a", "sub/b"}),
        ({"TransferOutput": "."}, {"d/a", "d/sub/b", "top"}),
        ({"TransferOutput": "d/sub/b, top"}, {"b", "top"}),
        ({"TransferOutput": "d/sub/b", "PreserveRelativePaths": True}, {"d/sub/b"}),
        ({"TransferOutputRemaps": "top = new/place"}, {"new/place", *D}),
        ({"TransferOutputRemaps": "top = new/"}, {"new/top", *D}),
        ({"TransferOutputRemaps": r"top = a\;b\=c"}, {"a;b=c", *D}),
        ({"TransferOutput": "d", "TransferOutputRemaps": "d = e"}, {"e/a", "e/sub/b"}),
        ({"TransferOutput": "d", "TransferOutputRemaps": "d/sub/b = c"}, {"d/a", "c"}),
        ({"TransferOutput": "d/a", "TransferOutputRemaps": "d/a = c"}, {"c"}),
        ({"TransferOutput": "d/a", "TransferOutputRemaps": "a = c"}, {"c"}),
        ({"TransferOutput": "d", "OutputDirectory": "all"}, {"all/d/a", "all/d/sub/b"}),
        ({"OutputDestination": "all/", "Out": "out"}, {"all/top", "all/d/a", "all/d/sub/b", "out"}),
        ({"TransferOutputRemaps": "d/sub = e"}, {"top", "d/a", "e/b"}),
        ({"TransferOutput": "t*"}, {"top"}),
        ({"TransferOutput": "d/?, [st]op"}, {"a", "top"}),
        ({"TransferOutput": "**/b", "PreserveRelativePaths": True}, {"d/sub/b"}),
        ({"TransferOutput": "*"}, {"top", *D}),
        ({"TransferOutput": "t*", "TransferOutputRemaps": "t* = all"}, {"all/top"}),
        ({"TransferOutput": "t*", "TransferOutputRemaps": "top = new"}, {"new"}),
        ({"TransferOutput": "", "Out": "out", "TransferOutputRemaps": "out = o"}, {"o"}),
    ],
)
def test_where_outputs_go(site, job, delivered):
    site.run(TREE, **job)
    assert site.files() == delivered


def test_outputs_that_would_share_a_name_all_arrive(site):
    script = "mkdir x y z; for d in x y z; do echo $d > $d/f; done; echo file > out; echo stream"
    site.run(script, TransferOutput="x/f, y/f, z/f, out", Out="out")
    assert {name: site.read(name).strip() for name in site.files()} == {
        "f": "z",
        "f.from_job": "y",
        "f.from_job.2": "x",
        "out": "stream",
        "out.from_job": "file",
    }


def test_several_outputs_can_be_thrown_away(site):
    run = site.start(TransferOutputRemaps="a = /dev/null; b = /dev/null")
    run.finish("touch a b")
    parcel = (site.root / f"pool/spool/staged/{run.number}/parcel").read_bytes()
    assert [output.base for output in decode(parcel, Parcel).outputs] == ["/dev/null"] * 2


def test_an_empty_folder_returns(site):
    site.run(TREE, TransferOutput="d")
    assert (site.work / "d/empty").is_dir()


def test_a_file_with_two_names_returns_as_two_files(site):
    site.run("echo x > a; ln a b; ln -s a c; echo y > d", TransferOutput="a, b, c, d, ./d")
    assert [site.read(name) for name in "abcd"] == ["x\n", "x\n", "x\n", "y\n"]
    assert len({(site.work / name).lstat().st_ino for name in "abc"}) == 3


def test_results_return_from_a_file_system_without_links(site, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links here")

    monkeypatch.setattr(os, "link", refuse)
    site.run("echo x > a; chmod 750 a")
    assert (site.read("a"), (site.work / "a").stat().st_mode & 0o777) == ("x\n", 0o750)


@pytest.mark.parametrize(("code", "delivered"), [(3, {"made", "err"}), (0, {"err"})])
def test_on_success_means_the_jobs_own_success_code(site, code, delivered):
    job = {"WhenToTransferOutput": "ON_SUCCESS", "JobSuccessExitCode": 3, "Err": "err"}
    site.run(f"touch made; exit {code}", **job)
    assert site.files() == delivered


def test_one_name_for_output_and_error_merges_them(site):
    site.run("echo 1; echo 2 >&2; echo 3", Out="both", Err="./both")
    assert site.read("both") == "1\n2\n3\n"


def test_a_stream_that_is_not_transferred_stays_on_the_machine(site):
    site.run("echo hi", Out=str(site.root / "there"), TransferOut=False)
    assert ((site.root / "there").read_text(), site.files()) == ("hi\n", set())


def test_a_stopped_job_returns_its_streams_and_nothing_else(site):
    run = site.start(Out="out", Err="err", TransferOutput="made, never")
    run.execute("echo so far; echo oops >&2; touch made")
    assert run.sandbox.stage_out(None, evicted=True).fault is None
    site.spool.publish(run.number)
    assert site.files() == {"out", "err"}
    assert (site.read("out"), site.read("err")) == ("so far\n", "oops\n")


def test_streams_return_from_a_job_that_emptied_its_folder(site):
    site.run("echo before; find . -mindepth 1 -delete; echo after", Out="out")
    assert site.read("out") == "before\nafter\n"


def test_a_terminal_is_no_place_for_output(site):
    fault = site.refusal(Out="/dev/stdout")
    assert (fault.code, "name a file" in fault.reason) == (7, True)


@pytest.mark.parametrize("should", ["YES", "NO"])
def test_an_input_that_is_also_the_output_is_replaced_only_by_success(site, should):
    site.write("data", "precious\n")
    job = {"In": "data", "Out": "data", "ShouldTransferFiles": should}
    site.run("head -c 3; exit 1", **job)
    assert (site.read("data"), site.read("data.partial")) == ("precious\n", "pre")
    site.run("tr a-z A-Z", **job)
    assert site.read("data") == "PRECIOUS\n"


def test_a_job_that_deletes_its_scratch_folder_is_told_so(site):
    fault = site.attempt('rm -r "$PWD"', Out="out", TransferOutput="")
    assert fault.reason.startswith("The job must not delete its scratch directory")


def test_a_failed_jobs_missing_output_leads_with_its_exit_and_last_errors(site):
    script = "touch made; seq 9 >&2; echo 'KeyError: x' >&2; exit 3"
    fault = site.attempt(script, TransferOutput="result, made", Err="err")
    assert (fault.code, fault.subcode) == (12, errno.ENOENT)
    assert fault.reason == (
        "The job exited with code 3, and its standard error ends: 8 | 9 | KeyError: x. "
        "It did not make the listed output result"
    )
    assert site.files() == {"made", "err"}


def test_the_last_errors_are_told_even_with_no_error_file(site):
    fault = site.attempt("seq 100000 >&2; echo chatter; exit 3", TransferOutput="result")
    assert "its standard error ends: 99998 | 99999 | 100000. " in fault.reason
    assert site.files() == set()


@pytest.mark.parametrize("limit", ["MaxTransferOutputMB", "KunturMaxTransferOutputMB"])
def test_over_the_limit_the_streams_and_the_small_outputs_return(site, limit):
    (site.work / "state").write_text("old")
    script = "head -c 2097152 /dev/zero > big; echo 1 > small; echo new > state"
    fault = site.attempt(script, Out="out", TransferInput="state", **{limit: 1})
    assert (fault.code, site.files()) == (33, {"out", "small", "state", "state.partial"})
    assert "come back except big (2.0 MB). " in fault.reason
    assert (site.work / "state").read_text() == "old"  # The next run needs it.


def test_a_folder_that_vanished_is_made_again(site):
    run = site.start(Out="logs/out")
    shutil.rmtree(site.work)
    run.finish("echo hi; touch made")
    assert site.spool.publish(run.number) is None
    assert site.files() == {"logs/out", "made"}


def test_undeliverable_results_are_kept_until_there_is_room(site):
    (site.work / "full").symlink_to("/dev/full")
    site.write("blocked", "a file where a directory should be")
    run = site.start(TransferOutput="full, fine, a", TransferOutputRemaps="a = blocked/a")
    run.finish("echo 1 > full; echo 2 > fine; echo 3 > a")
    fault = site.spool.publish(run.number)
    assert (fault.code, fault.subcode, site.read("fine")) == (12, errno.ENOSPC, "2\n")
    assert fault.reason == f"Cannot deliver {site.work}/full: No space left on device"
    (site.work / "full").unlink()
    site.write("fine", "edited since")
    assert "blocked/a" in site.spool.publish(run.number).reason
    (site.work / "blocked").unlink()
    assert site.spool.publish(run.number) is None
    assert [site.read(n) for n in ("full", "fine", "blocked/a")] == ["1\n", "edited since", "3\n"]
    assert site.spooled() == set()


def test_the_manifest_lists_checksums_and_the_environment(site):
    site.write("in", "abc")
    site.run("mkdir d; echo x > 'd/two\nlines'", TransferInput="in", ManifestDesired=True)
    assert site.read("7_0_manifest/in") == f"{hashlib.sha256(b'abc').hexdigest()}  in\n"
    assert f"WORK={site.work}\n" in site.read("7_0_manifest/environment")
    site.write("d/two\nlines", "x\n")
    check = ["sha256sum", "--check", "--strict", "7_0_manifest/out"]
    assert subprocess.check_output(check, cwd=site.work).count(b": OK") == 2


def test_without_transfer_the_manifest_has_the_listed_files(site):
    site.write("unlisted")
    job = {"ShouldTransferFiles": "IF_NEEDED", "FileSystemDomain": "here", "ManifestDir": "m"}
    site.run("touch made", TransferOutput="made", **job)
    assert site.read("m/out").split()[1:] == ["made"]
