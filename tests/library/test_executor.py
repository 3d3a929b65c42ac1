import concurrent.futures as futures
import os
import threading
import time
import traceback
from pathlib import Path

import pytest
from pools import PATIENCE, until

import kuntur


@pytest.fixture
def executor(user):
    with kuntur.Executor(request_memory=200) as executor:
        yield executor
    assert not list(user.work.glob(".kuntur*"))
    assert user.run("condor_q", "-af", "ProcId") == ""


def test_results_and_printed_text_come_back(executor, capsys):
    offset = 10
    assert executor.submit(lambda a, b: print("hi") or a + b + offset, 1, b=2).result() == 13
    assert capsys.readouterr().out == "hi\n"
    assert list(executor.map(pow, range(5), [2] * 9, chunksize=2)) == [0, 1, 4, 9, 16]
    assert list(executor.map(abs, [])) == []


def test_a_call_finds_the_callers_modules_and_its_input_files(user, monkeypatch):
    user.write("code/own_module.py", "def read(name): return open(name).read()")
    user.write("data", "text")
    monkeypatch.syspath_prepend("code")
    import own_module

    with kuntur.Executor(transfer_input_files=Path("data")) as executor:
        future = executor.submit(own_module.read, "data")
    assert future.result(0) == "text"
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(abs, 1)


@pytest.mark.parametrize("transfers", ["if_needed", "yes"])
def test_a_call_has_the_callers_variables_and_directory(user, monkeypatch, transfers):
    def train(number):
        Path("models").mkdir(exist_ok=True)
        Path(f"models/{number}.pkl").write_text(os.environ["SEED"])

    monkeypatch.setenv("SEED", "4\n2")
    with kuntur.Executor(should_transfer_files=transfers) as executor:
        list(executor.map(train, range(3)))
    made = {str(path): path.read_text() for path in Path().rglob("*") if path.is_file()}
    assert made == {f"models/{number}.pkl": "4\n2" for number in range(3)}


def test_an_exception_comes_back_with_its_traceback(executor):
    def divide():
        return 1 / 0

    def raise_a_lock():
        raise ValueError(threading.Lock())

    calls = (divide, raise_a_lock, threading.Lock, lambda: os._exit(3))
    plain, odd, result, crash = (f.exception(PATIENCE) for f in [*map(executor.submit, calls)])
    assert isinstance(plain, ZeroDivisionError)
    assert "return 1 / 0" in "".join(traceback.format_exception(plain))
    assert isinstance(odd, kuntur.JobError) and "raise_a_lock" in str(odd.__cause__)
    assert "cannot pickle" in str(result)
    assert isinstance(crash, kuntur.JobError) and " 3" in crash.cause


def test_cancelling_removes_a_job_even_as_it_runs(executor, api):
    first, second, third, *rest = (executor.submit(time.sleep, 600) for _ in range(6))
    until(first.running)
    assert first.cancel() and first.cancelled() and not first.running()
    assert futures.wait([first], timeout=0).done == {first}
    api.hold(second.job, reason="for no reason")
    api.remove(third.job, reason="unwanted")
    assert "for no reason" in second.exception(PATIENCE).cause
    assert "unwanted" in third.exception(PATIENCE).cause
    assert not third.cancel()
    with pytest.raises(TimeoutError):
        list(executor.map(time.sleep, [600, 600], timeout=0.01))
    executor.shutdown(cancel_futures=True)
    assert all(future.cancelled() for future in rest)


def test_the_executors_own_commands_are_refused(user):
    with pytest.raises(kuntur.KunturError, match="sets log itself"):
        kuntur.Executor(log="mine")


def test_a_number_of_workers_is_explained():
    with pytest.raises(kuntur.KunturError, match="4, is not a pool"):
        kuntur.Executor(4)
