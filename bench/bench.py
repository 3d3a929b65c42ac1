"""Measures Kuntur's speed, beside its peers, and its scale.
docs/development/performance.md has the method."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import rivals
import speed

HERE = Path(__file__).resolve().parent
COMPARED = ("speed", "dags")  # These time whichever condor_* commands are on PATH.
# Each has options of its own.
SCRIPTS = ("shared", "million", "running", "fleet", "matching", "mistakes")
SIZES = ("jobs", "queued", "chain", "tries")
PARTS = (*COMPARED, "rivals", *SCRIPTS)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all that apply")
    add("--jobs", type=int, default=1000, help="jobs to run; five times as many beside rivals")
    add("--queued", type=int, default=100_000, help="jobs to queue; nodes in a DAG")
    add("--chain", type=int, default=200, help="nodes to run one after another")
    add("--tries", type=int, default=15, help="the most of which a figure is the median")
    add("--peer", help="a command that runs its arguments beside HTCondor, which is timed first")
    add("--hyperqueue", default="", metavar="PYTHON", help="a Python that has HyperQueue")
    add("--save", help="write the compared figures to this file, as JSON; - prints them")
    add("--against", type=Path, help="show ratios to the figures in this file")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"{unknown.pop()} is none of {', '.join(PARTS)}")
    return options


def peers_figures(options: argparse.Namespace, parts: list[str]) -> dict[str, float]:
    if not (options.peer and parts):
        return json.loads(options.against.read_text()) if options.against else {}
    sizes = [f"--{name}={getattr(options, name)}" for name in SIZES]
    again = ["python3", "-B", os.path.relpath(__file__), *parts, *sizes, "--save=-"]
    *shown, figures = speed.call(*shlex.split(options.peer), *again).splitlines()
    print(*shown, sep="\n", flush=True)
    return json.loads(figures)


def compare(options: argparse.Namespace, parts: list[str], version: str) -> None:
    other, figures = peers_figures(options, parts), {}
    measures = {
        "speed": speed.speed(options.jobs, options.queued, options.tries),
        "dags": speed.dags(options.chain, options.queued),
    }
    print(version)
    with speed.workplace():
        for name, took in (measure for part in parts for measure in measures[part]):
            figures[name] = took
            unit, better = ("MB", "small") if name.endswith(speed.MEMORY) else ("s ", "fast")
            ratio = f"{other[name] / took:8.2f} times as {better}" if name in other else ""
            print(f"{name:32}{took:9.3f} {unit}{ratio}".rstrip(), flush=True)
    if options.save == "-":
        print(json.dumps(figures))
    elif options.save:
        Path(options.save).write_text(json.dumps(figures, indent=2))


def main() -> None:
    options = arguments()
    speed.check(bool(shutil.which("condor_submit")), "there is no condor_submit on PATH")
    version = speed.call("condor_version")
    parts = options.parts or (PARTS if "Kuntur" in version and not options.save else COMPARED)
    if compared := [part for part in parts if part in COMPARED]:
        compare(options, compared, version.splitlines()[0])
    if "rivals" in parts:
        with speed.workplace():
            found = rivals.measures(5 * options.jobs, options.hyperqueue, options.tries)
            for name, value, unit in found:
                print(f"{name:32}{value:9.3f} {unit}", flush=True)
    for part in (part for part in parts if part in SCRIPTS):
        status = subprocess.call([sys.executable, "-B", HERE / f"{part}.py"])
        speed.check(status == 0, f"{part} failed")


if __name__ == "__main__":
    main()
