"""With no output list, only caches and software stay behind."""

import os
import subprocess

import pytest


def left_behind(site):
    return site.runs[-1].outcome.left_behind


def pack(site, files, name="packed.tar.gz"):
    for path, text in files.items():
        site.write(f"source/{path}", text, 0o755 if text.startswith("#!") else 0o644)
    tops = os.listdir(site.work / "source")
    subprocess.run(
        ["tar", "czf", name, "--remove-files", "-C", "source", *tops], cwd=site.work, check=True
    )
    return name


@pytest.mark.parametrize(
    ("made", "named"),
    [
        ("__pycache__/a.pyc .cache/hub/model", [".cache", "__pycache__"]),
        ("build/CACHEDIR.TAG build/x/y", ["build"]),
        ("env/pyvenv.cfg env/bin/python env/lib/python3/os.py", ["env"]),
        ("tools/conda/conda-meta/history tools/conda/bin/R tools/conda/ssl/cert", ["tools"]),
        (".local/lib/python3.12/site-packages/six.py", [".local"]),
        ("R/x/DESCRIPTION R/x/NAMESPACE R/x/Meta/package.rds R/x/R/x.rdb", ["R"]),
        (".kuntur-tmp/tmp.abc", []),
    ],
)
def test_caches_and_installed_software_are_left_out_and_named(site, made, named):
    site.run(f'for f in {made} out/result; do mkdir -p "${{f%/*}}"; echo x > $f; done')
    assert (site.files(), left_behind(site)) == ({"out/result"}, named)
    assert os.listdir(site.work) == ["out"]


def test_a_result_inside_an_environment_comes_back(site):
    site.run("mkdir -p env/bin env/plots; touch env/pyvenv.cfg env/bin/python env/plots/a env/b")
    assert site.files() == {"env/plots/a", "env/b"}


def test_packages_that_pip_put_beside_results_are_left_out(site):
    listing = "p-1.dist-info/RECORD"
    record = "six.py,sha256=x,1\\npkg/a.py,,\\np-1.dist-info/RECORD,,\\n"
    site.run(f"mkdir pkg p-1.dist-info; touch six.py pkg/a.py fit; printf '{record}' >{listing}")
    assert site.files() == {"fit"}


@pytest.mark.parametrize("top", ["tool-1.0/", "opt/tool/", ""])
def test_unpacked_software_is_left_out_but_for_what_the_job_wrote_in_it(site, top):
    names = {"bin/tool": "#!/bin/sh", "share/table": "1", "etc/settings": "old"}
    archive = pack(site, {top + name: text for name, text in names.items()})
    script = (
        f"tar xf {archive}; rm {archive}; echo new > {top}etc/settings; echo 1 > {top}share/out"
    )
    site.run(script, TransferInput=archive)
    made = {archive, f"{top}etc/settings", f"{top}share/out"}
    assert site.files() - {f"{top}share/table"} == made
    assert left_behind(site)


def test_software_from_an_archive_that_is_no_input_is_left_out(site):
    archive = pack(site, {"env/bin/python": "#!/bin/sh", "env/lib/libz.so.1": "x"})
    site.run(f'tar xf "$WORK/{archive}"; touch result')
    assert (site.files(), left_behind(site)) == ({archive, "result"}, ["env"])


def test_unpacked_data_and_old_copies_are_results(site):
    archive = pack(site, {"data/a.csv": "1", "data/sub/b.csv": "2"})
    os.utime(site.write("fit.py", "#!/bin/python", 0o755), (1e9, 1e9))
    script = f"tar xf {archive}; mkdir out; cp -p fit.py out; touch -d 2001-01-01 out/download"
    site.run(script, TransferInput=f"{archive}, fit.py")
    made = {"data/a.csv", "data/sub/b.csv", "out/fit.py", "out/download"}
    assert (site.files() - {archive, "fit.py"}, left_behind(site)) == (made, [])


def test_files_that_were_picked_out_of_software_or_a_cache_are_results(site):
    archive = pack(site, {"p/run.py": "x", "p/input": "y"})
    script = f"tar xf {archive}; mkdir -p sel .cache/r; cp -p p/* sel;"
    script += "touch .cache/r/m; ln -s .cache/r out"
    site.run(script, TransferInput=archive)
    assert site.files() == {archive, "sel/run.py", "sel/input", "out/m"}


def test_files_that_the_job_puts_in_a_new_directory_of_its_software_are_results(site):
    archive = pack(site, {"p/tool": "#!/bin/sh", "p/data/a": "1", "p/more/b": "2"})
    script = f"tar xf {archive}; mkdir p/out; cp -p p/data/a p/out/best; mv p/more/b p/out"
    site.run(script, TransferInput=archive)
    assert site.files() == {archive, "p/out/best", "p/out/b"}


def test_an_environment_at_the_top_takes_only_its_own_directories(site):
    own = "bin/python lib/python3/site-packages/a share/plot lib/data/r"
    site.run(f'touch pyvenv.cfg; for f in {own}; do mkdir -p "${{f%/*}}"; touch $f; done')
    assert site.files() == {"share/plot", "lib/data/r"}


def test_a_program_that_the_job_built_is_a_result(site):
    site.run("mkdir -p dist/bin; cp /bin/true dist/bin/tool")
    assert site.files() == {"dist/bin/tool"}


def test_a_listed_directory_comes_back_whole(site):
    site.run("mkdir -p env/bin; touch env/pyvenv.cfg env/bin/python", TransferOutput="env")
    assert site.files() == {"env/pyvenv.cfg", "env/bin/python"}


def test_links_come_back_as_copies_or_are_named(site):
    site.run("mkdir r; echo 1 > r/a; ln -s r latest; ln -s a r/best; ln -s /usr far; ln -s .. r/up")
    assert site.contents() == {"r/a": "1", "r/best": "1", "latest/a": "1", "latest/best": "1"}
    assert left_behind(site) == ["far", "r/up"]


def test_a_checkpoint_has_the_jobs_directories_and_they_come_back_in_the_end(site):
    run = site.start(SuccessCheckpointExitCode=85)
    run.execute("mkdir -p state .cache; echo 1 > state/model.py; touch .cache/x")
    site.run("test ! -e .cache && touch went_on", KunturCheckpoint=run.sandbox.checkpoint())
    assert site.files() == {"state/model.py", "went_on"}
