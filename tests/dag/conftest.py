import pytest
from pools import Pool, until

from kuntur.dag.reading import read_dag
from kuntur.text import MissingFileError


@pytest.fixture(scope="session")
def parse():
    """Read flow.dag, with further files given as a dict."""

    def parse(text, files=None, paths=("flow.dag",), **options):
        texts = {"flow.dag": text, **(files or {})}

        def read(path, what):
            if path not in texts:
                raise MissingFileError(f"the {what} {path} does not exist")
            return texts[path]

        return read_dag(paths, read, **options)

    return parse


class User(Pool):
    """node.sub runs node.sh, which adds its arguments to the file `trace`."""

    def prepare(self, dag, body=""):
        self.script("node.sh", f'echo "$*" >> "$WORK/trace"\n{body}')
        self.write("node.sub", "executable = node.sh\narguments = $(JOB) $(extra)\nqueue\n")
        self.write("flow.dag", dag)

    def submit_dag(self, *arguments):
        said = self.run("condor_submit_dag", *arguments)
        return int(said.partition("to cluster ")[2].partition(".")[0])

    def finish(self, job, log="flow.dag.dagman.log"):
        """The ad of a DAG's job, once it has left the queue."""
        self.run("condor_wait", log, job)
        return self.wait_gone(job)[0]

    def run_dag(self, *options):
        return self.finish(self.submit_dag(*options, "flow.dag"))["ExitCode"]

    def trace(self):
        return self.read("trace").splitlines()

    def wait_trace(self, line):
        until(lambda: line in self.trace(), f"{line!r} in the trace")


@pytest.fixture(scope="module")
def new_pool():
    return User


@pytest.fixture
def user(user, tmp_path):
    yield user
    for errors in tmp_path.rglob("*.lib.err"):
        assert "Traceback" not in errors.read_text(), errors.read_text()
