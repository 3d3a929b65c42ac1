"""Real magic packets, which cannot leave the test's own network namespace."""

import json
import os
import subprocess
import sys
from pathlib import Path

from pools import need, need_program

HERE = Path(__file__).parent
APART = ["setpriv", "--pdeathsig", "KILL", "unshare", "--net", "--pid", "--fork", "--kill-child"]


def test_a_neighbour_wakes_a_sleeper_for_a_job(tmp_path):
    for program in ("ip", "setpriv", "unshare"):
        need_program(program)
    need(not subprocess.run([*APART, "true"], capture_output=True).returncode, "no namespaces")
    done = subprocess.run(
        [*APART, "--mount-proc", sys.executable, HERE / "wake_on_lan.py", tmp_path],
        env=os.environ | {"PYTHONPATH": str(HERE.parent)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert (tmp_path / "packet").read_bytes() == bytes.fromhex("ff" * 6 + "020000007702" * 16)
    assert seen["status"].splitlines()[2].split()[::3][:2] == ["slot1@pc", "Asleep"]
    assert seen["host"] == "slot1_1@pc"
    assert seen["energy"].splitlines()[1].startswith("pc ")
