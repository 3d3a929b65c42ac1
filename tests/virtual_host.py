"""A host of `nspawn`, booted under QEMU instead, so that its systemd has cgroup v2's controllers.

It has a disk of its own and no network. The homes are a shared directory, and commands travel over
a serial port.
"""

import json
import os
import shlex
import shutil
import socket
import subprocess

from campus import UIDS
from nspawn import CHECKOUT, Host, Login
from pools import PATIENCE, need, need_program, until
from qemu import KERNEL

INIT = """#!/busybox sh
/busybox --install -s /bin
for module in $(cat load-order disk-load-order); do insmod $module; done
mount -t devtmpfs none /dev; mount -t ext4 /dev/vda /disk
exec switch_root /disk /sbin/init
"""
SERVER = """
import json, subprocess, sys, tty
tty.setraw(0)
print(json.dumps("booted"), flush=True)
for line in sys.stdin:
    done = subprocess.run(**json.loads(line), capture_output=True, text=True)
    print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""
SERVER_UNIT = """
[Unit]
After=multi-user.target
[Service]
ExecStart=sh -c 'exec python3 /opt/serial.py <> /dev/ttyS1 >&0'
[Install]
WantedBy=graphical.target
"""
COMMAND_SECONDS = 8 * PATIENCE  # Every instruction is emulated.


class SerialLogin(Login):
    def attempt(self, *command, stdin=""):
        ids = [f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        words = ["setpriv", *ids, *map(str, command)]
        self.host.send(args=words, cwd=self.env["HOME"], env=self.env, input=stdin)
        return subprocess.CompletedProcess(command, *self.host.receive())


class VirtualHost(Host):
    """It has the checkout installed. `lab` ends it."""

    def __init__(self, lab, name):
        for program in ("qemu-system-x86_64", "busybox", "cpio", "mkfs.ext4"):
            need_program(program)
        need((KERNEL / "disk-load-order").exists(), "run .ci/components")
        need(os.uname().machine == "x86_64", "the guest is x86-64")
        super().__init__(lab, name, 1)
        self.root, self.alice, self.bob = (SerialLogin(self, user) for user in ("root", *UIDS))
        self._make_disk()
        self._make_initrd()

    def _make_disk(self):
        wheel = self.lab.wheel(CHECKOUT)
        inside = f"""
            /opt/kuntur/bin/pip install -q --no-index --disable-pip-version-check /opt/*.whl
            ln -s /opt/kuntur/bin/kuntur /opt/kuntur/bin/condor_* /usr/local/bin
            echo 127.0.0.1 localhost {self.name} > /etc/hosts
            echo home /home 9p msize=512000 >> /etc/fstab
            echo {shlex.quote(SERVER)} > /opt/serial.py
            echo {shlex.quote(SERVER_UNIT)} > /etc/systemd/system/serial.service
            systemctl -q enable serial; systemctl -q disable network
            systemctl -q mask serial-getty@ getty@ ssh e2scrub_reap
            systemd-machine-id-setup
        """
        self.lab.spaces.sh(f"""
            cd {self._folder}; cp {self.lab.folder}{wheel} root/opt
            chroot root sh -ec {shlex.quote(inside)}
        """)
        self.lab.spaces.sh(f"cd {self._folder}; mkfs.ext4 -q -d root disk.img 8G")

    def _make_initrd(self):
        files = self._folder / "initrd.d"
        shutil.copytree(KERNEL, files, ignore=shutil.ignore_patterns("vmlinuz"))
        shutil.copy(shutil.which("busybox"), files)
        for name in ("bin", "dev", "disk"):
            (files / name).mkdir()
        (files / "init").write_text(INIT)
        (files / "init").chmod(0o755)
        pack = "find . | cpio -o -H newc --quiet > ../initrd"
        subprocess.run(pack, shell=True, cwd=files, check=True)

    def power_on(self):
        """Its clock counts instructions, so that a busy machine makes no daemon seem frozen.
        Without random addresses, QEMU translates each library only once."""
        ours, theirs = socket.socketpair()
        command = f"""setpriv --pdeathsig KILL qemu-system-x86_64 -accel tcg -m 3072
            -icount shift=2
            -nodefaults -display none -kernel {KERNEL}/vmlinuz -initrd initrd
            -append 'console=ttyS0 loglevel=4 mitigations=off cryptomgr.notests norandmaps'
            -drive file=disk.img,format=raw,if=virtio,cache=unsafe
            -virtfs local,path={self.lab.folder}/home,mount_tag=home,security_model=passthrough
            -serial file:console -chardev socket,id=commands,fd={theirs.fileno()}
            -serial chardev:commands"""
        with ours, theirs:
            self._process = subprocess.Popen(
                shlex.split(command),
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
            ours.settimeout(COMMAND_SECONDS)
            self._port = self.lab.enter_context(ours.makefile("rwb"))
        self.lab.callback(self._process.wait)
        self.lab.callback(self._process.kill)

    def send(self, **call):
        self._port.write(f"{json.dumps(call)}\n".encode())
        self._port.flush()

    def receive(self):
        line = self._port.readline()
        assert line, (self._folder / "console").read_text(errors="replace")
        return json.loads(line)

    def await_boot(self):
        until(lambda: self.receive() == "booted", f"{self.name} to boot")
        return self

    def reboot(self):
        self.send(args=["systemctl", "reboot"])
        self.await_boot()

    def logs(self):
        return self.root.attempt("sh", "-c", "tail -n 5 /var/lib/kuntur/log/*.log").stdout
