"""The commands that Nextflow, law and Galaxy run, read as strictly as they read them."""

import re

from pools import until

LAW_COLUMNS = "ClusterId ProcId JobStatus ExitCode ExitStatus HoldReason RemoveReason MemoryUsage"


def nextflow_submits(user, script, more=""):
    user.script(".command.run", script)
    lines = "universe = vanilla\nexecutable = .command.run\nlog = .command.log\ngetenv = true\n"
    sizes = "request_cpus = 1\nmachine_count = 1\nrequest_memory = 1.5 GB\nrequest_disk = 10 MB\n"
    user.write(".command.condor", f"{lines}{sizes}{more}\nqueue")
    said = user.run("condor_submit", "--terse", ".command.condor")
    return re.fullmatch(r"(\d+\.0) - \1\n", said)[1]


def nextflow_states(user):
    table = user.run("condor_q", "-nobatch").partition("\n ID ")[2].partition("\n\n")[0]
    return {words[0]: words[5] for words in map(str.split, table.splitlines()[1:])}


def test_nextflow(user):
    runs = nextflow_submits(user, "await go; echo 0 > .exitcode")
    held = nextflow_submits(user, "await go; echo 0 > .exitcode", "hold = true")
    until(lambda: nextflow_states(user) == {runs: "R", held: "H"})
    user.run("condor_rm", held)
    user.write("go")
    until(lambda: not nextflow_states(user))
    assert user.read(".exitcode") == "0\n"


def test_nextflows_time_limit_ends_the_first_run(user):
    limit = "periodic_remove = (RemoteWallClockTime - CumulativeSuspensionTime) > 1"
    [ad] = user.wait_gone(nextflow_submits(user, "sleep 600", limit))
    assert (ad["JobStatus"], ad["NumJobStarts"]) == (3, 1)


def law_asks(user, command, host, ids):
    said = user.run(command, *ids, "-af:lng", *LAW_COLUMNS.split(), host, "-limit", len(ids))
    blocks = [block for block in said.strip().split("\n\n") if block]
    ads = [dict(line.split(" = ", 1) for line in block.strip().splitlines()) for block in blocks]
    return {f"{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads}


def test_law(user):
    assert re.match(r"\$CondorVersion: \d+\.\d+\.\d+ .+\$\n", user.run("condor_version"))
    user.script("job.sh", 'echo "$2 $3" > result; exit $1')
    user.write(
        "job.jdl",
        """
        executable = job.sh
        should_transfer_files = YES
        transfer_output_files = result
        transfer_output_remaps = "result = result$(postfix) ; other = unused"
        queue postfix, arguments from (
            _0To1, 0 a b
            _1To2, 5 c d
        )
        """,
    )
    said = user.run("condor_submit", "-pool", "localhost", "job.jdl")
    [cluster] = re.findall(r"^2 job\(s\) submitted to cluster (\d+)\.$", said, re.MULTILINE)
    ids = [f"{cluster}.0", f"{cluster}.1"]

    def all_completed():
        ads = law_asks(user, "condor_q", "RemoteHost", [*ids, "9999.0"])
        if missing := [id for id in ids if id not in ads]:
            ads |= law_asks(user, "condor_history", "LastRemoteHost", missing)
        assert sorted(ads) == ids  # One that is in neither would count as failed.
        assert all(ad["JobStatus"] in "124" for ad in ads.values())
        return all(ad["JobStatus"] == "4" for ad in ads.values()) and ads

    ads = until(all_completed)
    assert [(ads[id]["ExitCode"], ads[id]["HoldReason"]) for id in ids] == [
        ("0", "undefined"),
        ("5", "undefined"),
    ]
    assert [user.read(f"result_{part}") for part in ("0To1", "1To2")] == ["a b\n", "c d\n"]


def test_law_joins_whole_files(user):
    parts = (f"executable = /bin/{name}\nhold = true\nqueue\n" for name in ("true", "true", "ls"))
    said = user.run("condor_submit", user.write("all.jdl", "\n".join(parts)))
    found = re.findall(r"^(\d+) job\(s\) submitted to cluster (\d+)\.$", said, re.MULTILINE)
    ids = [f"{cluster}.{proc}" for count, cluster in found for proc in range(int(count))]
    assert [count for count, _ in found] == ["2", "1"]
    assert list(law_asks(user, "condor_q", "RemoteHost", ids)) == ids
    user.run("condor_rm", *ids)


def test_galaxys_condor_runner(user):
    def submit(body):
        user.script("galaxy.sh", body)
        lines = "universe = vanilla\ngetenv = true\nnotification = NEVER\nexecutable = galaxy.sh\n"
        user.write("galaxy.desc", f"{lines}output = o\nerror = e\nlog = log\nqueue")
        said = user.run("condor_submit", "galaxy.desc")
        return int(re.search(r"submitted to cluster (\d+)\.", said)[1])

    def await_event(code, cluster):
        until(lambda: f"{code:03} ({cluster:03}." in user.read("log"), f"event {code}")

    await_event(5, submit("echo done"))
    assert user.read("o") == "done\n"
    await_event(1, stopped := submit("sleep 600"))
    user.run("condor_rm", stopped)
    await_event(9, stopped)
