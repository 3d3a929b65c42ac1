"""Unmodified clients from PyPI, each on a small workflow. They listen on loopback only."""

import json
import re
from pathlib import Path

HERE = Path(__file__).parent


def test_the_manual_names_the_versions_that_run():
    pins = dict(re.findall(r"^(\S+)==(\S+)", (HERE / "requirements.txt").read_text(), re.M))
    page = (HERE.parents[1] / "docs/reference/tested-against.md").read_text().lower()
    for name in re.findall(r"^[a-z]\S+", (HERE / "requirements.in").read_text(), re.M):
        assert f"{name} {pins[name]}" in page


def test_dask_jobqueue(user, client):
    program = """
        from dask_jobqueue import HTCondorCluster
        from distributed import Client

        loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
        words = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        with HTCondorCluster(
            cores=1, memory="1GB", disk="10MB", nanny=False, log_directory="logs",
            scheduler_options=loopback, worker_extra_args=words,
        ) as cluster, Client(cluster) as dask:
            cluster.scale(jobs=1)
            print(dask.submit(sum, dask.map(lambda x: x * x, range(10))).result())
            print(*(worker.job_id for worker in cluster.workers.values()))
    """
    total, job = client(user.write("flow.py", program)).split()
    [ad] = user.wait_gone(job)
    assert (total, ad["JobStatus"]) == ("285", 3)
    assert user.run("condor_history", job, "-af", "RequestMemory") == "953\n"
    assert "Start worker at" in user.read(f"logs/worker-{job}.err")


def test_parsl(user, client):
    program = """
        import os, sys
        import parsl
        from parsl.executors import HighThroughputExecutor
        from parsl.providers import CondorProvider

        @parsl.python_app
        def add(a, b):
            return a + b

        start = f"export PATH={os.path.dirname(sys.executable)}:$PATH"
        executor = HighThroughputExecutor(
            address="127.0.0.1", max_workers_per_node=1, provider=CondorProvider(worker_init=start)
        )
        with parsl.load(parsl.Config(executors=[executor], usage_tracking=0)):
            print(add(add(1, 2), add(3, 4)).result())
            [job] = executor.provider.resources
            print(job, executor.provider.status([job])[0].state.name)
    """
    total, job, state = client(user.write("flow.py", program)).split()
    assert (total, state) == ("10", "RUNNING")
    assert len(user.wait_gone(job)) == 1  # In spite of its leave_in_queue.


def test_pycondor(user, client):
    user.script("note", 'echo "$@" >> "$WORK/notes"')
    program = """
        import os
        from pycondor import Dagman, Job

        def job(name, **more):
            folders = dict.fromkeys(("submit", "output", "error", "log"), "condor")
            return Job(name, os.path.abspath("note"), **folders, **more)

        job("alone", arguments=["one", "two"], request_memory="50MB").build_submit(fancyname=False)
        dag = Dagman("flow", submit="condor")
        first = job("first", arguments=["parent a", "parent b"], dag=dag, retry=1)
        job("second", arguments="child", dag=dag).add_parent(first)
        dag.build_submit(fancyname=False)
    """
    monitor = "from pycondor.cli import cli; cli(['monitor', 'condor/flow.submit'])"
    alone, dag = re.findall(r"to cluster (\d+)", client(user.write("flow.py", program)))
    assert [ad["ExitCode"] for id in (alone, dag) for ad in user.wait_gone(id)] == [0, 0, 0]
    notes = user.read("notes").splitlines()
    assert sorted(notes) == ["child", "one", "parent a", "parent b", "two"]
    assert notes.index("child") > max(notes.index("parent a"), notes.index("parent b"))
    assert "100% Done | 3 done" in client("-c", monitor)


def test_snakemake(user, client):
    rules = """
        rule shout:
            input: "words.txt"
            output: "loud.txt"
            shell: "tr a-z A-Z < {input} > {output}"

        rule write:
            output: "words.txt"
            shell: "echo hello > {output}"
    """
    user.write("Snakefile", rules)
    options = "--executor htcondor --jobs 2 --seconds-between-status-checks 1 --scheduler greedy"
    resources = ("--default-resources", "getenv=True")
    client("-m", "snakemake", *options.split(), *resources, bindings=True)
    assert user.read("loud.txt") == "HELLO\n"
    jobs = user.ads("condor_history", "-constraint", f'Iwd == "{user.work}"')
    assert [ad["ExitCode"] for ad in jobs] == [0, 0]


def test_htcondors_own_modules_read_logs_and_ads_as_ours_do(user, client):
    lines = "shell = $(Item)\nlog = log\ntransfer_input_files = job.sub\n"
    cluster = user.submit(f"{lines}queue from (\nexit 3\nkill -9 $$\nsleep 600\n)")
    user.wait_status(f"{cluster}.2", 2)
    for command in ("suspend", "continue", "hold", "release", "rm"):
        user.run(f"condor_{command}", f"{cluster}.2")
    user.run("condor_wait", "log")
    program = r"""
        import json
        import classad2, htcondor2

        log = htcondor2.JobEventLog("log").events(stop_after=0)
        events = [(e.type.name, e.cluster, e.proc, e.timestamp, dict(e)) for e in log]
        ad = classad2.ClassAd('[a = -1; b = a + 1; c = {1, "x"}; d = [e = 2.5]; f = undefined]')
        ad.update(g='q"\\', h=classad2.ExprTree("b * 2"), i=None, j=[True], k={"m": 1})
        machine = classad2.ClassAd({"Requirements": classad2.ExprTree("TARGET.a < 0")})
        facts = [
            {name: type(ad[name]).__name__ for name in ad},
            [ad.eval(name) for name in "abcfghij"],
            [str(ad["B"]), ad["d"]["e"], ad["h"].eval(ad), classad2.quote(ad["g"])],
            [ad.matches(machine), machine.matches(ad)],
            {kind.name: kind for kind in htcondor2.JobEventType if kind < 100},
            {action.name: action for action in htcondor2.JobAction},
            dict(htcondor2.Submit({"a": 1, "+B": "$(a)"})),
        ]
        print(json.dumps([htcondor2.version(), events, facts], default=str))
    """
    path = user.write("read.py", program)
    theirs, ours = (json.loads(client(path, bindings=on)) for on in (False, True))
    assert "Kuntur" in ours[0] and "Kuntur" not in theirs[0]
    assert ours[2] == theirs[2]
    assert len(theirs[1]) == len(user.events("log"))
    for (*own, details), (*other, expected) in zip(ours[1], theirs[1], strict=True):
        assert own == other
        assert details == {name: expected.get(name) for name in details}
        for name in ("ReturnValue", "TerminatedBySignal", "HoldReason", "HoldReasonCode"):
            assert details.get(name) == expected.get(name)
