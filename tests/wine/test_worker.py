"""The PC in its pool: its ad, its service, and what ends or spares its jobs."""

import psutil
from pools import until

ON_THE_PC = ("-constraint", 'Machine == "lab-pc" && SlotType != "Dynamic"')
WAITER = """
executable = waiter.exe
requirements = OpSys == "WINDOWS"
output = job.out
log = job.log
should_transfer_files = YES
when_to_transfer_output = ON_EXIT_OR_EVICT
"""


def slot(lab):
    return (lab.ads("condor_status", *ON_THE_PC) or [{}])[0]


def waiters(lab):
    """Linux sees Wine's processes too."""
    everyone = psutil.process_iter(["cmdline"])
    return [one for one in everyone if lab.gate in (one.info["cmdline"] or ())]


def start_family(lab, lines="", deaf=""):
    job = lab.submit(f"{WAITER}arguments = {lab.gate} 2 {deaf}\n{lines}\nqueue")
    until(lambda: all(lab.read(f"gate.beat{n}") for n in range(3)), "three generations to run")
    assert len(waiters(lab)) == 3
    return job


def finish(lab, job):
    lab.write("gate")
    return lab.wait_gone(job)[0]


def test_its_ad(lab):
    ad = slot(lab)
    names = ("OpSys", "Arch", "OpSysAndVer", "OpSysMajorVer", "OpSysVer")
    assert [ad[name] for name in names] == ["WINDOWS", "X86_64", "Windows10", 10, 1000]
    assert ad["OpSysLongName"].startswith("Windows 10 (build ")
    assert not {"HasJava", "HasDocker", "HasVM"} & ad.keys()


def test_a_job_that_does_not_ask_for_windows_stays_away(lab):
    lab.write("job.sub", 'executable = hello.exe\nrequirements = Machine == "lab-pc"\nqueue')
    said = lab.attempt("condor_submit", "-terse", "job.sub")
    assert 'will run on Linux; add requirements = OpSys == "WINDOWS"' in said.stderr
    assert 'add OpSys == "WINDOWS"' in lab.run("kuntur", "why", said.stdout.split()[0])


def test_a_job_for_windows_xp_is_told_what_there_is_until_a_site_says_that(lab, pc):
    job = lab.submit(
        'executable = hello.exe\nrequirements = OpSys == "WINNT51" && Arch == "INTEL"\nqueue'
    )
    why = lab.run("kuntur", "why", job)
    assert '"WINDOWS"' in why
    assert '"X86_64"' in why
    pc.configure("OPSYS = WINNT51\nARCH = INTEL\n")
    assert lab.wait_gone(job)[0]["ExitCode"] == 0
    pc.configure("")


def test_eviction_lets_a_job_save_and_ends_its_children(lab):
    job = start_family(lab)
    first = waiters(lab)
    lab.run("condor_vacate_job", job)
    assert lab.wait_gone(job)[0]["NumJobStarts"] == 2
    assert lab.read("job.out") == "resumed\n"
    assert lab.read("saved.txt") == "half done"
    assert not any(one.is_running() and one.status() != "zombie" for one in first)


def test_a_job_that_ignores_the_signal_is_killed_after_its_time(lab, pc):
    job = start_family(lab, "job_max_vacate_time = 2", "deaf")
    lab.run("condor_hold", job)
    until(lambda: not waiters(lab), "the family to end")
    until(lambda: not list(pc.home.glob("execute/*/dir_*")), "its directory to go")


def test_a_suspended_family_stands_still_and_its_output_can_be_seen(lab):
    job = start_family(lab)
    assert lab.run("condor_tail", f"{job}.0").startswith("waiting\n")
    assert (
        "shells are not implemented" in lab.attempt("condor_ssh_to_job", f"{job}.0", "dir").stderr
    )
    lab.run("condor_suspend", job)
    until(lambda: "Number of processes actually suspended" in lab.read("job.log"))
    beats = [lab.read(f"gate.beat{n}") for n in range(3)]
    lab.wait_gone(lab.submit('executable = hello.exe\nrequirements = OpSys == "WINDOWS"\nqueue'))
    assert beats == [lab.read(f"gate.beat{n}") for n in range(3)]
    lab.run("condor_continue", job)
    assert finish(lab, job)["ExitCode"] == 0


def test_a_job_over_its_memory_is_held(lab):
    job = lab.submit(f"{WAITER}arguments = {lab.gate} 2\nrequest_memory = 1\nqueue")
    assert "ran out of memory" in lab.wait_status(job, 5)["HoldReason"]


def test_a_job_outlives_restarts_of_the_manager_and_of_the_pcs_daemons(lab, pc):
    job, before = start_family(lab), pc.daemons()
    lab.kill("manager")
    lab.run("kuntur", "up")
    pc.kill(before["agent"])
    until(lambda: pc.daemons().get("agent", before["agent"]) != before["agent"], "a new agent")
    pc.run("kuntur", "up", "-restart")
    after = pc.daemons()
    assert {role for role in before if before[role] == after[role]} == {
        "runner.60600",
        "profile.60600",
    }
    ad = finish(lab, job)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (0, 1)


def test_a_family_ends_with_its_runner(lab, pc):
    job, first = start_family(lab), waiters(lab)
    agent = next(p for p in psutil.process_iter(["cmdline"]) if is_agent_of(p, pc))
    runner = pc.daemons()["runner.60600"]
    agent.suspend()  # So that only the Job Object can end them.
    try:
        pc.kill(runner)
        until(lambda: not {*first} & {*waiters(lab)}, "the family to end")
    finally:
        agent.resume()
    until(lambda: len(waiters(lab)) == 3, "the job to run again")
    assert finish(lab, job)["NumJobStarts"] == 2


def is_agent_of(process, pc):
    is_agent = "kuntur.agent" in (process.info["cmdline"] or ())
    return is_agent and process.environ().get("WINEPREFIX") == pc.env["WINEPREFIX"]


def wait_for_state(lab, state):
    until(lambda: slot(lab).get("State") == state, f"the state {state}")


def test_the_owner_comes_first(lab, pc):
    job = start_family(lab, "periodic_hold = NumJobStarts > 0 && JobStatus == 1")
    keyboard = pc.drive / "keyboard"
    pc.configure("START = KeyboardIdle > 4\nPREEMPT = KeyboardIdle < 4\n")
    keyboard.touch()
    lab.wait_status(job, 5)
    assert "The owner's policy on lab-pc evicted the job" in lab.read("job.log")
    wait_for_state(lab, "Unclaimed")  # Only a session that is watched can be idle.
    until(lambda: keyboard.touch() or slot(lab)["State"] == "Owner", "the state Owner")
    keyboard.unlink()
    pc.configure("")


def test_it_hibernates_and_takes_jobs_again(lab, pc):
    pc.configure('HIBERNATE = "DISK"\nHIBERNATE_CHECK_INTERVAL = 1\nWAKE_ON_DEMAND = false\n')
    wait_for_state(lab, "Asleep")
    asleep = pc.drive / "asleep"
    assert until(lambda: asleep.exists() and asleep.read_text()) == "True False\n"
    job = lab.submit('executable = hello.exe\nrequirements = OpSys == "WINDOWS"\nqueue')
    pc.configure("")
    assert lab.wait_status(job, 1)["NumJobStarts"] == 0
    asleep.unlink()
    assert lab.wait_gone(job)[0]["ExitCode"] == 0


def test_doctor(lab, pc):
    said = pc.attempt("kuntur", "doctor").stdout
    faults = {line.split()[1] for line in said.splitlines() if line.startswith(("ERROR", "WARN"))}
    assert faults <= {"secrets"}  # Wine cannot close a file to the directory's readers.
    assert "running: helper, access, agent" in said
    assert "lab-pc" in pc.run("condor_status")


def test_stopping_the_service_frees_its_jobs_and_windows_starts_it_again(lab, pc):
    job = start_family(lab)
    pc.run("sc", "stop", "Kuntur")
    lab.wait_status(job, 1)
    until(lambda: not pc.daemons(), "all to stop")
    assert not waiters(lab)
    pc.switch_off()
    pc.boot()
    assert finish(lab, job)["NumJobStarts"] == 2


def test_down_and_up(lab, pc):
    job = start_family(lab)
    pc.run("kuntur", "down")
    lab.wait_status(job, 1)
    until(lambda: not pc.daemons(), "all to stop")
    pc.run("kuntur", "up")
    lab.wait_gone(job)
    assert lab.read("job.out") == "resumed\n"
