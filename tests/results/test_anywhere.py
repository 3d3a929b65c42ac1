"""A batch leaves the same results in place, on a worker that shares nothing, and on both."""

import random
import shlex

import pytest

JOBS = 4
PLACES = {
    "head": ["head"] * JOBS,
    "worker": ["worker"] * JOBS,
    "both": ["head", "worker"] * (JOBS // 2),
}
WORDS = ["a", "data", "run 1", "é", ".hidden", "-x", "it's", "lib", "tmp", "[1]", "_out", "bin"]
EXTENSIONS = ["", ".csv", ".tar.gz", ".py", ".so"]


def random_directory(rng):
    return [rng.choice(WORDS) for _ in range(rng.randint(0, 3))]


class Batch:
    """Random inputs, directories that the user made, and a script for each job."""

    def __init__(self, seed):
        rng = random.Random(seed)
        # Several inputs may have one flattened name.
        names = ("/".join([*random_directory(rng), f"in{rng.randrange(3)}"]) for _ in range(6))
        self.inputs = {name: rng.randbytes(rng.randrange(3000)) for name in names}
        self.directories = [
            "/".join(["made", *random_directory(rng)[:2]]).replace("/.", "/") for _ in range(2)
        ]
        tops = {name.rpartition("/")[0] for name in self.inputs} - {""}
        self.listed = [*self.inputs, *(top + rng.choice(["", "/"]) for top in sorted(tops)[:2])]
        self.scripts = [self._script(rng, job) for job in range(JOBS)]

    def _script(self, rng, job):
        lines = ["set -e", 'echo temporary > "$(mktemp)"']
        for number in range(rng.randint(2, 8)):
            is_made = rng.random() < 0.3
            directory = rng.choice(self.directories) if is_made else "/".join(random_directory(rng))
            path = shlex.quote(f"./{directory}/out{job}-{number}{rng.choice(EXTENSIONS)}")
            source = shlex.quote(f"./{rng.choice([*self.inputs])}")
            lines += [] if is_made else [f"mkdir -p {shlex.quote(f'./{directory}')}"]
            actions = [
                f"cat {source} {source} > {path}",
                f"cp -p {source} {path}",
                f"echo {job} > {path}; chmod 750 {path}",
                f": > {path}",
                f"mkdir {path}",
                f"cksum {source} > {path}.new; mv {path}.new {path}",
            ]
            lines.append(rng.choice(actions))
        return "\n".join([*lines, f"echo job {job}"])

    def run(self, head, machines):
        for name, data in self.inputs.items():
            head.write(name, data)
        for name in self.directories:
            (head.work / name).mkdir(parents=True, exist_ok=True)
        for job, script in enumerate(self.scripts):
            head.write(f"jobs/{job}.sh", f"#!/bin/sh\n{script}\n").chmod(0o755)
        cluster = head.submit(f"""
            executable = jobs/$(Process).sh
            transfer_input_files = {", ".join(self.listed)}
            output = $(Process).out
            error = $(Process).err
            requirements = Machine == "$(machine)"
            queue machine in {" ".join(machines)}
        """)
        ads = head.wait_gone(cluster)
        assert [ad["LastRemoteHost"].partition("@")[2] for ad in ads] == machines
        assert [ad["ExitCode"] for ad in ads] == [0] * JOBS, head.read("0.err") + head.read("1.err")
        return {
            str(path.relative_to(head.work)): (
                path.is_file() and path.read_bytes(),
                path.stat().st_mode,
            )
            for path in head.work.rglob("*")
            if path.name != "job.sub"
        }


@pytest.mark.parametrize("seed", range(6))
def test_random_trees_of_results_are_the_same_wherever_the_jobs_run(head, tmp_path, seed):
    batch, found = Batch(seed), {}
    for place, machines in PLACES.items():
        head.work = tmp_path / place
        found[place] = batch.run(head, machines)
    assert found["worker"] == found["head"]
    assert found["both"] == found["head"]
    assert sum("/out" in f"/{name}" for name in found["head"]) >= 2 * JOBS
