"""Where a pool is kept by default, and under which name it knows its host."""

import os
import shutil
import subprocess

import pytest
from pools import need, need_program

from kuntur.errors import KunturError
from kuntur.host import placement, system
from kuntur.host.home import Home


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Call it to be on a host. Its home directory is on the file system `home`."""
    monkeypatch.delenv("KUNTUR_HOME", raising=False)
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr("kuntur.host.home.SHARED_ROOT", str(tmp_path / "none"))
    monkeypatch.setattr(placement, "MACHINE_IDS", (str(tmp_path / "id"),))
    monkeypatch.setattr(placement, "LOCAL_DIRECTORY", str(disk := tmp_path / "disk"))
    disk.mkdir()

    def become(name, id="a1", home="ext4", local="xfs"):
        (tmp_path / "id").write_text(f"{id}\n")
        monkeypatch.setattr(system, "node_name", lambda: name)
        kind = lambda path: local if path.startswith(str(disk)) else home  # noqa: E731
        monkeypatch.setattr(placement, "file_system", kind)
        return Home.locate()

    return become


def test_a_laptop_keeps_its_pool_and_its_name_in_it(host):
    (first := host("home")).create()
    assert host("dhcp-17").root == first.root
    assert system.name_in_pool() == "home"


@pytest.mark.parametrize(("ids", "home"), [("ab", "ext4"), ("aa", "nfs4"), ("  ", "ext4")])
def test_hosts_that_share_a_home_directory_get_a_pool_each(host, ids, home):
    (first := host("login1", ids[0], home)).create()
    (second := host("login2", ids[1], home)).create()
    assert first.root != second.root
    assert host("login1", ids[0], home).root == first.root


@pytest.mark.parametrize("home", ["ext4", "lustre"])
def test_a_pool_under_the_hosts_name_stays_where_it_is(host, tmp_path, home):
    (old := tmp_path / "home" / "kuntur" / "login1").mkdir(parents=True)
    assert host("login1", home=home).root == str(old)
    assert any(home in line for line in placement.warnings(str(old))) == (home == "lustre")


@pytest.mark.parametrize("local", ["tmpfs", "overlay", "nfs"])
def test_no_pool_goes_where_a_reboot_would_delete_it(host, tmp_path, local):
    home = host("login1", home="nfs", local=local)
    assert home.root.startswith(str(tmp_path / "home"))
    assert "network file system" in placement.warnings(home.root)[0]


def test_a_new_pool_keeps_off_the_network_and_its_loss_is_said(host, tmp_path):
    home = host("login1", home="gpfs")
    assert home.root.startswith(str(tmp_path / "disk"))
    assert home.root in placement.warnings(home.root)[0]
    home.create()
    assert Home.locate().root == home.root
    shutil.rmtree(home.root)
    with pytest.raises(KunturError, match="is gone"):
        Home.locate()


def test_systemds_cleaner_leaves_the_store(host, tmp_path):
    need_program("systemd-tmpfiles")
    (home := host("login1", home="nfs")).create()
    for path in (home.path("queue.sqlite"), other := tmp_path / "disk" / "other"):
        open(path, "w").close()
    Home.locate()
    (rules := tmp_path / "rules.conf").write_text(f"e {tmp_path / 'disk'} - - - 0\n")
    subprocess.run(["systemd-tmpfiles", "--clean", rules], check=True)
    assert not other.exists()
    assert os.path.exists(Home.locate().path("queue.sqlite"))


def test_the_file_system_of_a_path_that_does_not_exist_yet():
    assert placement.file_system("/proc/none/none") == "proc"
    assert placement.file_system("/procession") == placement.file_system("/")


def test_running_and_queued_jobs_go_on_under_a_new_host_name(pool):
    need(os.geteuid() == 0, "only root can rename a host")
    del pool.env["KUNTUR_HOME"]
    pool.env["XDG_STATE_HOME"] = str(pool.work / "state")
    pool.script("job.sh", 'echo ran >>"$WORK/runs"; await go')
    steps = """
        set -e; trap 'kuntur down -fast' EXIT
        hostname laptop-home
        kuntur run --logs logs -- ./job.sh
        kuntur run --logs logs --set hold=true --set universe=local -- ./job.sh
        await runs
        hostname dhcp-17
        kuntur up -restart
        kuntur run --logs logs -- ./job.sh
        condor_release 2; touch go
        for log in 1 2 3; do condor_wait -wait 20 logs/$log.log; done
    """
    pool.script("steps.sh", steps)
    pool.run("unshare", "--uts", "./steps.sh")
    assert pool.read("runs") == "ran\n" * 3


def test_systemds_cleaner_leaves_a_running_pool_whole(pool):
    """Without their locks, the daemons would end, and kill the jobs."""
    need_program("systemd-tmpfiles")
    pool.run("kuntur", "up")
    before, other = pool.daemons(), pool.write("other")
    (spooled := pool.home / "spool" / "input").touch()
    (rules := pool.work / "rules.conf").write_text(f"e {pool.home.parent} - - - 0\n")
    settings = pool.config.read_text()
    subprocess.run(["systemd-tmpfiles", "--clean", rules], check=True)
    pool.work.mkdir(exist_ok=True)
    pool.config.write_text(settings)
    assert not other.exists()
    assert spooled.exists() and pool.daemons() == before
