"""A virtual machine's disks, as vm_disk lists them."""

import re
from typing import NamedTuple

from kuntur.errors import KunturError
from kuntur.model.file_names import split_files

SAVED_GUEST = "guest.state"  # The file in a checkpoint that holds its memory.
BUSES = {"vd": "virtio", "xvd": "virtio", "sd": "scsi", "hd": "ide"}
_DISK = rf"(?i)(.+?)\s*:\s*({'|'.join(BUSES)})[a-z]+\d*\s*:\s*(r|w|rw)(?:\s*:\s*([a-z\d]+))?"


class Disk(NamedTuple):
    """One entry of vm_disk."""

    file: str
    bus: str
    is_writable: bool
    format: str


def read_disks(text: str) -> list[Disk]:
    disks = []
    for item in split_files(text.strip('"')):
        if not (found := re.fullmatch(_DISK, item)):
            fix = "write file:device:permission, as in disk.img:vda:w; or sda, hda, and r"
            raise KunturError(f"{item!r} does not describe a disk", fix)
        file, bus, permission, format = found.groups()
        # Never by its contents, which a guest can write.
        format = format or ("qcow2" if file.lower().endswith(".qcow2") else "raw")
        disks.append(Disk(file, BUSES[bus.lower()], permission.lower() != "r", format.lower()))
    return disks
