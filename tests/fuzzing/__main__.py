"""`python -m fuzzing SECONDS [TARGET...]` runs coverage-guided fuzzing on each target in turn.

Inputs that reach new code are kept in .fuzz/TARGET for the next run. An input that shows a fault
is saved beside that directory, and `python -m fuzzing TARGET FILE` tries it again.
"""

import subprocess
import sys
from pathlib import Path

import atheris

# Only the process that fuzzes pays for instrumenting, and that stays on for lazy imports.
if not sys.argv[1].isdigit():
    atheris.instrument_imports(include=["kuntur"]).__enter__()

from fuzzing.targets import TARGETS, attempt

KEPT = Path(".fuzz")
LIMITS = ("-max_len=2000", "-timeout=20", "-rss_limit_mb=2000", "-verbosity=0")


def fuzz(name, seconds):
    """libFuzzer ends the process when it is done, so each target has one of its own."""
    target, corpus, dictionary = TARGETS[name], KEPT / name, KEPT / f"{name}.dict"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(target.samples):
        (corpus / f"sample-{number}").write_text(sample)
    words = ("".join(f"\\x{byte:02x}" for byte in word.encode()[:60]) for word in target.words)
    dictionary.write_text("".join(f'"{word}"\n' for word in words) or '"\\x0a"\n')
    options = f"-max_total_time={seconds}", f"-dict={dictionary}", f"-artifact_prefix={corpus}-"
    command = [sys.executable, "-m", "fuzzing", name, corpus, *options, *LIMITS]
    done = subprocess.run(
        [*command, "-print_final_stats=1"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    lines = [line for line in done.stdout.splitlines() if not line.startswith("INFO")]
    runs = [line.split()[-1] for line in lines if "number_of_executed_units" in line]
    print("\n".join(lines[-40:]) if done.returncode else f"{name}: {runs[0]} inputs", flush=True)
    return done.returncode == 0


def main(first, *rest):
    if first.isdigit():
        passed = [fuzz(name, first) for name in rest or TARGETS]
        sys.exit(not all(passed))
    atheris.Setup([sys.argv[0], *rest], lambda data: attempt(TARGETS[first], data))
    atheris.Fuzz()


main(*sys.argv[1:])
