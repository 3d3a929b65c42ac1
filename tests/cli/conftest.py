import gc
import sys
from typing import NamedTuple

import pytest

from kuntur.cli.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command that must not start a pool. In this process, since there are many cases."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUNTUR_HOME", str(tmp_path / "pool"))
    monkeypatch.setenv("KUNTUR_CONFIG", "ONLY_ENV")
    monkeypatch.setenv("KUNTUR_DEBUG", "1")

    def run(*words):
        monkeypatch.setattr(sys, "argv", list(words))
        with pytest.raises(SystemExit) as exit:
            main()
        gc.unfreeze()
        assert not (tmp_path / "pool").exists()
        return Result(exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def status(command, tmp_path):
    """Run condor_status on a file of ads."""

    def run(ads, *options, fails=False):
        (tmp_path / "slots.ads").write_bytes(ads.encode())
        result = command("condor_status", "-ads", "slots.ads", *options)
        assert result.status == int(fails), result
        return result.err if fails else result.out

    return run
