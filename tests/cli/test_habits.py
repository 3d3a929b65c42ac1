"""Completion in real shells, and JSON from the commands that report."""

import json

import pytest
from pools import need_program

ASK = {
    "bash": 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _kuntur; echo "${COMPREPLY[@]}"',
    # As zsh's own bashcompinit calls it, but with no line editor to take the answer.
    "zsh": 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); compgen -F _kuntur',
}


@pytest.mark.parametrize("shell", ASK)
def test_tab_completes_commands_verbs_and_options_and_runs_nothing(pool, shell):
    need_program(shell)

    def offers(line):
        script = f'eval "$(kuntur completion {shell})" 2>/dev/null; {ASK[shell]}'
        *_, typed = words = line.split(" ")
        found = pool.run(shell, "-c", script, shell, *words).split()
        return [word for word in found if shell == "bash" or word.startswith(typed)]

    assert offers("kuntur subm") == ["submit", "submit_dag"]
    assert offers("htcondor dag re") == ["rerun", "resume"]
    assert offers("kuntur dag status x.dag --a") == ["--all"]
    assert offers("condor_q 12 -nob") == ["-nobatch"]
    assert offers("kuntur run touch file -wa") == ["-wait"]
    assert offers("kuntur run touch ") == offers("kuntur nothing ") == []
    assert not pool.home.exists()


def test_reports_come_as_json(pool):
    def report(line):
        return json.loads(pool.run("kuntur", *line.split(), "--json"))

    assert report("ps") == {}
    assert report("usage") == report("slurm status") == report("jobset list") == []
    job = pool.submit("executable = /bin/true\nrequest_memory = 2G\njobset = año\nqueue 2")
    pool.wait_gone(job)
    assert report("ps") == pool.daemons()
    [usage] = report("usage")
    assert (usage["jobs"], usage["request_memory"]["asked"]) == (2, 2048)
    assert report("jobset list --ended") == [report("jobset status año")]
    assert report(f"job status {job}")["cluster"] == {"succeeded": 2}
    assert report(f"job status {job}.1")["ad"]["ExitCode"] == 0

    pool.write("fails.sub", "executable = /bin/false\nqueue")
    pool.write("one.dag", "JOB A fails.sub")
    pool.run("condor_submit_dag", "one.dag")
    pool.run("condor_wait", "one.dag.dagman.log")
    dag = report("dag status one.dag")
    assert (dag["exit_code"], dag["total"], dag["nodes"]["A"]["phase"]) == (1, 1, "failed")
