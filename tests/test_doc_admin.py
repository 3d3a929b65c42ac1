"""The manual's settings are valid, its command lines parse, and its administration examples run."""

import re
import shlex
from pathlib import Path

import pytest
from loopback import Machines, free_ports

from kuntur import config
from kuntur.admission import Rules
from kuntur.cli import main
from kuntur.cli.arguments.options import Command
from kuntur.config import validation
from kuntur.errors import KunturError
from kuntur.host.membership import Membership
from kuntur.net import ports
from kuntur.scheduler.settings import Settings

PROJECT = Path(__file__).parent.parent
DOCS = PROJECT / "docs"
PAGES = [PROJECT / "README.md", *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SETTING = re.compile(r"[A-Z]{2}\w+ @?= ?\S|use (POLICY|FEATURE) :")
PROGRAM = re.compile(r"kuntur|htcondor|condor_[a-z_]+")
HEAD = Membership("head", "manager", "", [], "", "127.0.0.1:9618")


def blocks(page, *languages):
    return [text for kind, text in BLOCK.findall((DOCS / page).read_text()) if kind in languages]


def spans(page):
    """The pieces of code inside a page's sentences and tables."""
    prose = BLOCK.sub("", page.read_text()).replace(r"\|", "|")
    return [span.replace("\n", " ") for span in re.findall("`([^`]+)`", prose)]


def cases(find):
    """A test case for each text that `find` returns for a page."""
    found = [
        pytest.param(text, id=f"{page.stem}: {text.splitlines()[0][:50]}")
        for page in PAGES
        for text in dict.fromkeys(find(page))
    ]
    assert found
    return found


def settings_on(page):
    if page.parent.name == "admin":
        found = [*blocks(page, ""), *filter(SETTING.match, spans(page))]
        return [text for text in found if not re.search(r"\b(N|FILE)\b", text)]  # Placeholders.
    return [text for text in blocks(page, "", "ini") if any(map(SETTING.match, text.splitlines()))]


def check_settings(text, directory):
    """Check a configuration as the head of a pool does, on a large machine."""
    file = directory / "kuntur.conf"
    file.write_text(f"NUM_CPUS = 16\nMEMORY = 65536\n{text}")
    loaded = config.load({"KUNTUR_CONFIG": str(file), "_CONDOR_DETECTED_CPUS": "16"})
    validation.check(loaded)
    ports.check(HEAD, loaded)
    Settings.from_config(loaded)
    Rules(loaded)
    if warnings := validation.warnings(loaded):
        raise KunturError("\n".join(warnings))


@pytest.mark.parametrize("text", cases(settings_on))
def test_settings_are_valid_and_have_an_effect(text, tmp_path):
    check_settings(text, tmp_path)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("METRICS_ADDRESS = 9619", "itself uses port"),
        ("METRIC_ADDRESS = 9620", "no such setting"),
        ("NUM_SLOTS = many", "NUM_SLOTS"),
        ("SLOT_TYPE_1 = cpus=75%\nNUM_SLOTS_TYPE_1 = 2", "Cpus"),
        ("JOB_TRANSFORM_NAMES = A\nJOB_TRANSFORM_A = SETT B 1", "SETT"),
    ],
)
def test_wrong_settings_would_be_found(text, cause, tmp_path):
    with pytest.raises(KunturError, match=cause):
        check_settings(text, tmp_path)


def commands_on(page):
    """Kuntur's commands in a page's examples and sentences."""
    lines = "".join(blocks(page, "sh", "console", "bat", "")).replace("\\\n", "").splitlines()
    lines += spans(page) if page.name != "differences.md" else []  # It names what is missing.
    for line in lines:
        if re.match(rf"(\$ )?({PROGRAM.pattern}) ", line):
            words = shlex.shlex(line.removeprefix("$ "), posix=True, punctuation_chars="|&;<>")
            words.whitespace_split = True
            for command in re.split(r"\0[|&;<>]+\0", "\0".join(words)):
                if PROGRAM.fullmatch(command.split("\0")[0]):
                    yield shlex.join(command.split("\0"))


class ParsedError(Exception):
    """Stops a command when its options have been accepted, before it does anything."""


@pytest.fixture
def parse(monkeypatch, tmp_path):
    """Give a command line to the command's own parser."""
    real = Command.parse

    def parse_and_stop(*arguments, **options):
        real(*arguments, **options)
        raise ParsedError

    def parse(line):
        program, *arguments = shlex.split(line)
        if arguments[:1] in (["mpirun"], ["rsh"]):
            return  # Their arguments are for another program.
        try:
            assert main._run(program, arguments) == 0  # A noun without a verb prints its help.
        except (ParsedError, SystemExit):
            pass
        except KunturError as error:
            # A sentence may name an option without its value, as in `condor_q -af`.
            if not (arguments[-1].startswith("-") and " needs " in error.cause):
                raise

    monkeypatch.setattr(Command, "parse", parse_and_stop)
    monkeypatch.setenv("KUNTUR_HOME", str(tmp_path))
    monkeypatch.setenv("KUNTUR_CONFIG", "ONLY_ENV")
    return parse


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_command_lines_are_accepted(page, parse):
    refused = {}
    for line in commands_on(page):
        try:
            parse(line)
        except KunturError as error:
            refused[line] = error.cause
    assert not refused


@pytest.mark.parametrize(
    "line", ["kuntur upp", "kuntur up -reboot", "kuntur slurm start main -most 3", "condor_q -x1"]
)
def test_a_wrong_command_line_would_be_found(line, parse, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"```sh\nkuntur ps && {line}   # a comment\n```\n")
    assert list(commands_on(page)) == ["kuntur ps", line]
    with pytest.raises(KunturError, match="there is no"):
        parse(line)


def shell(machine, script):
    return machine.run("sh", "-ec", script)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A head that runs no jobs and one worker, made with the commands of the set-up page."""
    on_head, on_worker, _install, _job, second_shell = blocks("admin/setup.md", "sh")
    with Machines(tmp_path_factory.mktemp("site")) as machines:
        head, worker = machines.new("head", "START = false"), machines.new("unused")
        head.run("kuntur", "up")  # The reader has done the tutorial.
        address = f"127.0.0.1:{free_ports()} -personal"  # The tests may run as root.
        invite = shell(head, on_head.replace("head.example.org ", f"{address} ")).splitlines()[-1]
        worker.env["HOME"] = str(worker.work)
        worker.home = worker.work / "second-machine"
        shell(worker, second_shell + re.sub("kuntur join .*", invite, on_worker))
        worker.env["KUNTUR_HOME"] = str(worker.home)
        yield head


def test_a_sweep_runs_on_the_worker(site):
    shell(site, blocks("admin/setup.md", "sh")[3])
    [output] = site.work.glob("echo.logs/*.3.out")
    assert output.read_text() == "hello from task 3\n"


def test_the_tutorials_workflow_runs_on_the_worker(site):
    [script], [submit], [dag] = (blocks("start/tutorial.md", kind) for kind in ("sh", "ini", ""))
    site.write("count.sh", script).chmod(0o755)
    site.write("count.sub", submit)
    site.write("total.dag", dag)
    for name in "abc":
        site.write(f"{name}.txt", "two words")
    shell(site, "condor_submit_dag total.dag; condor_wait total.dag.dagman.log")
    assert site.read("total") == "6\n"


def test_a_factor_is_set(site):
    shell(site, blocks("admin/fair-share.md", "sh")[0])
    assert re.search(r"^ana@\S+ +\S+ +500\.00", site.run("condor_userprio", "-allusers"), re.M)


def test_health_and_metrics_are_served(site):
    port = str(free_ports())
    [setting], (commands, _) = (blocks("admin/monitoring.md", kind) for kind in ("", "sh"))
    site.configure(setting.replace("9620", port))
    # curl may not be installed.
    curl = """curl() { python -c "import urllib.request as r; print(r.urlopen('$1').read())"; }\n"""
    printed = shell(site, f"export no_proxy='*'; {curl}{commands.replace('9620', port)}")
    assert '"status": "ok"' in printed and "kuntur_jobs{" in printed


def test_a_backup_is_restored(site):
    backup, _replace_head, restore = blocks("admin/backups.md", "sh")
    before = site.submit("executable = /bin/true\nhold = true\nqueue")
    shell(site, backup)
    site.submit("executable = /bin/true\nhold = true\nqueue")
    shell(site, restore)
    assert site.run("condor_q", "-af", "ClusterId") == f"{before}\n"
    site.run("condor_rm", before)


def test_the_commands_of_an_upgrade_restart_the_daemons(site):
    [commands] = blocks("admin/upgrades.md", "sh")
    before = site.daemons()["manager"]
    shell(site, re.sub(r".*pip install.*", "", commands))  # tests/installed does real upgrades.
    assert site.daemons()["manager"] != before
    assert (site.work / "before-upgrade.sqlite").exists()


def test_a_member_is_revoked(site, tmp_path):
    with Machines(tmp_path) as machines:
        machines.new("old-laptop").run(*site.invite())
        shell(site, blocks("admin/security.md", "sh")[0])
    assert re.search(r"old-laptop +worker +revoked", site.run("kuntur", "members"))
