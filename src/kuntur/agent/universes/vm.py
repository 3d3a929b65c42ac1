"""The vm universe: QEMU boots the job's disks, and the job ends when the guest powers off."""

import os
import re
import signal
import sys

from kuntur.agent.universes.engine import Engine
from kuntur.errors import KunturError
from kuntur.host.spawn import Launch
from kuntur.model.disks import SAVED_GUEST, Disk, read_disks
from kuntur.model.runs import Exit

KILLED = re.compile(r"terminating on signal [^|]*$")
KVM = "/dev/kvm"
EMULATION = "tcg,tb-size=64"  # Its cache of translated code would otherwise grow to 1 GiB.


class Qemu(Engine):
    """Builds QEMU's command line from the job's vm_* commands."""

    overhead_mib = 256

    def command(self, plain: Launch, memory_mib: int) -> list[str]:
        """Return QEMU's command line. A job with checkpoints runs it under `saver`."""
        if not self.runtimes.qemu:
            raise self.failure("This machine has no QEMU", "Set QEMU in its configuration")
        job, saves = self.job, self.job.boolean("JobVMCheckpoint")
        has_kvm = self.runtimes.uses_kvm and os.access(KVM, os.R_OK | os.W_OK)
        argv = [
            *self.runtimes.qemu,
            *("-nodefaults", "-no-user-config", "-display", "none"),
            *(("-accel", "kvm") if has_kvm else ()),
            *("-accel", EMULATION),
            *(() if saves else ("-cpu", "max")),  # A saved guest must suit other processors.
            *("-m", str(job.integer("JobVMMemory")), "-smp", str(job.integer("JobVM_VCPUS", 1))),
            *("-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console"),
            *self._disks(),
        ]
        if job.boolean("JobVMNetworking"):
            address = job.string("JobVM_MACADDR")
            card = "virtio-net-pci,netdev=net,romfile=" + (address and f",mac={_plain(address)}")
            argv += ["-netdev", "user,id=net", "-device", card]
        if job.boolean("JobVMVNCConsole"):
            argv += ["-vga", "std", "-vnc", "unix:vnc"]
        saver = [sys.executable, "-P", "-m", "kuntur.agent.universes.saver", SAVED_GUEST]
        return [*saver, *argv] if saves else argv

    def _disks(self) -> list[str]:
        """Return QEMU's options for the disks of vm_disk."""
        try:
            disks = read_disks(self.job.string("VMPARAM_vm_Disk"))
        except KunturError as error:
            raise self.failure(f"In vm_disk, {error.cause}", error.fix) from None
        if not disks:
            raise self.failure("The guest has no disk", "Add vm_disk")
        has_scsi = any(disk.bus == "scsi" for disk in disks)
        words = ["-device", "virtio-scsi-pci"] if has_scsi else []
        for number, disk in enumerate(disks):
            path = disk.file if os.path.isabs(disk.file) else self.sandbox.place_of(disk.file)
            device, access = _device(disk)
            drive = f"if=none,id=d{number},format={disk.format},file.filename={_plain(path)}"
            words += ["-drive", drive + access]
            words += ["-device", f"{device},drive=d{number},bootindex={number}"]
        return words

    def interpret(self, exit: Exit) -> Exit:
        if exit.number and not exit.by_signal:
            raise self.failure("QEMU could not run the guest")
        if not exit.number and KILLED.search(self.sandbox.last_errors()):
            return Exit(int(signal.SIGTERM), by_signal=True)  # QEMU exits with 0 for that too.
        return exit


def _device(disk: Disk) -> tuple[str, str]:
    """QEMU's device for a disk, and the options that make its drive read-only."""
    access = "" if disk.is_writable else ",readonly=on"
    if disk.bus == "virtio":
        return "virtio-blk-pci", access
    if access and disk.file.lower().endswith(".iso"):
        return f"{disk.bus}-cd", access
    # An IDE disk cannot be read-only, so its changes are thrown away.
    return f"{disk.bus}-hd", ",snapshot=on" if access and disk.bus == "ide" else access


def _plain(text: str) -> str:
    """Escape a value for one of QEMU's options."""
    return text.replace(",", ",,")
