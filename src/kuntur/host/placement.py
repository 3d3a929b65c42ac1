"""Where a user's pool is kept when KUNTUR_HOME does not say.

It is STATE/HOSTNAME, with two exceptions. Each is remembered by a link in STATE/.links.

- On a local disk, STATE belongs to one machine, which keeps its pool when its name changes.
- On a network file system, STATE may serve many machines, and SQLite is not safe. Each machine's
  new pool then goes to its own disk. A pool that is there already stays.
"""

import contextlib
import os
import stat
import sys

from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.host.home import named_root, user_state

LOCAL_DIRECTORY = "/var/tmp"  # All may write there, and a reboot keeps it.
MACHINE_IDS = ("/etc/machine-id", "/var/lib/dbus/machine-id")
# As /proc/self/mountinfo names them, without "fuse.".
NETWORK_FILE_SYSTEMS = (
    *("nfs", "nfs4", "lustre", "gpfs", "beegfs", "panfs", "wekafs", "ceph", "ceph-fuse", "afs"),
    *("cifs", "smb3", "glusterfs", "sshfs", "dvs", "daos", "pvfs2", "quobyte", "gfs2", "ocfs2"),
    *("mfs", "juicefs", "s3fs", "gcsfuse", "rclone", "9p", "virtiofs"),
)
LASTING_FILE_SYSTEMS = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs")


def default_root(named: str) -> str:
    """The pool's directory for a host that has none under its own name, at `named`."""
    if sys.platform != "linux":
        return named
    if os.path.islink(link := _link(system.node_name())):
        return _still_there(link)
    if file_system(named) in NETWORK_FILE_SYSTEMS:
        return _local_root() or named
    if os.path.isdir(link := _link(_machine_id())):
        return os.path.join(os.path.dirname(named), os.path.basename(os.readlink(link)))
    return named


def is_on_local_disk(root: str) -> bool:
    """Whether this is the default for a user whose home directory is on the network."""
    return sys.platform == "linux" and root.startswith(LOCAL_DIRECTORY) and root == _local_path()


def remember(root: str) -> None:
    """Have later commands find `root`, which has just been made or opened, if it is the default."""
    if sys.platform != "linux":
        return
    if root == named_root() and file_system(root) not in NETWORK_FILE_SYSTEMS:
        with contextlib.suppress(OSError):
            _make_link(_link(_machine_id()), f"../{system.node_name()}")
    elif is_on_local_disk(root):
        _require_own(root)
        _make_link(_link(system.node_name()), root)


def forget(root: str) -> None:
    """Undo `remember`, for a pool that is being deleted."""
    for link in map(_link, (_machine_id(), system.node_name())):
        if os.path.islink(link) and os.path.realpath(link) == os.path.realpath(root):
            os.unlink(link)


def warnings(root: str) -> list[str]:
    """What a user should know about this place, when the pool in it starts."""
    if sys.platform != "linux":
        return []
    if (kind := file_system(root)) in NETWORK_FILE_SYSTEMS:
        return [
            f"the pool in {root} is on a network file system ({kind}), where a fault of the "
            "network or a second host can damage its queue. When it has no jobs, run `kuntur "
            "down`, and set KUNTUR_HOME to a directory on a local disk"
        ]
    if os.path.exists(root):
        return []
    if is_on_local_disk(root):
        return [
            f"your home directory is on a network file system, so the pool is kept in {root}. "
            "Some sites delete old files there: set KUNTUR_HOME to choose another local directory"
        ]
    if root != named_root():
        return []
    import glob

    stores = glob.glob(os.path.join(glob.escape(user_state()), "*", "queue.sqlite"))
    return [
        f"this is a new pool. If {os.path.dirname(store)} is this machine's pool under an "
        "earlier host name, set KUNTUR_HOME to it"
        for store in sorted(stores)
    ]


def file_system(path: str) -> str:
    """The type of the file system that has `path`, or would have it. Empty if it is unknown."""
    found, longest, path = "", -1, os.path.realpath(path) + "/"
    with contextlib.suppress(OSError), open("/proc/self/mountinfo", "rb") as mounts:
        for line in mounts:
            mount, _, rest = line.partition(b" - ")
            point = os.fsdecode(mount.split()[4]).replace("\\040", " ").rstrip("/") + "/"
            if path.startswith(point) and len(point) >= longest:  # A later mount hides an earlier.
                found, longest = os.fsdecode(rest.split()[0]).removeprefix("fuse."), len(point)
    return found


def _link(name: str) -> str:
    return os.path.join(user_state(), ".links", name)


def _make_link(link: str, target: str) -> None:
    if not os.path.isdir(link):
        os.makedirs(os.path.dirname(link), mode=0o700, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(link)
        with contextlib.suppress(FileExistsError):  # Another command was quicker.
            os.symlink(target, link)


def _machine_id() -> str:
    """A name for this machine that outlasts its host name. Containers have no machine id, and
    several may share a volume, so each goes by its name."""
    for path in MACHINE_IDS:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            if (found := file.read(64).strip()).isalnum():
                return f"machine={found.decode()}"
    return f"name={system.node_name()}"


def _local_path() -> str:
    import zlib

    return f"{LOCAL_DIRECTORY}/kuntur-{system.uid()}-{zlib.crc32(os.fsencode(named_root())):08x}"


def _local_root() -> str:
    """The pool's directory on a local disk. Empty if none lasts, as in a container or
    allocation."""
    is_lasting = file_system(LOCAL_DIRECTORY) in LASTING_FILE_SYSTEMS
    if not is_lasting or "SLURM_JOB_ID" in os.environ or not os.access(LOCAL_DIRECTORY, os.W_OK):
        return ""
    if os.path.lexists(root := _local_path()):
        _require_own(root)
    return root


def _require_own(root: str) -> None:
    status = os.lstat(root)
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != system.uid():
        cause = f"cannot keep the pool in {root}: it is not a directory of yours"
        raise KunturError(cause, "set KUNTUR_HOME to a directory of your own on a local disk")


def _still_there(link: str) -> str:
    """The pool on the local disk that `link` names. Raises if a cleaner has deleted it."""
    root = os.readlink(link)
    if not os.path.exists(os.path.join(root, system.HOST_NAME_FILE)):
        cause = f"your pool in {root} is gone, or out of this process's sight"
        fix = (
            "old files there may have been deleted. Restore it from a backup, or start an "
            f"empty pool with `rm -r {link} {root}`; KUNTUR_HOME chooses a safer place"
        )
        raise KunturError(cause, fix)
    _require_own(root)
    _protect_from_cleaners(root)
    return root


def _protect_from_cleaners(root: str) -> None:
    """Keep the pool's files from cleaners of temporary files.

    systemd-tmpfiles keeps a file that has the sticky bit. Other cleaners go by its times, so they
    take the file with the host's name no later than the store.
    """
    for entry in os.scandir(root):
        with contextlib.suppress(OSError):
            if entry.is_file(follow_symlinks=False):
                os.chmod(entry.path, stat.S_IMODE(entry.stat().st_mode) | stat.S_ISVTX)
                os.utime(entry.path)
