"""USER_JOB_WRAPPER and the job hooks, on a real pool."""

import psutil
import pytest
from pools import Pool, until

HELD = 5


@pytest.fixture
def site(user):
    """The module's pool, whose settings are as new for each test."""
    before = user.config.read_text()
    user.run("kuntur", "up")
    yield user
    user.attempt("condor_rm", "-all")
    user.config.write_text(before)


def apply(site, text="", **programs):
    """Reconfigure with `text`, and with a script for each setting in `programs`."""
    for name, body in programs.items():
        site.script(name, body)
        site.configure(f"{name} = {site.work / name}")
    mark = f"{site.work.name} {len(site.config.read_text())}"
    site.configure(f'{text}\nSTARTD_ATTRS = Mark\nMark = "{mark}"')
    site.run("condor_reconfig")
    until(lambda: mark in site.run("condor_status", "-af", "Mark"), "the new settings")


def submit(site, body="echo ran", more="", queue="queue"):
    site.script("job", body)
    return site.submit(f"executable = job\noutput = out\nlog = log\n{more}\n{queue}")


def hold_of(site, job):
    ad = site.wait_status(job, HELD)
    assert not site.read("out")
    return ad["HoldReasonCode"], ad["HoldReasonSubCode"], ad["HoldReason"]


FORCED = "STARTER_JOB_HOOK_KEYWORD = site"
WRAPPER = 'echo "$1" >>"$WORK/wrapped"; export WRAPPED=yes; exec "$@"'


def test_the_wrapper_starts_every_job_and_every_restart(site):
    apply(site, USER_JOB_WRAPPER=WRAPPER)
    site.wait_gone(site.submit("executable = /bin/true\nqueue 60"))  # Most are prefetched.
    assert site.read("wrapped") == "/bin/true\n" * 60
    body = 'echo "$WRAPPED $1"; [ -e state ] || { touch state; exit 85; }'
    more = "checkpoint_exit_code = 85\narguments = \"'a  b'\"\nshould_transfer_files = yes"
    site.wait_gone(submit(site, body, more))
    assert site.read("out") == "yes a  b\n" * 2


def test_the_wrapper_starts_shells_and_each_node_of_a_parallel_job(site):
    apply(
        site, USER_JOB_WRAPPER=WRAPPER, SITE_HOOK_PREPARE_JOB='echo >>"$WORK/hooked"', text=FORCED
    )
    more = 'universe = parallel\nmachine_count = 2\n+ParallelShutdownPolicy = "WAIT_FOR_ALL"'
    job = submit(site, 'echo $WRAPPED >>"$WORK/nodes"; await go', more)
    until(lambda: site.read("nodes") == "yes\nyes\n")
    assert site.read("hooked") == "\n\n"
    assert site.run("condor_ssh_to_job", job, "echo $WRAPPED") == "yes\n"


def test_a_jobs_variables_run_no_code_inside_the_wrapper(site):
    site.write("wrapper", '#!/bin/bash\nexport WRAPPED=yes\nexec "$@"\n').chmod(0o755)
    apply(site, f"USER_JOB_WRAPPER = {site.work}/wrapper")
    early = site.write("early", 'exec "$@"')
    site.wait_gone(submit(site, "echo $WRAPPED $BASH_ENV", f'environment = "BASH_ENV={early}"'))
    assert site.read("out") == f"yes {early}\n"


@pytest.mark.parametrize(
    "programs",
    [
        {"USER_JOB_WRAPPER": 'echo not today >"$_CONDOR_WRAPPER_ERROR_FILE"; exit 1'},
        {"A_HOOK_PREPARE_JOB": "echo HookStatusCode = 300; echo not today >&2"},
    ],
)
def test_a_refused_job_waits_in_the_queue(site, programs):
    apply(site, **programs)
    job = submit(site, more='+HookKeyword = "a"')
    until(lambda: "not today" in site.read("log"))
    ad = site.wait_status(job, 1)
    assert ad["KunturAvoids"]  # So that it is not tried again at once.
    assert not site.read("out")


@pytest.mark.parametrize(
    ("setting", "code"),
    [("USER_JOB_WRAPPER", 6), ("SITE_HOOK_PREPARE_JOB", 19), ("SITE_HOOK_JOB_EXIT", 19)],
)
def test_a_program_that_is_missing_or_that_others_can_change_holds_the_job(site, setting, code):
    apply(site, FORCED if "HOOK" in setting else "", **{setting: 'exec "$@"'})
    program = site.work / setting
    for spoil, said in (
        (lambda: site.work.chmod(0o777), f"other users can write to {site.work}."),
        (lambda: program.chmod(0o757), f"other users can write to {program}."),
        (program.unlink, "there is no such file"),
    ):
        spoil()
        found, _, reason = hold_of(site, submit(site))
        assert (found, setting in reason, said in reason) == (code, True, True), reason


@pytest.mark.parametrize(
    ("kind", "body", "subcode", "said"),
    [
        ("PREPARE_JOB", "echo no licence >&2; exit 3", 3, "status 3: no licence"),
        ("PREPARE_JOB_BEFORE_TRANSFER", "kill -9 $$", -9, "signal 9"),
        ("PREPARE_JOB", "echo 'HookStatusCode=42\nHookStatusMessage = \"No.\"'", 42, "42: No."),
        ("PREPARE_JOB", "echo 'Cmd = \"open'", 0, "it printed"),
        ("PREPARE_JOB_BEFORE_TRANSFER", "await never", 0, "did not end in 2 s"),
    ],
)
def test_a_failed_prepare_hook_holds_the_job_whatever_its_keyword(site, kind, body, subcode, said):
    hooks = {f"SITE_HOOK_{kind}": body, "OTHER_HOOK_PREPARE_JOB": "true"}
    apply(site, f"{FORCED}\nSITE_HOOK_{kind}_TIMEOUT = 2", **hooks)
    code, found, reason = hold_of(site, submit(site, more='+HookKeyword = "other"'))
    assert (code, found, said in reason) == (19, subcode, True), reason


def test_a_job_chooses_among_the_hooks_that_exist(site):
    hooks = {f"{name}_HOOK_PREPARE_JOB": f"echo 'Args = \"{name}\"'" for name in ("A", "B")}
    apply(site, "STARTER_DEFAULT_JOB_HOOK_KEYWORD = a", **hooks)
    more = 'output = $(word).out\narguments = "own"\n+HookKeyword = "$(word)"'
    site.wait_gone(submit(site, "echo $1", more, "queue word in (b, unknown)"))
    assert (site.read("b.out"), site.read("unknown.out")) == ("B\n", "A\n")


def test_hooks_come_in_order_and_their_updates_apply(site):
    site.write("data", "given\n")
    site.write("extra", "added\n")
    site.script(
        "other", 'cat extra; echo "$1 $SITE"; grep -c "^Seen = 1" "$_CONDOR_JOB_AD"; exit 4'
    )
    apply(
        site,
        f"{FORCED}\nSITE_HOOK_PREPARE_JOB_ARGS = 'one word'",
        SITE_HOOK_PREPARE_JOB_BEFORE_TRANSFER="""
            [ ! -e data ] && [ -z "$OWN" ] && echo 'TransferInput = "data,extra"'""",
        SITE_HOOK_PREPARE_JOB=r"""
            grep -q '^TransferInput = "data,extra"' && [ -e data ] || exit
            echo Preparing...
            echo "Cmd = \"$WORK/other\""; echo "Arguments = \"'$1'\""; echo Seen = 1
            echo 'Environment = "SITE=lab"'; echo 'HookStatusMessage = "Welcome"'
            echo HookStatusCode = 0; exit 1""",
        SITE_HOOK_JOB_EXIT='{ echo "$1"; grep -E "^(ExitCode|Seen) " | sort; } >report; exit 1',
    )
    more = "should_transfer_files = yes\ntransfer_input_files = data\nenvironment = OWN=1"
    [ad] = site.wait_gone(submit(site, more=more))
    assert (ad["ExitCode"], site.read("out")) == (4, "added\none word lab\n1\n")
    assert site.read("report") == "exit\nExitCode = 4\nSeen = 1\n"
    until(lambda: "Welcome" in site.read("log"))


@pytest.mark.parametrize(
    ("command", "word"),
    [("condor_rm", "remove"), ("condor_hold", "hold"), ("condor_vacate_job", "evict")],
)
def test_the_update_hook_sees_a_running_job_and_the_exit_hook_why_it_ended(site, command, word):
    apply(
        site,
        f"{FORCED}\nSTARTER_INITIAL_UPDATE_INTERVAL = 0.1\nSTARTER_UPDATE_INTERVAL = 0.1",
        SITE_HOOK_UPDATE_JOB_INFO='grep ^JobState >>"$WORK/updates"',
        SITE_HOOK_JOB_EXIT='echo "$1" >>"$WORK/ends"',
    )
    job = submit(site, "await never")
    until(lambda: site.read("updates").count('JobState = "Running"') > 1)
    site.run(command, job)
    assert until(lambda: site.read("ends")).split()[0] == word


def test_a_hung_exit_hook_loses_no_result(site):
    apply(site, f"{FORCED}\nSITE_HOOK_JOB_EXIT_TIMEOUT = 0.2", SITE_HOOK_JOB_EXIT="await never")
    site.wait_gone(submit(site, more="should_transfer_files = yes"))
    assert site.read("out") == "ran\n"
    until(lambda: "SITE_HOOK_JOB_EXIT_TIMEOUT" in site.read("log"))


def test_removing_a_job_ends_its_prepare_hook(site):
    hook = 'touch "$WORK/begun"; await never'
    apply(site, FORCED, SITE_HOOK_PREPARE_JOB=hook, SITE_HOOK_JOB_EXIT='echo $1 >"$WORK/end"')
    job = submit(site)
    until((site.work / "begun").exists)
    site.run("condor_rm", job)
    site.wait_gone(job)
    assert until(lambda: site.read("end")) == "remove\n"
    assert not site.read("out")


def test_nothing_that_a_hook_starts_outlives_the_job(site):
    leave = 'setsid sleep 300 & echo $! >>"$WORK/left"'
    hooks = {"SITE_HOOK_PREPARE_JOB": f"{leave}; exit 1"}
    apply(site, FORCED, SITE_HOOK_JOB_EXIT=f'{leave}; echo $1 >"$WORK/end"', **hooks)
    hold_of(site, submit(site))
    pids = site.read("left").split()
    assert (site.read("end"), len(pids)) == ("evict\n", 2)
    until(lambda: not any(psutil.pid_exists(int(pid)) for pid in pids))


def test_no_part_of_a_refused_edit_reaches_a_runner(site):
    apply(site, "ENABLE_URL_TRANSFERS = false")
    site.configure("ENABLE_URL_TRANSFERS = true\nNO_JOB_NETWORKING = true")
    assert site.attempt("condor_reconfig").returncode
    more = f"should_transfer_files = yes\ntransfer_input_files = file://{site.write('data')}"
    site.run("condor_qedit", job := submit(site, more=more), "Requirements", "true")
    assert "ENABLE_URL_TRANSFERS is false" in hold_of(site, job)[2]


def test_a_keyword_with_no_hook_stops_the_start(tmp_path):
    pool = Pool(tmp_path, f"{FORCED}\nOTHER_HOOK_PREPARE_JOB = /bin/false\n")
    said = pool.attempt("kuntur", "up").stderr
    pool.config.write_text("")
    pool.close()
    assert "pool.conf:4: STARTER_JOB_HOOK_KEYWORD is site, but no hook has that keyword" in said


CHIRPS = {
    "io": "fetch $WORK/job copy",
    "update": "set_job_attr A 1",
    "ulog": "ulog hello",
    "delayed": "set_job_attr_delayed ChirpA 1",
    "any": "set_job_attr_delayed B 1",
    "read": "get_job_attr Owner",
}


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("ENABLE_CHIRP = false", ""),
        ("ENABLE_CHIRP_IO = false", "update ulog delayed any read"),
        ("ENABLE_CHIRP_UPDATES = false", "io delayed read"),
        ("ENABLE_CHIRP_DELAYED = false", "io update ulog read"),
        ("CHIRP_DELAYED_UPDATE_PREFIX = b, X*", "io update ulog any read"),
    ],
)
def test_the_switches_for_chirp(site, line, allowed):
    apply(site, line)
    body = "\n".join(
        f"condor_chirp {how} >/dev/null && echo {name}" for name, how in CHIRPS.items()
    )
    site.wait_gone(submit(site, body, "+WantIOProxy = true\nshould_transfer_files = yes"))
    assert site.read("out").split() == allowed.split()
    until(lambda: f"was refused: on this machine, {line.split()[0]} " in site.read("log"))
    assert set(site.run("condor_status", "-af", "HasIOProxy").split()) == {
        str(bool(allowed)).lower()
    }


@pytest.mark.parametrize("setting", ["ENABLE_SSH_TO_JOB", "SCHEDD_ENABLE_SSH_TO_JOB"])
def test_shells_are_refused_also_in_a_job_that_already_runs(site, setting):
    apply(site)
    closed = submit(site, "echo ran; await never")
    friendly = site.submit("executable = job\n+Friend = true\nqueue")
    assert site.run("condor_ssh_to_job", "-auto-retry", closed, "echo in") == "in\n"
    apply(site, f"{setting} = Friend")
    refused = site.attempt("condor_ssh_to_job", closed, "echo in")
    assert (refused.stdout, f"since {setting} = Friend" in refused.stderr) == ("", True)
    assert site.run("condor_ssh_to_job", "-auto-retry", friendly, "echo in") == "in\n"
    until(lambda: site.run("condor_tail", closed) == "ran\n")
    refused = site.attempt("condor_submit", "-interactive", stdin="echo inside\n")
    assert (refused.returncode, "inside" in refused.stdout) == (1, False)
    assert f"since {setting} = Friend" in refused.stderr


def test_urls_are_refused_whatever_the_job_asks_for(site):
    apply(site, "ENABLE_URL_TRANSFERS = false")
    names = "HasFileTransferPluginMethods", "HasJobTransferPlugins"
    assert set(site.run("condor_status", "-af", *names).split()) == {"false"}
    more = f"should_transfer_files = yes\ntransfer_input_files = file://{site.write('data')}"
    job = submit(site, more=more)
    assert "ENABLE_URL_TRANSFERS" in site.attempt("condor_submit", "job.sub").stderr
    assert "ENABLE_URL_TRANSFERS" in site.run("kuntur", "why", job)
    site.run("condor_qedit", job, "Requirements", "true")
    code, _, reason = hold_of(site, job)
    assert (code, "ENABLE_URL_TRANSFERS is false" in reason) == (13, True)
