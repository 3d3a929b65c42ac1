"""The rules for a vm universe job: its resource requests, and which disks are transferred."""

import os
import re

from kuntur.errors import KunturError
from kuntur.model.disks import SAVED_GUEST, Disk, read_disks
from kuntur.submit.job import Job
from kuntur.submit.kinds import files_in
from kuntur.submit.subjects import checks

NETWORKS = ("", "nat", "user")


def describe(job: Job) -> None:
    """Check a vm universe job, and set its requests and its file transfer."""
    if job.string("JobVMType") == "xen":
        job.refuse("vm_type", "vm_type = xen", "use vm_type = kvm, with a disk that boots")
    _check_network(job)
    job.default("JobVM_VCPUS", "1")
    job.default("RequestMemory", "MY.JobVMMemory")
    if job.has("JobVM_VCPUS"):
        job.default("RequestCpus", job.attribute("JobVM_VCPUS") or "1")
    for name in ("JobVMCheckpoint", "JobVMNetworking", "JobVMVNCConsole"):
        job.default(name, "false")
    saved = job.value("JobVMCheckpoint")
    job.set_string("ShouldTransferFiles", "YES")
    job.set_string("WhenToTransferOutput", "ON_EXIT_OR_EVICT" if saved else "ON_EXIT")
    disks = _disks(job)
    _add_disks_to_inputs(job, [disk.file for disk in disks if not os.path.isabs(disk.file)])
    if job.value("VMPARAM_No_Output_VM"):
        job.set_string("TransferOutput", "")
    if saved:
        _set_checkpoint_files(job, [disk.file for disk in disks if disk.is_writable])


def _check_network(job: Job) -> None:
    if (kind := job.string("JobVMNetworkingType").lower()) not in NETWORKS:
        job.refuse("vm_networking_type", f"vm_networking_type = {kind}", "use nat")
    address = job.text("vm_macaddr")
    if address and not re.fullmatch(r"(?i)[\da-f]{2}(:[\da-f]{2}){5}", address):
        fix = "write six pairs of hexadecimal digits, as in 52:54:00:12:34:56"
        raise job.error("vm_macaddr", f"{address} is not a hardware address", fix)


def _disks(job: Job) -> list[Disk]:
    try:
        return read_disks(job.string("VMPARAM_vm_Disk"))
    except KunturError as error:
        raise job.error("vm_disk", error.cause, error.fix) from None


def _add_disks_to_inputs(job: Job, disks: list[str]) -> None:
    """Add the disks to the input files, unless they are listed there.

    HTCondor needs each disk among the inputs too, so it may be listed under a longer path.
    """
    inputs = files_in(job.string("TransferInput"))
    arrivals = {*inputs, *map(os.path.basename, inputs)}
    if more := [disk for disk in disks if disk not in arrivals]:
        checks.readable(job, "vm_disk", more)
        job.set_string("TransferInput", ",".join([*inputs, *more]))


def _set_checkpoint_files(job: Job, disks: list[str]) -> None:
    """Make the writable disks and the saved state the job's checkpoint files."""
    if outside := next(filter(os.path.isabs, disks), None):
        cause = f"vm_checkpoint cannot save {outside}, a writable disk that is not transferred"
        raise job.error(
            "vm_disk", cause, "list it in transfer_input_files, and write only its file name here"
        )
    names = disks if job.value("PreserveRelativePaths") else map(os.path.basename, disks)
    job.default("EraseOutputAndErrorOnRestart", "false")
    job.set_string("TransferCheckpoint", ",".join([*names, SAVED_GUEST]))
