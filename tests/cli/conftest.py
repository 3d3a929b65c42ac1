import sys

import pytest

from kuntur.cli.main import main


@pytest.fixture
def status(tmp_path, monkeypatch, capsys):
    """Run condor_status on a file of ads. In this process, since there are many cases."""
    monkeypatch.setenv("KUNTUR_HOME", str(tmp_path / "pool"))
    monkeypatch.setenv("KUNTUR_DEBUG", "1")

    def run(ads, *options, fails=False):
        path = tmp_path / "slots.ads"
        path.write_bytes(ads.encode())
        monkeypatch.setattr(sys, "argv", ["condor_status", "-ads", str(path), *options])
        with pytest.raises(SystemExit) as exit:
            main()
        printed = capsys.readouterr()
        assert exit.value.code == int(fails), printed
        assert not (tmp_path / "pool").exists()
        return printed.err if fails else printed.out

    return run
