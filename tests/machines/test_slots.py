"""Static and partitionable slots, from the configuration to the match."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulator.desktops import Desktop, load

from kuntur.config import Config, layout, validation
from kuntur.errors import KunturError

TWO_TYPES = """
    SLOT_TYPE_1 = cpus=1, memory=1G
    NUM_SLOTS_TYPE_1 = 2
    SLOT_TYPE_2 = cpus=2, memory=4096
    NUM_SLOTS_TYPE_2 = 1
"""


@pytest.mark.parametrize(
    ("text", "slots"),
    [
        ("", [(4, 8192, False)]),
        ("NUM_SLOTS = 2", [(2, 4096, True)] * 2),
        ("use FEATURE : StaticSlots", [(1, 2048, True)] * 4),
        ("use FEATURE : StaticSlots(1, 2, cpus=1, ram=10%)", [(1, 819, True)] * 2),
        ("use FEATURE : PartitionableSlot(1, 50%)", [(2, 4096, False)]),
        ("SLOT_TYPE_1 = 100%", [(4, 8192, False)]),
        ("SLOT_TYPE_1 = 1/4, Mem = 1.5 GB, swap=1/2\nNUM_SLOTS_TYPE_1=2", [(1, 1536, True)] * 2),
        ("SLOT_TYPE_1 = c=1 m=$(MEMORY) / 8\nNUM_SLOTS_TYPE_1 = 2", [(1, 1024, True)] * 2),
        (
            "SLOT_TYPE_10 = auto\nSLOT_TYPE_10_PARTITIONABLE = yes\nSLOT_TYPE_2 = cpus=1,m=192",
            [(1, 192, True), (3, 8000, False)],
        ),
    ],
)
def test_the_machine_is_divided_as_written(tmp_path, text, slots):
    config = load(tmp_path, text)
    plans = layout.divide(config, {"Cpus": 4, "Memory": 8192, "Disk": 1000})
    assert [(p.amounts["Cpus"], p.amounts["Memory"], p.static) for p in plans] == slots
    assert validation.warnings(config) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SLOT_TYPE_1 = memory=5G\nNUM_SLOTS_TYPE_1 = 2", "need 10240 MiB of Memory.* has 8192"),
        ("SLOT_TYPE_1 = memroy=1", "did you mean Memory"),
        ("SLOT_TYPE_1 = cpus=two", "not an amount of Cpus"),
        ("NUM_SLOTS = 5", "no Cpus"),
        ("NUM_SLOTS = 1000000000", "may have 4096"),
        ("SLOT1_START = KeyboardIdle >", "SLOT1_START"),
        ("SUSPEND = (KeyboardIdle < 60", "SUSPEND"),
        ("STARTD_CRON_JOBLIST = health", "STARTD_CRON_health_EXECUTABLE"),
        ('HIBERNATE = "RAM"', "HIBERNATE_COMMAND"),
        ("WAKE_SCHEDULE = 6:30", "MINUTE HOUR"),
    ],
)
def test_a_fault_is_refused_with_its_line(tmp_path, text, message):
    with pytest.raises(KunturError, match=f"(?s)node.conf:6: .*{message}"):
        validation.check(load(tmp_path, text))


def test_a_setting_that_slots_cannot_have_draws_a_warning(tmp_path):
    [warning] = validation.warnings(load(tmp_path, "SLOT1_START = true\nSLOT1_EXECUTE = /x"))
    assert "SLOT1_EXECUTE has no effect" in warning


SHARES = st.sampled_from(["auto", "1", "3", "1/3", "12.5%", "60%"])


@given(st.lists(st.tuples(SHARES, SHARES, st.integers(0, 4)), min_size=1, max_size=3))
def test_slots_never_have_more_than_the_machine(types):
    config, amounts = Config(), {"Cpus": 16, "Memory": 1000}
    for n, (cpus, memory, count) in enumerate(types, 1):
        config.table.define(f"SLOT_TYPE_{n}", f"cpus={cpus}, memory={memory}", "here:1")
        config.table.define(f"NUM_SLOTS_TYPE_{n}", str(count), "here:2")
    try:
        plans = layout.divide(config, amounts)
    except KunturError as error:
        assert error.where == "here:1"
    else:
        for resource, total in amounts.items():
            assert len(plans) <= sum(plan.amounts[resource] for plan in plans) <= total


def test_a_job_takes_the_whole_of_a_static_slot_that_it_fits(world):
    Desktop(world, TWO_TYPES)
    world.submit("request_memory = 2000\nqueue 2")
    world.submit("queue 3")
    world.restart_manager()
    assert world.slots("JobId", "Memory", "SlotType") == {
        "slot1@node": ("2.0", 1024, "Static"),
        "slot2@node": ("2.1", 1024, "Static"),
        "slot3@node": ("1.0", 4096, "Static"),
    }
    [warning] = world.submit("request_memory = 5000\nqueue")
    assert "no machine can run it" in warning


def test_slots_have_their_own_start_attributes_and_devices(world):
    own = """
    MACHINE_RESOURCE_GPUs = g0, g1
    SLOT_TYPE_1 = cpus=1, memory=1G, gpus=1
    SLOT_TYPE_1_START = TARGET.Queue =?= Lane
    STARTD_ATTRS = Lane
    Lane = "slow"
    SLOT2_Lane = "fast"
    """
    Desktop(world, TWO_TYPES + own)
    world.submit('+Queue = "fast"\nrequest_gpus = 1\nqueue 2')
    assert world.running() == {"1.0": "node"}
    assert world.slots("JobId", "AssignedGPUs")["slot2@node"] == ("1.0", "g1")


def test_each_user_has_a_cap_on_each_machine(world):
    Desktop(world, "MAX_MEMORY_PER_USER = 2048")
    world.submit("request_memory = 1024\nqueue 3")
    world.submit("request_memory = 1024\nqueue", user="ben")
    assert set(world.running()) == {"1.0", "1.1", "2.0"}
    world.finish("1.0")
    assert "1.2" in world.running()
    assert "MAX_MEMORY_PER_USER" in world.submit("request_memory = 3000\nqueue")[0]


def test_new_slots_wait_for_the_jobs_of_the_old_ones(world):
    node = Desktop(world, "")
    world.submit("request_cpus = 4\nqueue\nrequest_cpus = 1\nqueue 4")
    node.configure("NUM_SLOTS = 4")
    world.settle()
    assert world.running() == {"1.0": "node"}
    world.finish("1.0")
    assert len(world.running()) == 4


def test_an_agent_cannot_pass_for_another_machine(world):
    world.add_machine("rogue", Machine='"trusted"', NAME='"slot1@trusted"')
    assert world.slots("Machine") == {"slot1@rogue": "rogue"}
