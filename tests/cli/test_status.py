"""The tables of condor_status, whose columns stand where HTCondor 23.9 puts them."""

import pytest


def slot(name, **attributes):
    ad = {
        "Name": f'"{name}"',
        "Machine": f'"{name.partition("@")[2]}"',
        "OpSys": '"LINUX"',
        "OpSysAndVer": '"Debian13"',
        "Arch": '"X86_64"',
        "State": '"Unclaimed"',
        "Activity": '"Idle"',
        "LoadAvg": 0.25,
        "MyCurrentTime": 1000,
        "EnteredCurrentActivity": 925,
        "TotalCpus": 8.0,
        "TotalMemory": 16384,
        "TotalLoadAvg": 2,
        "Cpus": 1,
        "Memory": 1024,
        **attributes,
    }
    return "".join(f"{key} = {value}\n" for key, value in ad.items()) + "\n"


BUSY = {
    "State": '"Claimed"',
    "Activity": '"Busy"',
    "DynamicSlot": "true",
    "RemoteUser": '"ada@lab"',
    "ClientMachine": '"desk"',
}
SMALL = {"AvailableGPUs": '{[Capability = 6.1; GlobalMemoryMb = 4096; DeviceName = "Small"]}'}
LARGE = {"AvailableGPUs": "{GPUs_b}", "GPUs_b": "[Capability = 8.0; GlobalMemoryMb = 40960]"}
POOL = (
    slot("slot1@south.lab", State='"Owner"')
    + slot("slot1_10@north.lab", **BUSY, GPUs=1, **SMALL)
    + slot("slot1_2@north.lab", **BUSY, Memory=512)
    + slot(
        "slot1@north.lab",
        PartitionableSlot="true",
        Cpus=6,
        Memory=14848,
        GPUs=1,
        TotalGPUs=2,
        RecentJobStarts=3,
        **LARGE,
    )
)
SUMMARY = """
               Total Owner Claimed Unclaimed Matched Preempting  Drain Backfill BkIdle

  X86_64/LINUX     4     1       2         1       0          0      0        0      0

         Total     4     1       2         1       0          0      0        0      0
"""


def test_slots_come_in_natural_order_above_a_summary(status):
    listing = """\
Name               OpSys      Arch   State     Activity LoadAv Mem    ActvtyTime

slot1@north.lab    LINUX      X86_64 Unclaimed Idle      0.250 14848  0+00:01:15
slot1_2@north.lab  LINUX      X86_64 Claimed   Busy      0.250   512  0+00:01:15
slot1_10@north.lab LINUX      X86_64 Claimed   Busy      0.250  1024  0+00:01:15
slot1@south.lab    LINUX      X86_64 Owner     Idle      0.250  1024  0+00:01:15
"""
    assert status(POOL) == listing + SUMMARY
    assert status(POOL, "-total") == SUMMARY


def test_compact_adds_up_each_machine(status):
    assert status(POOL, "-compact").splitlines()[:4] == [
        "Machine      Platform     Slots Cpus Gpus  TotalGb FreCpu  FreeGb  CpuLoad ST Jobs/Min"
        " MaxSlotGb",
        "",
        "north.lab    x64/Debian13    2     8    2    16.00      6    14.50    0.25 **     0.15"
        "      1.00",
        "south.lab    x64/Debian13    1     8         16.00      0     0.00    0.25 Oi        _"
        "         *",
    ]


def test_claimed_names_the_users(status):
    assert status(POOL, "-claimed").splitlines()[:3] == [
        "Name               OpSys       Arch   LoadAv RemoteUser           ClientMachine   ",
        "",
        "slot1_2@north.lab  LINUX       X86_64  0.250 ada@lab              desk            ",
    ]


def test_gpus_by_slot_and_by_machine(status):
    assert status(POOL, "-gpus").splitlines()[:5] == [
        "Name               ST User    GPUs GPU-Memory GPU-Name",
        "",
        "slot1@north.lab    Ui _          1 40.0 GB    *       ",
        "slot1_10@north.lab Cb ada@lab    1 4.0 GB     Small   ",
        "",
    ]
    row = status(POOL, "-gpus", "-compact").splitlines()[2]
    assert row == "north.lab x64/Debian13    2       1    2    6.1 to 8.0 4.0 to 40.0 GB Small"


@pytest.mark.parametrize(
    ("options", "names"),
    [
        (["-avail"], "slot1@north.lab"),
        (["-compact"], "slot1@north.lab slot1@south.lab"),
        (["slot1_7@north.lab"], ""),
        (["SOUTH"], "slot1@south.lab"),
        (["slot1_2@north", "south.lab"], "slot1_2@north.lab slot1@south.lab"),
        (["-const", "Cpus == 1", "-const", "memory < 1000"], "slot1_2@north.lab"),
        (["-sort", "Memory", "-limit", "2"], "slot1_2@north.lab slot1_10@north.lab"),
    ],
)
def test_choosing_slots(status, options, names):
    assert status(POOL, *options, "-af", "Name").split() == names.split()


def test_a_mistyped_machine_gets_a_suggestion(status):
    assert "did you mean north.lab?" in status(POOL, "nort.lab", fails=True)


def test_a_file_saved_on_windows_reads_the_same(status):
    assert status("\ufeff" + POOL.replace("\n", "\r\n")) == status(POOL)


def test_a_faulty_file_is_refused_with_its_line(status):
    assert "slots.ads:2" in status("A = 1\nB = (\n", fails=True)


@pytest.mark.parametrize("view", [[], ["-compact"], ["-gpus", "-compact"], ["-claimed"], ["-gpus"]])
def test_odd_ads_stay_on_one_row(status, view):
    odd = r"""[Name = "a\nb\033[2J"; Machine = Name; State = "Claimed"; Activity = {}; GPUs = 1;
        Memory = "much"; LoadAvg = real("INF"); EnteredCurrentActivity = error; Arch = "\t"]"""
    printed = status(odd, *view)
    assert printed.splitlines()[2].startswith("a b?[2J ")
    assert printed.replace("\n", "").isprintable()


def test_wide_with_a_number_cuts_rows(status):
    assert max(map(len, status(POOL, "-wide:40").splitlines())) == 40
