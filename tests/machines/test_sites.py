"""Each file in examples/sites makes a pool that behaves as its site tells its users."""

from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from simulator.desktops import Desktop, load

from kuntur.config import validation
from kuntur.model.codes import Status

SITES = Path(__file__).parents[2] / "examples" / "sites"
HOUR = 3600


def site(world, name, hardware, *machines):
    """Nothing here runs a command: the simulated machines only note that they would sleep."""
    text = f"include : {SITES / name}.conf\n"
    world.configure(f"FULL_HOSTNAME = head\n{text}")
    own = hardware if isinstance(hardware, dict) else dict.fromkeys(machines, hardware)
    return [Desktop(world, f"{lines}\n{text}", machine) for machine, lines in own.items()]


def gpus(folder, *sizes):
    ads = "".join(f"g{n} = [GlobalMemoryMb = {size}]\n" for n, size in enumerate(sizes))
    path = folder / f"gpus-{sizes[0]}"
    path.write_text(f'DetectedGPUs = "{" ".join(f"g{n}" for n in range(len(sizes)))}"\n{ads}')
    return f"MACHINE_RESOURCE_GPUs =\nMACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat {path}\n"


def by_cluster(world):
    return Counter(job.partition(".")[0] for job in world.running())


@pytest.mark.parametrize("path", sorted(SITES.glob("*.conf")), ids=lambda path: path.stem)
def test_each_file_is_sound(tmp_path, path):
    config = load(tmp_path, f"NUM_CPUS = 16\nMEMORY = 96000\ninclude : {path}")
    validation.check(config)
    assert validation.warnings(config) == []


def test_the_research_cluster(world):
    node = f"NUM_CPUS = 12\nMEMORY = 65536\n{gpus(world.folder, 11000, 11000)}"
    site(world, "research-cluster", node, "head", "n1", "n2", "n3", "n4")
    slots = world.slots("Machine", "Cpus", "Memory", "GPUs")
    workers = Counter(row[1:] for row in slots.values() if row[0] != "head")
    assert workers == {(1, 5120, 0): 40, (1, 5120, 1): 8}
    assert world.submit("request_memory = 6G\nqueue") != []
    world.submit("queue 100")
    world.submit('request_GPUs = 1\nrequirements = Machine == "n2"\nqueue', user="cat")
    assert Counter(world.running().values()) == {"n1": 9, "n2": 10, "n3": 9, "n4": 9}
    world.submit("queue 100", user="ben")
    assert by_cluster(world) == {"2": 36, "3": 1, "4": 11}


def test_the_teaching_lab(world):
    midnight = datetime.fromtimestamp(world.now).replace(hour=0, minute=0, second=0)
    tomorrow = midnight + timedelta(days=1)

    def wait_until(hour):
        world.tick((tomorrow + timedelta(hours=hour)).timestamp() - world.now - 2)
        world.settle()
        world.wait(2)

    world.tick(tomorrow.timestamp() - world.now)
    hardware = {"head": "NUM_CPUS = 1\nIS_OWNER = true"} | dict.fromkeys("abc", "NUM_CPUS = 2")
    _, *pcs = site(world, "teaching-lab", hardware)
    world.configure("FULL_HOSTNAME = head\nJOB_DEFAULT_LEASE_DURATION = 100000")
    pcs[0].typing = True
    world.wait(2)
    world.submit('requirements = Machine != "c"\nqueue 3')
    states = Counter(world.slots("State", "Activity").values())
    assert states == {("Owner", "Idle"): 3, ("Claimed", "Busy"): 2, ("Unclaimed", "Idle"): 2}
    world.act("remove", "1")
    pcs[0].typing = False
    world.wait(1000)
    for hour, asleep in ((2.9, 0), (3.3, 3), (5.9, 3), (6.1, 0), (9.2, 3), (12.51, 0)):
        wait_until(hour)
        assert [pc.asleep for pc in pcs].count("hibernate") == asleep, hour
    saved = {row["machine"]: row for row in world.call("energy")["machines"]}["b"]
    assert saved["hours_asleep"] == pytest.approx(2.8 + 3.3, abs=0.1)
    assert saved["co2_kg"] == pytest.approx(saved["hours_asleep"] * 0.069 * 0.537)


def test_the_institute_shares_by_eviction_and_its_owners_come_first(world):
    [pc] = site(world, "institute", "NUM_CPUS = 8", "pc")
    world.submit("queue 8")
    world.wait(HOUR)
    pc.obedient, pc.typing = False, True
    world.submit("queue 2", user="ben")
    world.wait(60)
    stops = [(run.stop.signal, run.stop.grace) for _, run in world.runs() if run.stop]
    assert stops == [("SIGTERM", 120)] * 2
    pc.obedient = True
    world.settle()
    assert by_cluster(world) == {"1": 6, "2": 2}
    world.manage("vacate", "pc")
    assert len(world.running()) == 8
    world.manage("drain", "pc")
    assert (world.running(), world.slots("State")) == ({}, {"slot1@pc": "Drained"})
    world.manage("cancel", "pc")
    pc.load = 5.0
    world.wait(160)
    assert (world.running(), world.slots("State")) == ({}, {"slot1@pc": "Owner"})


def test_the_institute_does_not_evict_for_a_slightly_better_priority(world):
    site(world, "institute", "NUM_CPUS = 2", "pc")
    world.submit("queue 2")
    world.wait(600)
    world.submit("queue", user="ben")
    world.wait(600)
    assert by_cluster(world) == {"1": 2}


def test_the_institutes_large_gpus_prefer_jobs_that_need_them_and_weigh_more(world):
    site(world, "institute", {"big": gpus(world.folder, 40000), "small": gpus(world.folder, 8000)})
    world.submit("request_gpus = 1\ngpus_minimum_memory = 1G\nqueue 2")
    world.submit("request_gpus = 1\ngpus_minimum_memory = 30G\nqueue", user="ben")
    world.wait(60)
    assert sorted(world.running().values()) == ["big", "small"]
    assert world.running()["2.0"] == "big"
    accounts = world.state.matchmaker.accounts.named
    assert sorted(account.in_use for account in accounts.values()) == [1, 9]


def test_the_tier3(world):
    site(world, "physics-tier3", "NUM_CPUS = 16\nMEMORY = 32000", "c1")
    for request in (500, 1500, 4000):
        world.submit(f"request_memory = {request}\nqueue")
    assert [world.get(f"{n}.0", "MemoryProvisioned") for n in (1, 2, 3)] == [1024, 2048, 4096]
    world.submit("queue 20")
    assert len(world.running()) == 12
    world.submit('+MSU_Queue = "short"\nqueue 3')
    assert {world.get(f"5.{n}", "RemoteHost") for n in (0, 1)} == {"slot13@c1", "slot14@c1"}
    assert world.queue()["5.2"] == Status.IDLE


def test_the_tier3_runs_250_jobs_on_one_disk_whoever_they_belong_to(world):
    site(world, "physics-tier3", "NUM_CPUS = 16\nMEMORY = 32000", *(f"c{n}" for n in range(22)))
    for user in ("ana", "ben"):
        world.submit("concurrency_limits = DISK_T3WORK1:40\nqueue 130", user=user)
    world.submit("concurrency_limits = DISK_T3WORK2:40\nqueue 5")
    assert by_cluster(world) == {"1": 130, "2": 120, "3": 5}
    world.finish("1.0")
    assert by_cluster(world)["2"] == 121
