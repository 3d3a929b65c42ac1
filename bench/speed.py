"""Times the condor_* commands on PATH, from outside, so that HTCondor and Kuntur compare.

Kuntur gets a throw-away pool of 8 slots. HTCondor needs a running pool with NUM_CPUS = 8.
Every measure checks the work that it timed.
"""

import contextlib
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

SLOTS = 8
REPEAT_SECONDS = 8
MEMORY = "peak memory"  # In MB. All other figures are seconds.
TRIVIAL = {"executable": "/bin/true", "transfer_executable": "false", "should_transfer_files": "NO"}
CHECKSUM = {
    "executable": "checksum.sh",
    "should_transfer_files": "YES",
    "transfer_input_files": "payload",
    "transfer_output_remaps": '"sum = sum.$(Process)"',
    "output": "said.$(Process)",
}


def call(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    check(done.returncode == 0, f"{command[0]} failed: {done.stderr}")
    return done.stdout


def check(holds: bool, complaint: str) -> None:
    if not holds:
        raise SystemExit(complaint)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median(tries: int, measure: Callable[[], float]) -> float:
    """Of as many of the tries as begin within a few seconds."""
    deadline, found = time.perf_counter() + REPEAT_SECONDS, [measure()]
    while len(found) < tries and time.perf_counter() < deadline:
        found.append(measure())
    return statistics.median(found)


def submit(commands: dict[str, str], jobs: int) -> str:
    lines = [f"{name} = {value}" for name, value in {"request_memory": "128", **commands}.items()]
    Path("bench.sub").write_text("\n".join([*lines, f"queue {jobs}", ""]))
    return call("condor_submit", "-terse", "bench.sub").partition(".")[0]


def batch(commands: dict[str, str], jobs: int) -> float:
    log = Path(tempfile.mkdtemp(dir="."), "events")
    took = seconds(lambda: submit({**commands, "log": str(log)}, jobs))
    took += seconds(lambda: call("condor_wait", str(log)))
    good = log.read_text().count("Normal termination (return value 0)")
    check(good == jobs, f"only {good} of {jobs} jobs succeeded")
    return took


def staged(jobs: int) -> float:
    Path("payload").write_bytes(os.urandom(1 << 20))
    Path("checksum.sh").write_text("#!/bin/sh\ncksum payload > sum\necho done\n")
    Path("checksum.sh").chmod(0o755)
    for old in [*Path().glob("sum.*"), *Path().glob("said.*")]:
        old.unlink()
    took = batch(CHECKSUM, jobs)
    wanted = call("cksum", "payload")
    check(all(Path(f"sum.{n}").read_text() == wanted for n in range(jobs)), "a result is wrong")
    check(all(Path(f"said.{n}").read_text() for n in range(jobs)), "an output is empty")
    return took


def backlog(jobs: int, tries: int) -> Iterator[tuple[str, float]]:
    began = time.perf_counter()
    cluster = submit({**TRIVIAL, "arguments": "$(Process)", "requirements": "Cpus < 0"}, jobs)
    yield f"submit {jobs} jobs", time.perf_counter() - began
    yield "their summary", median(tries, lambda: seconds(lambda: call("condor_q")))

    def list_all() -> None:
        rows = call("condor_q", cluster, "-af", "ProcId", "Args").splitlines()
        check(len(set(rows)) == jobs, "the listing lacks jobs")

    def remove_all() -> None:
        call("condor_rm", cluster)
        while call("condor_q", cluster, "-limit", "1", "-af", "ProcId"):
            time.sleep(0.1)

    yield "a row for each", median(tries, lambda: seconds(list_all))
    yield "remove them", seconds(remove_all)


def write_chain(name: str, nodes: int) -> None:
    commands = {**TRIVIAL, "arguments": "$(step)", "request_memory": "128"}
    Path("node.sub").write_text("".join(f"{k} = {v}\n" for k, v in commands.items()) + "queue\n")
    with open(name, "w") as dag:
        dag.writelines(f'JOB n{n} node.sub\nVARS n{n} step="{n}"\n' for n in range(nodes))
        dag.writelines(f"PARENT n{n - 1} CHILD n{n}\n" for n in range(1, nodes))


def chain(nodes: int) -> float:
    write_chain("chain.dag", nodes)
    took = seconds(lambda: call("condor_submit_dag", "chain.dag"))
    took += seconds(lambda: call("condor_wait", "chain.dag.dagman.log"))
    good = Path("chain.dag.nodes.log").read_text().count("Normal termination (return value 0)")
    check(good == nodes, f"only {good} of {nodes} nodes succeeded")
    return took


def large_dag(nodes: int) -> Iterator[tuple[str, float]]:
    write_chain("large.dag", nodes)
    with open("large.dag", "a") as dag:  # So that it is still there to be measured.
        dag.write('VARS n1 hold="true"\n')
    began, log = time.perf_counter(), Path("large.dag.nodes.log")
    submitter = subprocess.Popen(["condor_submit_dag", "large.dag"], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(submitter.pid, 0)
    check(status == 0, "condor_submit_dag failed")
    while not (log.exists() and "Job executing" in log.read_text()):
        check(time.perf_counter() < began + 900, "the first node did not start")
        time.sleep(0.02)
    yield f"first of {nodes} nodes", time.perf_counter() - began
    pid = re.findall(r"(?:as process|PID =) (\d+)", Path("large.dag.dagman.out").read_text())[-1]
    peak_kib = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])
    yield f"that DAG's {MEMORY}", max(peak_kib, usage.ru_maxrss) * 1024 / 1e6
    call("condor_rm", "-constraint", f'JobUniverse == 7 && Iwd == "{os.getcwd()}"')
    call("condor_wait", "large.dag.dagman.log")


def speed(jobs: int, queued: int, tries: int) -> Iterator[tuple[str, float]]:
    yield "empty condor_q", median(tries, lambda: seconds(lambda: call("condor_q")))
    yield "one job, submit to wait", median(tries, lambda: batch(TRIVIAL, 1))
    yield f"{jobs} trivial jobs", median(tries, lambda: batch(TRIVIAL, jobs))
    yield f"{jobs // 5} jobs, 1 MB in, a file out", median(tries, lambda: staged(jobs // 5))
    yield from backlog(queued, tries)


def dags(links: int, nodes: int) -> Iterator[tuple[str, float]]:
    yield f"a chain of {links} nodes", chain(links)
    yield from large_dag(nodes)


@contextlib.contextmanager
def workplace() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        Path("pool.conf").write_text(f"NUM_CPUS = {SLOTS}\n")
        os.environ.update(KUNTUR_HOME=f"{directory}/pool", KUNTUR_CONFIG=f"{directory}/pool.conf")
        os.environ["_CONDOR_DAGMAN_USE_STRICT"] = "0"  # Or HTCondor refuses a DAG under /tmp.
        try:
            batch(TRIVIAL, 1)  # Not timed: this starts Kuntur's pool.
            yield
        finally:
            if os.path.exists("pool"):
                call("kuntur", "down", "-fast")
