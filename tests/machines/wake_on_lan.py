"""Two real hosts' daemons, inside a network namespace that test_wake_on_lan.py has made.

With `FOLDER suspend` this is the stand-in sleep command, which waits for its magic packet.
"""

import json
import socket
import subprocess
import sys
from pathlib import Path

ADDRESS = "02:00:00:00:77:02"
NETWORK = f"""
link set lo up
link add head type veth peer name pc address {ADDRESS}
address add 10.77.0.1/24 dev head
address add 10.77.0.2/24 dev pc
link set head up
link set pc up
"""


def sleep(folder):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as card:
        card.bind(("10.77.0.255", 9))
        (folder / "asleep").touch()
        (folder / "packet").write_bytes(card.recv(1000))


def story(folder):
    from pools import Pool, until

    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is no new namespace"
    subprocess.run(["ip", "-batch", "-"], input=NETWORK, text=True, check=True)
    for name in ("head", "pc"):
        (folder / name).mkdir()
    head = Pool(folder / "head", "NETWORK_HOSTNAME = head\nWAKE_INTERFACE = head\nNUM_CPUS = 0\n")
    pc = Pool(folder / "pc", "NETWORK_HOSTNAME = pc\nWAKE_INTERFACE = pc\nPOLLING_INTERVAL = 0.3\n")
    pc.configure(f"""
        HIBERNATE = $(StateTimer) > 2 ? "RAM" : "NONE"
        HIBERNATE_COMMAND = {sys.executable} {__file__} {folder}
        HIBERNATE_CHECK_INTERVAL = 1
    """)
    head.run("kuntur", "init", "-personal", "-address", "10.77.0.1")
    head.run("kuntur", "up")
    line = next(one for one in head.run("kuntur", "invite").splitlines() if "kuntur join" in one)
    pc.run("kuntur", *line.partition("kuntur ")[2].split())
    pc.run("kuntur", "up")
    until((folder / "asleep").exists)
    seen = {"status": head.run("condor_status", "-offline")}
    until(lambda: json.loads(head.run("kuntur", "energy", "-json"))["machines"][0]["kwh"] > 5e-5)
    [job] = head.wait_gone(head.submit("executable = /bin/true\nqueue"))
    seen |= {"host": job["LastRemoteHost"], "energy": head.run("kuntur", "energy")}
    print(json.dumps(seen))
    pc.close()
    head.close()


if __name__ == "__main__":
    (sleep if sys.argv[2:] == ["suspend"] else story)(Path(sys.argv[1]))
