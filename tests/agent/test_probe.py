"""Trying the runtimes takes a core, which a new pool's first jobs should have."""

import asyncio
import itertools

import pytest

from kuntur.agent.machine import runtimes
from kuntur.agent.protocol import RunnerSettings, Runtimes


@pytest.fixture
def probe(monkeypatch, tmp_path):
    monkeypatch.setattr(runtimes, "PROBE_DELAY_SECONDS", 0)
    terms = RunnerSettings(
        str(tmp_path), "", "pool", True, True, 0, {}, [], [], Runtimes(java=["false"])
    )
    return lambda starts: asyncio.run(runtimes.probe(terms, starts.__next__, None, None))


def test_a_single_start_puts_the_probe_off_until_none_comes(probe):
    starts = iter([0, 1, 1, 900, 900, 900, "not asked"])
    assert probe(starts)["HasJava"] == "false"
    assert list(starts) == ["not asked"]


def test_a_machine_that_is_never_quiet_is_probed_all_the_same(probe):
    assert probe(itertools.count())["HasJava"] == "false"
