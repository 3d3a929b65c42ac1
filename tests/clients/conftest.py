import subprocess
from pathlib import Path

import pytest
from pools import need

import kuntur

CLIENTS = Path("/opt/kuntur-tests/clients/bin")  # .ci/components makes it from requirements.txt.


@pytest.fixture
def client(user):
    """Runs the Python that has the clients, and HTCondor's own modules unless `bindings`."""
    need((CLIENTS / "python").exists(), f"the real clients are not in {CLIENTS}")

    def run(*words, bindings=False):
        env = {**user.env, "CONDOR_CONFIG": "ONLY_ENV", "HOME": str(user.work)}
        env["PATH"] = f"{CLIENTS}:{env['PATH']}"
        if bindings:
            source = Path(kuntur.__file__).parents[1]
            env["PYTHONPATH"] = f"{user.run('kuntur', 'bindings', 'path').strip()}:{source}"
        command = [CLIENTS / "python", *words]
        result = subprocess.run(
            command, cwd=user.work, env=env, capture_output=True, text=True, timeout=110
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    user.run("kuntur", "up")
    return run
