"""Boots a real kernel with cgroup version 2 under QEMU."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from pools import need, need_program

KERNEL = Path("/opt/kuntur-tests/kernel")
# The guest borrows this machine's files, read-only, and has no network.
INIT = """#!/busybox sh
/busybox --install -s /bin
for module in $(cat load-order); do insmod $module; done
mount -t 9p -o ro,msize=512000,cache=loose host /host
mount -t 9p -o ro,msize=512000,cache=loose data /host/mnt
mount -t proc none /host/proc; mount -t sysfs none /host/sys; mount -t devtmpfs none /host/dev
mkdir /host/dev/shm; mount -t cgroup2 none /host/sys/fs/cgroup
chroot /host {}
poweroff -f
"""


def boot(guest, folder):
    """Run the program `guest`, and return what its lines `saw {JSON}` say."""
    for name in ("qemu-system-x86_64", "busybox", "cpio"):
        need_program(name)
    need(KERNEL.exists() and os.uname().machine == "x86_64", ".ci/components unpacks the kernel")
    root, data = folder / "root", folder / "data"
    shutil.copytree(KERNEL, root, ignore=shutil.ignore_patterns("vmlinuz"))
    shutil.copy(shutil.which("busybox"), root)
    for path in (root / "bin", root / "host", data):
        path.mkdir()
    (root / "init").write_text(INIT.format(shlex.join([sys.executable, "-B", str(guest)])))
    (root / "init").chmod(0o755)
    (data / "big").write_bytes(bytes(40 << 20))
    subprocess.run("find . | cpio -o -H newc --quiet > ../initrd", shell=True, cwd=root, check=True)
    subprocess.run([sys.executable, "-c", f"import {guest.stem}"], cwd=guest.parent, check=True)
    shared = "security_model=none,readonly=on,multidevs=remap"
    command = f"""timeout 360 qemu-system-x86_64 -accel tcg -m 384 -nodefaults -display none
        -serial stdio -no-reboot -kernel {KERNEL}/vmlinuz -initrd initrd
        -append 'console=ttyS0 loglevel=1 panic=-1 mitigations=off cryptomgr.notests'
        -virtfs local,path=/,mount_tag=host,{shared}
        -virtfs local,path=data,mount_tag=data,{shared}"""
    done = subprocess.run(
        shlex.split(command), cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    said = done.stdout + done.stderr
    assert done.returncode == 0 and "Traceback" not in said and "saw " in said, said
    lines = (line[4:] for line in said.splitlines() if line.startswith("saw "))
    return {what: seen for line in lines for what, seen in json.loads(line).items()}
