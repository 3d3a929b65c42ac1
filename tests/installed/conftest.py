"""Tests of Kuntur as pip installs it. They need a package index, so `make test` leaves them out."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


class Installation:
    """A virtual environment of its own."""

    def __init__(self, root, python=sys.executable, *, own_pip=False):
        self.bin = root / "bin"
        self._installer = self.bin / "python" if own_pip else sys.executable
        options = [] if own_pip else ["--without-pip"]
        subprocess.run([python, "-m", "venv", *options, root], check=True)

    def install(self, *arguments):
        pip = [self._installer, "-m", "pip", "--quiet", "--python", self.bin / "python", "install"]
        done = subprocess.run([*pip, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def install_commit(self, commit):
        self.install(
            "--constraint", PROJECT / "requirements-dev.txt", f"git+file://{PROJECT}@{commit}"
        )

    def install_checkout(self):
        self.install("--upgrade", PROJECT)

    def serve(self, pool):
        """Have `pool` use these commands."""
        pool.env["PATH"] = f"{self.bin}{os.pathsep}{os.defpath}"
        return pool


@pytest.fixture
def new_installation(tmp_path):
    return lambda *python, **options: Installation(tmp_path / "venv", *python, **options)
