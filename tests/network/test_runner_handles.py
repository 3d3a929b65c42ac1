"""When a shared host's agent has an account swept. The root helper is played by the test."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from kuntur import config
from kuntur.agent.machine.description import MachineDescription
from kuntur.agent.protocol import RUNNER_PROTOCOL, RunList
from kuntur.agent.supervisor import runner_handle, runners
from kuntur.errors import KunturError
from kuntur.host import accounts
from kuntur.host.home import Home
from kuntur.model.runs import ForgetRun, StartRun
from kuntur.net import children


class Runner:
    """The agent's end of a runner's link."""

    def __init__(self):
        self.orders, self.dead = [], asyncio.Event()
        self.send = self.orders.append

    async def batches(self):
        yield [RunList(RUNNER_PROTOCOL, [])]
        await self.dead.wait()


@pytest.fixture
def on_host(tmp_path, monkeypatch):
    home = Home(str(tmp_path))
    home.create()
    (tmp_path / "users").mkdir()
    (tmp_path / "token").write_text("secret")
    (tmp_path / "conf").write_text("SINGULARITY =\nDOCKER =\nJAVA =\n")
    machine = MachineDescription(config.load({"KUNTUR_CONFIG": str(tmp_path / "conf")}), home)
    host = SimpleNamespace(sweeps=[], runner=None, fails=False)

    async def helper(verb, account, word, number):
        if verb == "start":
            host.runner = Runner()
            host.tasks.create_task(host.runners.handles[account, number].serve(host.runner))
            await asyncio.sleep(0)
            return 1 << 30  # No process has it.
        host.sweeps.append("begun")
        if host.fails:
            raise KunturError("the root helper is not running")
        if host.runner:
            host.runner.dead.set()
        await asyncio.sleep(0.02)
        host.sweeps.append("ended")
        return 0

    for module in (runner_handle, children):
        monkeypatch.setattr(module, "ask_helper", helper)
    monkeypatch.setattr(runners, "IDLE_SECONDS", 0.05)
    monkeypatch.setattr(runner_handle, "RETRY_SECONDS", 0.01)

    async def play(story):
        with contextlib.suppress(asyncio.CancelledError):
            async with asyncio.timeout(30), asyncio.TaskGroup() as host.tasks:
                parts = lambda: machine, lambda _: None, lambda: None
                host.runners = runners.Runners(home, *parts, host.tasks)
                await story(host)
                asyncio.current_task().cancel()
                await asyncio.Future()

    return lambda story: asyncio.run(play(story))


async def when(probe):
    while not probe():  # noqa: ASYNC110
        await asyncio.sleep(0.001)


def start(run):
    return StartRun(run, "a stranger", {}, {})


def test_a_runner_retires_when_idle_and_no_two_sweeps_overlap(on_host):
    async def story(host):
        host.runners.handle_order(first := start(1))
        await when(lambda: host.runner and first in host.runner.orders)
        await asyncio.sleep(3 * runners.IDLE_SECONDS)
        assert not host.runner.dead.is_set()
        host.runners.handle_order(ForgetRun(1))
        await when(host.runner.dead.is_set)
        host.runners.handle_order(second := start(2))  # In the middle of the retiring sweep.
        await when(lambda: second in host.runner.orders and not host.runner.dead.is_set())
        host.runners.handle_order(ForgetRun(2))
        await when(lambda: not host.runners.handles)
        assert host.sweeps == ["begun", "ended"] * (len(host.sweeps) // 2)

    on_host(story)


def test_the_last_guests_runner_gets_no_job_while_the_account_cannot_be_swept(on_host):
    async def story(host):
        host.fails, old = True, Runner()
        old.dead.set()
        host.runners.handle_order(start(1))
        await when(lambda: host.sweeps)
        await host.runners.held[1].serve(old)
        assert old.orders == []

    on_host(story)


@pytest.mark.parametrize(
    ("text", "user", "account"),
    [
        ("UID_DOMAIN = *", "ada@campus", "ada"),
        ("UID_DOMAIN = *", "root@campus", ""),
        ("UID_DOMAIN = lab", "ada@*", ""),
        ("UID_DOMAIN = campus", "ada@campus", "ada"),
        ("UID_DOMAIN = campus\nSTARTER.STARTER_ALLOW_RUNAS_OWNER = false", "ada@campus", ""),
    ],
)
def test_the_machine_decides_who_runs_as_the_owner(tmp_path, monkeypatch, text, user, account):
    (tmp_path / "conf").write_text(text)
    settings = config.load({"KUNTUR_CONFIG": str(tmp_path / "conf")})
    machine = MachineDescription(settings, home := Home(str(tmp_path)))
    uids = {"ada": 4000, "root": 0}
    monkeypatch.setattr(accounts, "is_system", lambda uid: uid < 1000)
    monkeypatch.setattr(accounts, "named", lambda name: accounts.Account(name, uids[name], 1))
    order = StartRun(1, user.partition("@")[0], {"User": f'"{user}"'}, {"SlotID": "1"})
    no_tasks = SimpleNamespace(create_task=lambda work: work.close())
    chooser = runners.Runners(home, lambda: machine, lambda _: None, lambda: None, no_tasks)
    assert chooser._account_for(order) == account
