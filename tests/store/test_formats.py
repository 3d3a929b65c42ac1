"""To write the dump of a format that is not released yet, or of a new one:

PYTHONPATH=tests python tests/store/test_formats.py
"""

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa
from backups import back_up, restore
from simulator.world import World

from kuntur.errors import KunturError
from kuntur.host.home import Home
from kuntur.model.codes import Status
from kuntur.scheduler.jobs.item_tables import LONG
from kuntur.store import migrate, places
from kuntur.store.database import StoreError
from kuntur.store.store import Store

DUMPS = Path(__file__).parent / "formats"
FORMAT_2 = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "next", "{last}"

def upgrade():
    op.add_column("jobs", sa.Column("novelty", sa.Integer))
    op.execute("{statement}")
"""


def shape(database):
    engine = sa.create_engine(database.dialect, creator=database.connect, poolclass=sa.NullPool)
    seen = sa.inspect(engine)
    return {
        table: (
            [(c["name"], c["type"].python_type, c["nullable"]) for c in seen.get_columns(table)],
            seen.get_pk_constraint(table)["constrained_columns"],
            [(u["name"], u["column_names"]) for u in seen.get_unique_constraints(table)],
            [(i["name"], i["column_names"]) for i in seen.get_indexes(table) if not i["unique"]],
            database.read(f"SELECT * FROM {table}"),
        )
        for table in seen.get_table_names()
    }


def test_the_migrations_lead_to_schema_sql(place, new_place):
    migrated, made = place.connect(), new_place("sqlite").connect()
    migrate.upgrade(migrated)
    migrate.prepare(made)
    assert "history" in shape(made)
    assert shape(migrated) == shape(made)


def test_a_newer_format_is_refused_and_left_alone(place):
    database = place.connect()
    Store(database)
    database.write("UPDATE alembic_version SET version_num = '99'")
    before = shape(database)
    with pytest.raises(KunturError, match=r"(?s)has format 99.*pip install --upgrade"):
        Store(database)
    assert shape(database) == before


def test_another_programs_database_is_refused(place):
    database = place.connect()
    database.write("CREATE TABLE recipes (name VARCHAR)")
    with pytest.raises(KunturError, match="is not a Kuntur store"):
        Store(database)
    assert database.tables() == {"recipes"}


def test_an_upgrade_is_all_or_nothing(place, tmp_path, monkeypatch):
    database = place.connect()
    Store(database)
    before, last = shape(database), migrate.FORMAT
    shutil.copytree(migrate.HERE, tmp_path / "release")
    monkeypatch.setattr(migrate, "HERE", tmp_path / "release")
    monkeypatch.setattr(migrate, "FORMAT", last + 1)
    script = tmp_path / "release/migrations/versions/next.py"
    script.write_text(FORMAT_2.format(last=last, statement="SELECT * FROM missing"))
    with pytest.raises(StoreError, match="missing"):
        Store(database)
    assert shape(database) == before
    script.write_text(FORMAT_2.format(last=last, statement="SELECT 1"))
    Store(database)
    assert database.read("SELECT novelty FROM jobs") == []


def fill(world):
    """A job in each state, errands, answers, history, stretches and a ledger entry."""
    node = world.add_machine()
    world.submit('+Word = "$(w)"\nperiodic_hold = NumJobStarts > 5\nqueue w in a b c d ñ f g')
    world.submit("max_materialize = 1\nqueue 3", user="ben")
    world.submit("noop_job = true\nqueue")
    world.act("hold", "2.0", user="ben")
    world.finish("1.0", 3)
    world.edit("1.1", Formula="ProcId * 2")
    node.checkpoint(world.run_of("1.1")[1])
    world.couriers["ana"].disk_full = True
    world.finish("1.2")
    world.couriers["ana"].stuck = True
    world.finish("1.3")
    node.obedient = False
    world.state.kv_table.put("sample", "name", {"a": 1})
    world.act("remove", "1.4")
    world.submit("hold = true\nqueue 5", user="cat")
    world.act("edit", "4", user="cat", attributes={"Twice": "ProcId * 2"}, evaluate=True)
    world.act("remove", "4.0", "4.1", user="cat")
    items = " ".join(f"ñ{n % 50}" for n in range(LONG))
    world.submit(f'hold = true\n+Word = "$(w)"\nqueue w in {items}', user="cat")


@pytest.mark.parametrize("number", range(1, migrate.FORMAT + 1))
def test_each_format_opens_whole(place, tmp_path, number):
    with contextlib.closing(sqlite3.connect(tmp_path / "backup")) as old:
        old.executescript((DUMPS / f"{number}.sql").read_text())
    restore(place.home, place.url, str(tmp_path / "backup"), force=False)
    world = place.world()  # Its machine has none of the runs.
    assert world.get("1.0", "JobStatus", "ExitCode", "Word") == (Status.COMPLETED, 3, "a")
    assert world.get("1.1", "Formula", "NumCkpts", "NumJobStarts") == (2, 1, 2)
    assert world.get("1.2", "JobStatus", "HoldReasonCode") == (Status.HELD, 12)
    assert world.get("1.4", "JobStatus", "Word") == (Status.REMOVED, "ñ")
    assert (world.story("1.3"), world.story("1.4")) == ("terminated", "evicted aborted")
    assert world.get("3.0", "JobStatus") == Status.COMPLETED
    assert world.state.kv_table["sample"] == {"name": {"a": 1}}
    if number >= 2:
        assert [world.get(f"4.{n}", "JobStatus", "Twice") for n in (1, 4)] == [(3, 2), (5, 8)]
        assert world.get("5.53", "Word") == "ñ3"
        assert world.act("remove", "4", "5", user="cat")["done"] == 3 + 64
    world.act("remove", "2.0", user="ben")
    assert list(world.queue()) == ["1.1", "1.2", "1.5", "1.6", "2.1"]


def test_a_store_is_backed_up_in_its_own_format_before_its_upgrade(tmp_path):
    home = Home(str(tmp_path / "pool"))
    home.create()
    with contextlib.closing(sqlite3.connect(home.path(places.FILE))) as old:
        old.executescript((DUMPS / "1.sql").read_text())
        rows = old.execute("SELECT * FROM history").fetchall()
    assert back_up(home, "", str(tmp_path / "backup")).history == len(rows) > 0
    with contextlib.closing(sqlite3.connect(tmp_path / "backup")) as backup:
        assert backup.execute("SELECT * FROM alembic_version").fetchall() == [("1",)]
        assert backup.execute("SELECT * FROM history").fetchall() == rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        world = World(Path(folder), "FULL_HOSTNAME = pool")
        fill(world)
        world.kill_manager()
        lines = sqlite3.connect(f"{folder}/queue.sqlite").iterdump()
        (DUMPS / f"{migrate.FORMAT}.sql").write_text("\n".join(lines) + "\n")
