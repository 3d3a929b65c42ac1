"""A remote user's commands, in a Python that says it is on macOS and lacks what Linux alone has."""

from loopback import Machines
from pools import until

PRETENCE = """
import _socket, fcntl, os, select, signal, socket, sys, time, urllib.request
sys.platform = "darwin"
socket.TCP_KEEPALIVE = socket.TCP_KEEPIDLE
for module, names in {
    os: "O_PATH memfd_create posix_fadvise posix_fallocate fdatasync sched_getaffinity listxattr",
    time: "CLOCK_BOOTTIME",
    fcntl: "F_NOTIFY DN_MODIFY DN_CREATE DN_MULTISHOT",
    select: "epoll",
    signal: "sigtimedwait",
    socket: "SO_PEERCRED TCP_KEEPIDLE",
}.items():
    for name in names.split():
        delattr(module, name)
sys.modules["uvloop"] = None

def no_proc(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")):
        raise FileNotFoundError(arguments[0])

sys.addaudithook(no_proc)
"""


def test_a_remote_user(tmp_path):
    with Machines(tmp_path) as machines:
        head, mac = machines.new("head"), machines.new("mac")
        head.found()
        mac.env["PYTHONPATH"] = str(mac.write("site/sitecustomize.py", PRETENCE).parent)
        assert "a pool of its own is not implemented for macOS" in mac.attempt("condor_q").stderr
        assert "a worker is not implemented for macOS" in mac.attempt(*head.invite()).stderr
        mac.run(*head.invite("-role", "user"))
        mac.script("job.sh", "echo ran")
        job = mac.submit("executable = job.sh\noutput = out\nlog = log\nqueue\nhold = true\nqueue")
        until(lambda: mac.run("condor_q", f"{job}.0", "-af", "JobStatus") == "4\n")
        assert "slot1@head" in mac.run("condor_status")
        mac.run("condor_transfer_data", f"{job}.0")
        mac.run("condor_wait", "log", f"{job}.0")
        assert mac.read("out") == "ran\n"
        assert "marked for removal" in mac.run("condor_rm", f"{job}.1")
        mac.run("python", "-c", "import kuntur; kuntur.Pool()")
