"""Which line of a runtime's output is its error."""

import subprocess

import pytest

from kuntur.agent.containers.container import error_text

WARNING = 'time="2025-01-01T00:00:00Z" level=warning msg="Failed to add pause process to systemd"'


@pytest.mark.parametrize(
    ("printed", "error"),
    [
        (f"{WARNING}\nError: too few ids\n{WARNING}\n", "too few ids"),
        ("Error: no image\nWARN[0000] no session bus\n", "no image"),
        ("ERROR  : a detail\nFATAL:   no user 60600\nINFO:    Cleaning up\n", "no user 60600"),
        (f"permission denied\nSee 'docker run --help'.\n{WARNING}\n", "permission denied"),
        (f"{WARNING}\n", WARNING),
        ("", "podman exited with 125"),
    ],
)
def test_a_warning_does_not_hide_the_error(printed, error):
    assert error_text(subprocess.CompletedProcess(["podman"], 125, "", printed)) == error
