"""A Linux manager on loopback, and a PC under Wine on which pip has installed Kuntur."""

import ctypes
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from loopback import Machines
from pools import need, need_program, until

HERE = Path(__file__).parent
INSTALLED = Path("/opt/kuntur-tests/windows")
COMPILER = "x86_64-w64-mingw32-gcc"
VENV = r"C:\Program Files\Kuntur"
PATIENCE = 180
NEW_NETWORK = 0x40000000
SERVICE = "NETWORK_HOSTNAME = lab-pc\nNUM_CPUS = 4\nMEMORY = 2048\nPOLLING_INTERVAL = 0.5\n"


def on_z(path):
    """Wine shows all of Linux's files on that drive."""
    return "Z:" + str(path).replace("/", "\\")


def leave_the_network():
    """Where that is allowed. To say who has dialled, Wine searches all of a network's sockets."""
    if ctypes.CDLL(None).unshare(NEW_NETWORK) == 0:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def said(pipe):
    """Daemons that a command has started keep its pipes open."""
    os.set_blocking(pipe.fileno(), False)
    return (pipe.read() or b"").decode(errors="replace").replace("\r\n", "\n")


class Windows:
    def __init__(self, root):
        self.drive = root / "prefix/drive_c"
        self.home = self.drive / "ProgramData/kuntur"
        self.work = root
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(root),
            "LANG": "C.UTF-8",
            "KUNTUR_DEBUG": "1",
            "WINEPREFIX": str(root / "prefix"),
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mshtml,wbemprox=",  # Wine's WMI crashes Python.
        }

    def attempt(self, program, *words, env=None, cwd=None):
        is_ours = program.startswith(("kuntur", "condor_", "python"))
        path = rf"{VENV}\Scripts\{program}.exe" if is_ours else program
        with subprocess.Popen(
            ["wine", path, *map(str, words)],
            env=self.env | (env or {}),
            cwd=cwd or self.work,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pipesize=1 << 20,
        ) as process:
            try:
                status = process.wait(PATIENCE)
            finally:
                process.kill()
            return subprocess.CompletedProcess(
                process.args, status, *map(said, (process.stdout, process.stderr))
            )

    def run(self, *command, **options):
        done = self.attempt(*command, **options)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout

    def server(self, option):
        quiet = subprocess.DEVNULL
        subprocess.run(["wineserver", option], env=self.env, stdout=quiet, stderr=quiet)

    def boot(self):
        self.server("-p")
        self.run("wineboot")

    def switch_off(self):
        self.server("-k")
        self.server("-w")

    def install(self, wheel):
        self.run("wineboot", "-i", env={"WINEDLLOVERRIDES": "mscoree,mshtml="})
        self.run("winecfg", "-v", "win10")
        control = r"HKLM\System\CurrentControlSet\Control"  # A busy machine needs over 10 s.
        self.run("reg", "add", control, "/v", "ServicesPipeTimeout", "/d", PATIENCE * 1000, "/f")
        self.switch_off()
        self.boot()
        python = on_z(INSTALLED / "python/python.exe")
        self.run(python, "-m", "venv", "--system-site-packages", "--without-pip", VENV)
        self.run("python", "-m", "pip", "install", "--no-index", "--no-compile", wheel)
        packages = self.drive / "Program Files/Kuntur/Lib/site-packages"
        shutil.copy(HERE / "stand_ins.py", packages / "sitecustomize.py")
        # PowerShell 7 stands where Windows has version 5.
        folder = self.drive / "windows/system32/WindowsPowerShell/v1.0"
        shutil.rmtree(folder)
        shutil.copytree(INSTALLED / "python/powershell", folder, copy_function=os.symlink)
        shutil.copy(folder / "pwsh.exe", folder / "powershell.exe")

    def daemons(self, **options):
        rows = map(str.split, self.run("kuntur", "ps", **options).splitlines())
        return {role: int(pid) for role, pid in rows}

    def kill(self, pid):
        self.run("python", "-S", "-c", f"import os; os.kill({pid}, 9)")

    def configure(self, text):
        (self.home / "kuntur.conf").write_text(SERVICE + text)
        self.run("condor_reconfig")


@pytest.fixture(scope="session")
def windows(tmp_path_factory):
    need_program("wine")
    need(INSTALLED.exists(), "Windows' Python is not installed; run .ci/components")
    root = tmp_path_factory.mktemp("windows")
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", HERE.parents[1]]
    subprocess.run(build, cwd=root, check=True)
    leave_the_network()
    windows = Windows(root)
    try:
        windows.install(next(root.glob("kuntur-*.whl")).name)
        yield windows
    finally:
        windows.switch_off()
        for log in windows.home.glob("log/*.log"):
            shutil.copy(log, root)
        shutil.rmtree(root / "prefix", ignore_errors=True)  # It is most of a gigabyte.


@pytest.fixture(scope="session")
def programs(tmp_path_factory):
    need_program(COMPILER)
    folder = tmp_path_factory.mktemp("programs")
    for source in HERE.glob("programs/*.c"):
        subprocess.run([COMPILER, source, "-o", folder / f"{source.stem}.exe"], check=True)
    return folder


@pytest.fixture(scope="session")
def head(windows, tmp_path_factory):
    with Machines(tmp_path_factory.mktemp("linux")) as machines:
        head = machines.new("head", "WAKE_INTERFACE = none")
        head.found()
        yield head


@pytest.fixture(scope="session")
def pc(windows, head):
    """The line from an invite, and nothing more, has made it a worker."""
    windows.run(*head.invite(), env={"_CONDOR_NETWORK_HOSTNAME": "lab-pc"})
    (windows.home / "kuntur.conf").write_text(SERVICE)
    windows.run("condor_reconfig")
    ask = ("condor_status", "-constraint", 'OpSys == "WINDOWS"', "-af", "TotalCpus")
    until(lambda: head.run(*ask).startswith("4"), "the PC to have its settings")
    yield windows
    for log in windows.home.glob("log/*.log"):
        assert "Traceback" not in log.read_text(), log.read_text()


@pytest.fixture
def lab(pc, head, programs, tmp_path):
    """The Linux host, in a new directory that has the compiled programs."""
    head.work = tmp_path
    shutil.copytree(programs, tmp_path, dirs_exist_ok=True)
    head.gate = on_z(tmp_path / "gate")
    yield head
    head.attempt("condor_rm", "-all")


def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.timeout(600))  # The first also waits for the installation.
