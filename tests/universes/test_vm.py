"""The vm universe, with a guest of one sector under the real QEMU."""

from pathlib import Path

import pytest
from pools import Pool, need_program, until

JOB = """
universe = vm
executable = guest
vm_type = kvm
vm_memory = 32
output = $(Cluster).out
error = $(Cluster).err
log = $(Cluster).log
"""


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    need_program("qemu-system-x86_64")
    need_program("as")
    pool = Pool(tmp_path_factory.mktemp("vm"))
    pool.configure("VM_USE_KVM = false")  # Nested, it takes longer over a BIOS than emulation.
    pool.run("as", "--32", "-o", "guest.o", Path(__file__).with_name("guest.s"))
    pool.run("ld", "-m", "elf_i386", "-Ttext=0", "--oformat=binary", "-o", "sector", "guest.o")
    yield pool
    pool.close()


def make_disk(pool, name, order=b""):
    return pool.write(name, ((pool.work / "sector").read_bytes() + order).ljust(1 << 20, b"\0"))


def was_written(disk):
    sectors = disk.read_bytes()
    return sectors[:512] == sectors[512:1024]


@pytest.mark.parametrize(
    ("lines", "written"),
    [
        ("vm_disk = a disk.img:vda:w\nvm_vcpus = 2", True),
        ("vm_disk = a disk.img:HDA:W\ntransfer_input_files = a disk.img\nvm_vnc = true", True),
        ("vm_disk = $ENV(PWD)/a disk.img:sda:w:raw", True),
        ("vm_disk = $ENV(PWD)/a disk.img:hda:r", False),
        ("vm_disk = a disk.img:vda:w\nvm_no_output_vm = true", False),
        ("vm_disk = a disk.img:vda:r\nvm_networking = true\nvm_macaddr = 52:54:00:00:00:01", False),
    ],
)
def test_a_guest_boots_and_its_disk_comes_back(pool, lines, written):
    disk = make_disk(pool, "a disk.img")
    job = pool.submit(f"{JOB}{lines}\nqueue")
    ad = pool.wait_gone(job)[0]
    assert (ad["ExitCode"], pool.read(f"{job}.out")) == (0, "boot\ndone\n")
    assert ad["CpusProvisioned"] == ad["JobVM_VCPUS"]
    assert was_written(disk) == written


def test_an_evicted_guest_goes_on_where_it_was(pool):
    disk, gate = make_disk(pool, "kept.img"), make_disk(pool, "gate.img", b"w")
    job = pool.submit(f"{JOB}vm_disk = kept.img:vda:w, {gate}:vdb:r\nvm_checkpoint = true\nqueue")
    until(lambda: "boot" in pool.attempt("condor_tail", f"{job}.0").stdout)
    pool.run("condor_hold", job)
    until(lambda: (12, job, 0) in pool.events(f"{job}.log"))
    make_disk(pool, "gate.img")
    pool.run("condor_release", job)
    ad = pool.wait_gone(job)[0]
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 2)
    assert pool.read(f"{job}.out") == "boot\ndone\n"
    assert was_written(disk)
    assert not list(pool.work.glob("*.state"))


@pytest.mark.parametrize("saves", ["true", "false"])
def test_a_disk_that_qemu_refuses_holds_the_job(pool, saves):
    make_disk(pool, "bad.qcow2")
    job = pool.submit(f"{JOB}vm_disk = bad.qcow2:vda:w\nvm_checkpoint = {saves}\nqueue")
    assert "not in qcow2 format" in pool.wait_status(job, 5)["HoldReason"]


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("vm_disk = none.img:vda:w", "none.img does not exist"),
        ("vm_disk = sector:floppy:w", "does not describe a disk"),
        ("vm_macaddr = 52-54", "not a hardware address"),
        ("vm_networking_type = bridge", "bridge is not implemented"),
        ("xen_kernel = included", "xen_kernel is not implemented"),
        ("vm_type = xen", "vm_type = xen is not implemented"),
        ("container_image = docker://x", "cannot go with"),
    ],
)
def test_what_cannot_run_is_refused(pool, lines, said):
    pool.write("job.sub", f"{JOB}vm_disk = sector:vda:w\n{lines}\nqueue")
    assert said in pool.attempt("condor_submit", "job.sub").stderr


def test_guests_run_on_kvm_or_else_without(pool):
    pool.configure("VM_USE_KVM = true")
    pool.run("condor_reconfig")
    disk = make_disk(pool, "last.img")
    pool.wait_gone(pool.submit(f"{JOB}vm_disk = last.img:vda:w\nqueue"))
    assert was_written(disk)
