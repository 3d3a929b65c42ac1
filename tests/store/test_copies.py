"""Backing up, restoring and moving."""

import os
import stat
import tempfile

import pytest
from backups import back_up, restore
from pools import need

from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.host.linux import accounts
from kuntur.model.codes import Status
from kuntur.store import copies, places


def busy(place):
    world = place.world()
    world.submit("queue 6")
    world.finish("1.0", 7)
    return world


@pytest.fixture
def backup(tmp_path):
    return str(tmp_path / "pool.backup")


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_live_pools_backup_restores_on_a_new_host(place, new_place, kind, backup):
    world = busy(place)
    assert back_up(place.home, place.url, backup) == (1, 1)
    assert stat.S_IMODE(os.stat(backup).st_mode) == 0o600
    world.finish("1.1")  # The manager is still in charge.
    other = new_place(kind)
    assert restore(other.home, other.url, backup, force=False) == (1, 1)
    restored = other.world()
    assert restored.get("1.0", "ExitCode") == 7
    assert sorted(restored.running()) == ["1.1", "1.2", "1.3", "1.4"]
    assert restored.call("reserve") == {"cluster": 100_002}


def test_a_backup_is_of_one_moment(place, backup, monkeypatch):
    world = busy(place)
    fill = copies.SQLite.fill

    def slowly(self, table, rows):
        if table == "history":
            world.finish("1.1")
        fill(self, table, rows)

    monkeypatch.setattr(copies.SQLite, "fill", slowly)
    assert back_up(place.home, place.url, backup) == (1, 1)
    assert len(world.ads("history")) == 2


def test_going_back_in_time_keeps_running_jobs_and_gives_out_no_number_twice(place, backup):
    world = busy(place)
    back_up(place.home, place.url, backup)
    world.finish("1.1")
    world.submit()
    world.kill_manager()
    with pytest.raises(KunturError, match=r"(?s)already holds a pool.*-force"):
        restore(place.home, place.url, backup, force=False)
    restore(place.home, place.url, backup, force=True)
    world.restart_manager()
    for job in ("1.1", "1.2", "1.3", "1.4", "1.5"):
        world.finish(job)
    assert world.story("1.2") == "submit execute terminated"
    assert len({run.id for run in world.started}) == len(world.started)
    assert world.call("reserve") == {"cluster": 3}


def test_a_damaged_store_is_set_aside_by_a_restore(new_place, backup):
    place = new_place("sqlite")
    busy(place).kill_manager()
    back_up(place.home, "", backup)
    (place.folder / places.FILE).write_text("rubbish" * 100)
    with pytest.raises(KunturError, match="kuntur restore"):
        place.connect()
    restore(place.home, "", backup, force=False)
    assert (place.folder / copies.REPLACED).read_text().startswith("rubbish")
    assert place.world().get("1.0", "JobStatus") == Status.COMPLETED


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: b"\x1f\x8b" + data,
        lambda data: data[: len(data) // 2],
        lambda data: data[:8192] + bytes(4096) + data[12288:],
    ],
    ids=["empty", "compressed", "cut short", "a page lost"],
)
def test_a_bad_backup_changes_nothing(place, tmp_path, backup, spoil):
    busy(place).kill_manager()
    back_up(place.home, place.url, backup)
    (tmp_path / "bad").write_bytes(spoil((tmp_path / "pool.backup").read_bytes()))
    with pytest.raises(KunturError, match=r"bad is (not a backup|damaged)"):
        restore(place.home, place.url, str(tmp_path / "bad"), force=True)
    assert place.world().get("1.0", "ExitCode") == 7


def test_on_a_shared_host_root_keeps_the_backup_and_the_service_account_the_store(
    new_place, backup, monkeypatch
):
    need(os.getuid() == 0, "acting as another account needs root")
    monkeypatch.setattr(accounts, "SERVICE", "nobody")
    place = new_place("sqlite")
    busy(place)
    back_up(place.home, "", backup)
    with tempfile.TemporaryDirectory() as folder:
        home, service = Home(folder), accounts.service()
        os.mkdir(home.path("users"))
        os.chown(folder, 0, service.gid)
        os.chmod(folder, 0o1775)
        restore(home, "", backup, force=False)
        assert back_up(home, "", backup) == (1, 1)
        store = os.stat(home.path(places.FILE))
        assert (store.st_uid, stat.S_IMODE(store.st_mode)) == (service.uid, 0o600)
    assert os.stat(backup).st_uid == os.geteuid() == 0


def test_nothing_is_restored_under_a_manager(new_place, backup):
    place = new_place("postgres")
    busy(place)
    back_up(place.home, place.url, backup)
    with pytest.raises(KunturError, match="a manager is using"):
        restore(place.home, place.url, backup, force=True)


def test_a_changed_setting_never_hides_the_queue(new_place, server):
    place, url = new_place("sqlite"), server.new_database()
    busy(place).kill_manager()
    with pytest.raises(KunturError, match="kuntur move_database"):
        places.connect(place.home, url)
    assert copies.move(place.home, url, force=False) == (1, 1)
    with pytest.raises(KunturError, match="was moved to PostgreSQL"):
        places.connect(place.home, "")
