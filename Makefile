PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
PIP := "$(BIN)/python" -m pip --disable-pip-version-check --quiet

# The modules that Windows never runs.
LINUX_ONLY := /(linux|helper|backup|manager|store|courier|containers|grid|dag|provision)/|/(delegation|top_cgroup|terminals|handshakes|relay|transfer/server/server|spool|chirp_files|saver|shell|pilot|shutdown|uninstall|slurm|mpi)\.py

# The tests that need outside programs, root, or long waits: one path on each line, sorted.
SLOW := $(shell cat tests/slow.txt)
PYTEST := "$(BIN)/python" -m pytest -n auto --maxprocesses 8 --dist loadfile

.PHONY: demo test test-slow test-windows test-systemd test-systemd-v2 lint docs bench chaos fuzz soak simulate week lock

demo: .venv/has-kuntur
	@PATH="$(BIN):$$PATH" examples/demo.sh

test: .venv/has-tools
	$(PYTEST) $(or $(TESTS),$(addprefix --ignore=,$(SLOW)))

test-slow: .venv/has-tools
	$(PYTEST) $(SLOW)

# Runs Windows' Python under Wine, as a worker of a Linux pool. .ci/components installs both.
test-windows: .venv/has-tools
	"$(BIN)/python" -m pytest $(or $(TESTS),tests/wine)

# Boots hosts under a real systemd, which .ci/components installs. It needs root and a package index.
test-systemd: .venv/has-tools
	"$(BIN)/python" -m pytest $(or $(TESTS),tests/systemd)

# Boots such a host under QEMU, for cgroup v2's controllers. It is too slow for .ci/run.
test-systemd-v2: .venv/has-tools
	"$(BIN)/python" -m pytest $(or $(TESTS),tests/systemd_v2)

lint: .venv/has-tools
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy" --strict
	"$(BIN)/mypy" --strict --platform win32 --cache-dir .mypy_cache/win32 --follow-imports silent \
		--exclude '$(LINUX_ONLY)' src src/kuntur/host/windows/*.py
	"$(BIN)/lint-imports"

# Builds the manual as a searchable site, and fails on a broken link. `.venv/bin/mkdocs serve` shows it.
docs: .venv/has-mkdocs
	"$(BIN)/mkdocs" build

# Times the condor_* commands on PATH, and this checkout's if there are none.
bench: .venv/has-kuntur
	@PATH="$$PATH:$(BIN)" "$(BIN)/python" -B bench/bench.py $(BENCH)

# Kills and freezes a real pool's daemons at random, and fails unless every job ran once.
chaos: .venv/has-kuntur
	"$(BIN)/python" bench/chaos.py $(CHAOS)

# Fuzzes each parser for FUZZ_SECONDS, and then gives every odd value to every name in a real pool.
FUZZ_SECONDS ?= 30
fuzz: .venv/has-atheris
	PYTHONPATH=tests "$(BIN)/python" -m fuzzing $(FUZZ_SECONDS) $(FUZZ)
	ODD_VALUES=all "$(BIN)/python" -m pytest tests/fuzzing tests/faults/test_odd_values.py

# Runs 500,000 jobs, and fails if anything of the daemons' keeps growing.
soak: .venv/has-kuntur
	"$(BIN)/python" bench/soak.py $(SOAK)

# Checks the promises in 10,000 simulated pools. SEEDS=7 or SEEDS=0-99 picks some.
simulate: .venv/has-kuntur
	PYTHONPATH=tests "$(BIN)/python" -m simulator $(SEEDS) $(SIMULATE)

# Simulates a week of 200 desktops, and fails if sharing goes wrong.
week: .venv/has-kuntur
	PYTHONPATH=tests "$(BIN)/python" -m simulator.week $(WEEK)

lock:
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--extra all --group dev pyproject.toml --output-file requirements-dev.txt
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		pyproject.toml tests/clients/requirements.in --output-file tests/clients/requirements.txt
	uv pip compile --quiet --python-platform windows --python-version 3.12 --no-header --no-annotate \
		--constraint requirements-dev.txt pyproject.toml tests/wine/requirements.in \
		--output-file tests/wine/requirements.txt

.venv/has-kuntur: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(PIP) install --constraint requirements-dev.txt --editable .
	@touch $@

.venv/has-tools: .venv/has-kuntur
	$(PIP) install --no-deps --no-compile --requirement requirements-dev.txt
	@touch $@

.venv/has-atheris: .venv/has-tools
	$(PIP) install atheris
	@touch $@

.venv/has-mkdocs: .venv/has-kuntur
	$(PIP) install --constraint requirements-dev.txt mkdocs==1.6.1
	@touch $@
