"""condor_submit -spool and condor_transfer_data, from a host that is not the jobs' submit host."""

import errno
import os
import tempfile
from collections.abc import Collection, Iterable
from itertools import chain

from kuntur.host import daemons, system
from kuntur.model.api import Block
from kuntur.model.codes import Hold
from kuntur.transfer.client.courier_client import Client, total_size
from kuntur.transfer.files.walk import walk
from kuntur.transfer.protocol.messages import DIRECTORY, Input, Output, Parcel, TransferError
from kuntur.transfer.sandbox.outputs import outgoing
from kuntur.transfer.server import delivery
from kuntur.transfer.server.owners import Owners
from kuntur.transfer.server.spool import INDEX, INPUTS, digest, write_index

LOGS = "logs"  # In the cluster's spool directory. Below it, each log has its whole path.
END_OF_EVENT = b"...\n"


def upload(client: Client, cluster: int, paths: Collection[str], logs: Iterable[str]) -> None:
    """Copy a cluster's inputs to the spool, and create the directories for its logs there."""
    try:
        with tempfile.TemporaryDirectory() as directory:
            walks = [walk(system.native(top), digest(top)) for top in paths]
            walks.append(walk(write_index(paths, directory), INDEX))
            files = [outgoing(found, "", found[1]) for found in chain.from_iterable(walks)]
            files += [
                ("", Output("", LOGS + os.path.dirname(log), DIRECTORY, 0o700)) for log in logs
            ]
            client.announce_inputs(cluster, total_size(files))
            client.store(Parcel(f"{cluster}.-1", 0, INPUTS, []), files)
    except OSError as error:
        what = f"cannot spool {error.filename or 'the inputs'}"
        raise TransferError.of(Hold.SPOOLING_INPUT, what, error) from None


def move_logs(spool: str, blocks: list[Block]) -> None:
    """Change the jobs' UserLog to a path in the spool. The submit host cannot reach their own."""
    directory = f"{spool}/{LOGS}".replace("\\", "\\\\")

    def moved(text: str) -> str:
        return '"' + directory.replace('"', '\\"') + text[1:] if text.startswith('"/') else text

    for block in blocks:
        if text := block["shared"].get("UserLog"):
            block["shared"]["UserLog"] = moved(text)
        if pieces := block["numbered"].get("UserLog"):
            pieces[0] = moved(pieces[0])
        if cells := block["columns"].get("UserLog"):
            cells[:] = [cell and moved(cell) for cell in cells]


def fetch_results(client: Client, job: str, directory: str, owners: Owners) -> list[str]:
    """Deliver a job's results on this host, and return the notes on their delivery. They are staged
    in `directory`, the job's own, which is more likely to have free space than /tmp."""
    directory, notes = system.native(directory), []
    for path, parcel in client.spooled(job).parcels:
        if why := system.invalid_name([output.name for output in parcel.outputs]):
            raise TransferError(Hold.TRANSFER_OUTPUT_ERROR, errno.EINVAL, why)
        os.makedirs(directory, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".kuntur", dir=directory) as staged:
            for index, output in enumerate(parcel.outputs):
                output.base = system.native(output.base)
                if output.size != DIRECTORY:
                    _download(client, f"{path}/{index}", f"{staged}/{index}")
                    os.chmod(f"{staged}/{index}", output.mode & 0o777 | system.OWN_BITS)
            if fault := delivery.deliver(parcel, staged, owners):
                raise TransferError(Hold(fault.code), fault.subcode, fault.reason)
        notes += owners.notes(parcel.run)
    return notes


def own_path(cluster: int, spooled: str) -> str:
    """The path that the user gave for a log that `move_logs` moved. Empty for any other."""
    _, moved, own = spooled.partition(f"/{cluster}.-1/{LOGS}/")
    return system.native(f"/{own}") if moved else ""


def fetch_log(client: Client, cluster: int, spooled: str) -> None:
    """Add the events that the user's own log lacks. Other clusters may share it."""
    if not (own := own_path(cluster, spooled)):
        return
    with tempfile.TemporaryDirectory() as directory:
        _download(client, spooled, f"{directory}/log")
        with open(f"{directory}/log", "rb") as copy:
            events = copy.read().split(END_OF_EVENT)[:-1]
    with open(own, "a+b") as log:
        daemons.wait_for_turn(log.fileno())  # Several commands may be waiting for its jobs.
        log.seek(0)
        known = set(log.read().split(END_OF_EVENT))
        log.writelines(event + END_OF_EVENT for event in events if event not in known)


def _download(client: Client, source: str, target: str) -> None:
    client.read(Input(source, "", 0, 0, 0, ""), target)
