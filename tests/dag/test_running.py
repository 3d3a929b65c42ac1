"""DAGs in a real pool."""

import json
import shutil
from pathlib import Path

import pytest
from pools import until

from kuntur.classad import parse_ad


def test_the_example_estimates_pi_and_reruns_one_throw(user):
    shutil.copytree(Path(__file__).parents[2] / "examples/dag", user.work, dirs_exist_ok=True)
    user.finish(user.submit_dag("pi.dag"), "pi.dag.dagman.log")
    assert user.read("pi.txt") == "pi is about 3.14, from 600000 darts\n"
    assert '"throw4" -> "pool";' in user.read("pi.dot")
    assert "has run already" in user.attempt("condor_submit_dag", "pi.dag").stderr
    said = user.run("htcondor", "dag", "rerun", "pi.dag", "throw2")
    job = said.split()[1]
    assert said.endswith("2 node(s): throw2, pool\n")
    user.finish(job, "pi.dag.dagman.log")
    ran = user.run("condor_history", "-const", f"DAGManJobId == {job}", "-af", "DAGNodeName")
    assert ran.split() == ["pool", "throw2"]
    assert "succeeded" in user.run("htcondor", "dag", "status", job)


def test_what_a_node_and_its_scripts_are_told(user):
    user.prepare(r"""
        CONFIG flow.conf
        ENV SET COLOUR=deep red
        SET_JOB_ATTR Team = "red"
        JOBSTATE_LOG states
        NODE_STATUS_FILE status
        JOB first none NOOP
        JOB a$b twice.sub DIR sub
        PARENT first CHILD a$b
        VARS a$b text="'x # \"\"y\"\"' $(DAG_PARENT_NAMES)" +Tag="7"
        VARS a$b APPEND code="3"
        PRIORITY a$b 5
        SCRIPT DEBUG said ALL POST a$b post.sh $NODE $RETURN $JOB_COUNT x=$RETRY
    """)
    user.write("flow.conf", "DAGMAN_DEFAULT_PRIORITY = 10")
    user.script("sub/post.sh", 'echo "$COLOUR: $*"')
    user.script("sub/job.sh", 'printf "%s\\n" "$@"; exit $1')
    lines = 'code = 0\nexecutable = job.sh\narguments = "$(code) $(text)"\noutput = out\nlog = log'
    user.write("sub/twice.sub", f"{lines}\nqueue\n\nqueue")
    own = user.finish(user.submit_dag("-batch_name", "night", "flow.dag"))
    assert (own["ExitCode"], own["Team"], own["DAG_NodesDone"]) == (0, "red", 2)
    assert user.read("sub/out").splitlines() == ["3", 'x # "y"', "first"]
    assert user.read("sub/said").splitlines()[1] == "deep red: a$b 3 1 x=$RETRY"
    assert "\n    DAG Node: a$b\n" in user.read("sub/log")
    [ad] = user.ads("condor_history", "-const", f"DAGManJobId == {own['ClusterId']}")
    assert (ad["JobPrio"], ad["Tag"], ad["JobBatchName"]) == (15, 7, "night")
    assert [line.split()[2] for line in user.read("states").splitlines()][-7:-1] == [
        *("SUBMIT", "EXECUTE", "JOB_TERMINATED", "JOB_FAILURE"),
        *("POST_SCRIPT_STARTED", "POST_SCRIPT_SUCCESS"),
    ]
    ads = [parse_ad(f"{text}]") for text in user.read("status").split("]\n")[:-1]]
    assert (ads[0]["DagStatus"], ads[2]["Node"], ads[2]["NodeStatus"]) == (5, "a$b", 5)
    assert json.loads(user.read("flow.dag.metrics"))["nodes_succeeded"] == 2
    assert user.read("flow.dag.dagman.out").endswith("EXITING WITH STATUS 0\n")


def test_status_gives_each_cause_and_a_second_run_does_the_rest(user):
    dag = """
        JOB good node.sub
        JOB unfit {
            executable = node.sh
            request_memory = $ENV(MEMORY)
            arguments = unfit
        }
        JOB unready node.sub
        SCRIPT PRE unready ready.sh
        SUBDAG EXTERNAL inner inner.dag DIR sub
        JOB last node.sub
        PARENT good unfit unready inner CHILD last
    """
    user.prepare(dag)
    user.script("ready.sh", '[ -e "$WORK/fixed" ] || { echo no data yet >&2; exit 4; }')
    user.write(
        "sub/inner.dag", "JOB ok job.sub\nJOB deep job.sub\nPARENT ok CHILD deep\nRETRY deep 1"
    )
    user.write("sub/job.sub", "executable = job.sh\narguments = $(JOB)\nerror = $(JOB).err\nqueue")
    user.script("sub/job.sh", 'echo $1 >> "$WORK/trace"; [ $1 = ok ] || "$WORK/ready.sh"')
    assert user.run_dag("-insert_env", "MEMORY=12 parsecs") == 1
    shown = user.run("htcondor", "dag", "status", "flow.dag")
    assert "5 nodes: 1 done, 3 failed, 1 blocked by a failure" in shown
    assert "Node unfit failed: it could not be submitted: flow.dag:3: its description:2" in shown
    assert "Node unready failed: its PRE script exited with code 4: no data yet" in shown
    assert "\n  Node deep failed 2 times: job " in shown
    assert "exited with code 4\n    sub/deep.err ends: no data yet" in shown
    assert user.read("flow.dag.rescue001").endswith("\nDONE good\n")
    user.write("fixed")
    user.write("trace")
    assert user.run_dag("-insert_env", "MEMORY=12") == 0
    assert sorted(user.trace()) == ["deep", "last", "unfit", "unready"]
    user.write("trace")
    assert user.run_dag("-f", "-insert_env", "MEMORY=12") == 0
    assert len(user.trace()) == 6
    assert (user.work / "flow.dag.rescue001.old").exists()


def test_status_tells_of_a_script_that_cannot_start_and_a_job_that_never_will(user):
    user.prepare('JOB a node.sub\nSCRIPT PRE a pre.sh\nJOB b node.sub\nVARS b request_cpus="99"')
    user.write("pre.sh", b"#!/bin/sh\r\ntrue\r\n").chmod(0o755)
    result = user.attempt("condor_submit_dag", "flow.dag")
    assert "flow.dag:2: the script pre.sh cannot run: it has Windows line ends" in result.stderr
    job = result.stdout.partition("to cluster ")[2].partition(".")[0]
    wanted = ("cannot run pre.sh: it has Windows line ends. Fix that with: sed", "Node b: job")
    until(lambda: all(map(user.run("htcondor", "dag", "status", job).__contains__, wanted)))
    assert "What to do: condor_qedit" in user.run("htcondor", "dag", "status", job)
    assert f"htcondor dag status {job}" in user.run("kuntur", "why", job)
    user.run("condor_rm", job)
    user.finish(job)


def test_the_queue_shows_a_dag_and_its_throttle_can_be_edited(user):
    user.prepare("JOB a none NOOP\nSUBDAG EXTERNAL b inner.dag\nJOB c node.sub", "await go")
    user.write("inner.dag", "JOB d node.sub")
    job = user.submit_dag("-MaxJobs", "1", "flow.dag")
    user.wait_trace("d")
    assert "in the queue already" in user.attempt("condor_submit_dag", "flow.dag").stderr
    tree = [line[9:].split("  1")[0] for line in user.run("condor_q", "-dag", job).splitlines()]
    assert [line[:6].rstrip() for line in tree[5:7]] == [" |-b", "   |-d"]
    assert user.trace() == ["d"]
    user.run("condor_qedit", job, "DAGMan_MaxJobs", "2")
    user.wait_trace("c")
    shown = user.run("condor_q").splitlines()
    assert shown[4].split()[1] == f"flow.dag+{job}"
    assert shown[4].split()[4:8] == ["1", "2", "_", "4"]
    assert shown[6].startswith("Total for query: 2 jobs;")
    user.write("go")
    assert user.finish(job)["ExitCode"] == 0


def test_a_halted_dag_starts_nothing_until_it_is_resumed(user):
    user.prepare("JOB a node.sub\nJOB b node.sub\nPARENT a CHILD b", "await go")
    job = user.submit_dag("flow.dag")
    user.wait_trace("a")
    user.run("htcondor", "dag", "halt", job)
    user.write("go")
    until(lambda: "Node a job completed" in user.read("flow.dag.dagman.out"))
    shown = user.run("kuntur", "dag", "status", job)
    assert "is halted" in shown and "1 done, 1 ready" in shown
    user.run("htcondor", "dag", "resume", job)
    assert user.finish(job)["ExitCode"] == 0


def test_removal_stops_jobs_and_scripts_and_runs_final(user):
    dag = """
        JOB a node.sub
        JOB b node.sub
        SCRIPT PRE b node.sh script
        FINAL z node.sub
        VARS z extra="$(DAG_STATUS)"
    """
    user.prepare(dag, "[ $1 = z ] || await never")
    job = user.submit_dag("flow.dag")
    user.wait_trace("a")
    user.wait_trace("script")
    user.run("condor_rm", job)
    assert user.finish(job)["JobStatus"] == 3
    assert user.trace()[2:] == ["z 4"]
    assert user.run("condor_q", "-af", "ClusterId") == ""
    assert (user.work / "flow.dag.rescue001").exists()


@pytest.mark.parametrize(
    ("dag", "options", "message"),
    [
        ("JOB a x.sub\nJOB b x.sub", "", "flow.dag:1: the submit file x.sub of a, b does not"),
        ("JOB a flow.dag", "", "flow.dag:1: 'JOB a flow.dag' is neither"),
        ("SUBDAG EXTERNAL a flow.dag", "", "sub-DAGs run each other without end"),
        ("SUBDAG EXTERNAL a node.sub", "", "node.sub:1: 'executable' is not a keyword"),
        ("JOB a node.sh", "", "node.sh:3: "),
        ("JOB a /dev/null", "", "flow.dag:1: /dev/null has no queue statement"),
        ("JOB a node.sub\nPARENT a CHILD b,c", "", "put blanks between names"),
        ("# nothing", "", "the DAG has no nodes"),
        ("JOB a node.sub", "-maxjobs few", "-maxjobs takes a whole number"),
        ("JOB a node.sub", "-dorescuefrom 2", "flow.dag.rescue002 does not exist"),
        ("JOB a node.sub\nSET_JOB_ATTR X = (", "", "flow.dag"),
    ],
)
def test_a_bad_dag_is_refused_and_leaves_no_file(user, dag, options, message):
    user.prepare(dag)
    result = user.attempt("condor_submit_dag", *options.split(), "flow.dag")
    assert result.returncode == 1 and message in result.stderr, result.stderr
    assert not list(user.work.glob("flow.dag.*"))


def test_a_dag_in_another_folder_whose_lock_is_tidied_away(user):
    user.write("sub/job.sub", "executable = /bin/true\nqueue")
    user.write("sub/f.dag", "JOB a job.sub\nSCRIPT POST a rm f.dag.lock")
    assert "add -usedagdir" in user.attempt("condor_submit_dag", "sub/f.dag").stderr
    job = user.submit_dag("-usedagdir", "sub/f.dag")
    assert user.finish(job, "sub/f.dag.dagman.log")["ExitCode"] == 0


def test_files_that_nodes_write_and_a_dag_submitted_by_its_submit_file(user):
    user.prepare("JOB a node.sub\nSUBDAG EXTERNAL b late.dag\nJOB c late.sub\nPARENT a CHILD b c")
    user.write("flow.dag", user.read("flow.dag") + "\nSCRIPT POST a write.sh")
    user.script("write.sh", "cp node.sub late.sub; echo JOB d late.sub > late.dag")
    user.run("condor_submit_dag", "-no_check", "-no_submit", "flow.dag")
    job = user.run("condor_submit", "-terse", "flow.dag.condor.sub").partition(".")[0]
    assert user.finish(job)["ExitCode"] == 0
    assert sorted(user.trace()) == ["a", "c", "d"]


def test_a_hold_script_runs_and_a_removed_factory_fails_its_node(user):
    user.prepare("JOB a held.sub\nSCRIPT HOLD a node.sh held $JOB")
    policy = 'periodic_hold = true\nperiodic_hold_reason = "no licence"\nmax_materialize = 1'
    user.write("held.sub", f"executable = node.sh\n{policy}\nqueue 5")
    job = user.submit_dag("flow.dag")
    user.wait_trace("held a")
    shown = user.run("htcondor", "dag", "status", job)
    assert ".0 is held: no licence" in shown
    user.run("condor_rm", shown.partition("Node a: job ")[2].partition(".")[0])
    assert user.finish(job)["ExitCode"] == 1
    assert "was removed\n  via condor_rm" in user.run("htcondor", "dag", "status", job)


def test_an_abort_gives_its_code_and_an_older_rescue_file_can_be_chosen(user):
    user.prepare(
        "JOB a node.sub\nJOB b node.sub\nPARENT a CHILD b\nABORT-DAG-ON b 3 RETURN 7", "exit 3"
    )
    user.write("flow.dag.rescue001", "# As HTCondor writes it.\nDONE a\nRETRY b 1\n")
    user.write("flow.dag.rescue002", "DONE a\nDONE b\n")
    assert user.run_dag("-DoRescueFrom", "1") == 7
    assert user.trace() == ["b"]
    assert user.read("flow.dag.rescue002.old") == "DONE a\nDONE b\n"
    assert user.read("flow.dag.rescue002").endswith("#   b,<ENDLIST>\n\nDONE a\n")


def test_nodes_that_are_ready_together_each_run_once(user):
    names = [f"n{n}" for n in range(50)]
    user.prepare(
        "".join(f"JOB {name} node.sub\n" for name in names) + 'VARS n7 +Owner="\\"other\\""'
    )
    assert user.run_dag("-maxidle", "40") == 1
    assert sorted([*user.trace(), "n7"]) == sorted(names)
    assert "for another user" in user.run("htcondor", "dag", "status", "flow.dag")


def test_the_warnings_of_nodes_are_shown_and_like_ones_are_counted(user):
    names = ["alpha", "beta", "gamma", "delta", "omega"]
    nodes = "".join(f'JOB {name} {name}.sub\nVARS {name} spare="1"\n' for name in names)
    user.prepare(f"{nodes}JOB clean node.sub\nSUBDAG EXTERNAL in in.dag\n")
    user.write("in.dag", "JOB odd odd.sub")
    for name in names:
        user.write(f"{name}.sub", f"executable = /bin/true\noutput = {name}\nqueue 2")
    user.write("odd.sub", "executable = /bin/true\nreqest_memory = 10\nqueue")
    assert user.run_dag() == 0
    status = user.run("htcondor", "dag", "status", "flow.dag").splitlines()
    first, second, odd = [line for line in status if "WARNING" in line]
    assert first.startswith("WARNING: Node alpha: alpha.sub:2: ")
    assert second.endswith("(and 3 more like it)")
    assert "Node odd" in odd and "request_memory" in odd
    out = user.read("flow.dag.dagman.out")
    assert all(line in out for line in (first, second, odd)) and out.count("WARNING") == 4


def test_nodes_know_when_the_outermost_dag_was_submitted(user):
    user.prepare("SUBDAG EXTERNAL in in.dag\nSCRIPT PRE in /bin/sleep 1")
    user.write("in.dag", "JOB innermost node.sub")
    own = user.finish(user.submit_dag("flow.dag"))
    [ad] = user.ads("condor_history", "-const", 'DAGNodeName == "innermost"')
    assert ad["KunturBatchTime"] == own["QDate"]
