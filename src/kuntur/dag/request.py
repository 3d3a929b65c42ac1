"""What a user asks for: DAG files, and the options of condor_submit_dag."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from kuntur import config as configuration
from kuntur.config import Config
from kuntur.dag.graph import Dag
from kuntur.dag.reading import read_dag
from kuntur.errors import KunturError
from kuntur.submit.files import Files


class Flag(NamedTuple):
    """An option of condor_submit_dag that is passed on to the DAG's job."""

    name: str
    takes: str
    help: str
    sets: str = ""  # A setting, which gets the option's value, or the one given here after `=`.
    deep: bool = False  # It holds for sub-DAGs too.


FLAGS = (
    Flag("force", "", "Start from the beginning, whatever has run before.", deep=True),
    Flag("maxjobs", "N", "Have at most N nodes in the queue.", "DAGMAN_MAX_JOBS_SUBMITTED"),
    Flag("maxidle", "N", "Submit nothing while N jobs are idle or held.", "DAGMAN_MAX_JOBS_IDLE"),
    Flag("maxpre", "N", "Run at most N PRE scripts at once.", "DAGMAN_MAX_PRE_SCRIPTS"),
    Flag("maxpost", "N", "Run at most N POST scripts at once.", "DAGMAN_MAX_POST_SCRIPTS"),
    Flag("maxhold", "N", "Run at most N HOLD scripts at once.", "DAGMAN_MAX_HOLD_SCRIPTS"),
    Flag("priority", "N", "Add N to the priority of every node.", "DAGMAN_DEFAULT_PRIORITY"),
    Flag("autorescue", "0|1", "Continue from the newest rescue file.", "DAGMAN_AUTO_RESCUE", True),
    Flag("dorescuefrom", "N", "Continue from the rescue file with this number."),
    Flag("rescuefile", "FILE", "Continue from this rescue file."),
    Flag("alwaysrunpost", "", "Run POST even if PRE failed.", "DAGMAN_ALWAYS_RUN_POST=true"),
    Flag("dontalwaysrunpost", "", "Do not run POST if PRE failed.", "DAGMAN_ALWAYS_RUN_POST=false"),
    Flag(
        "no_check",
        "",
        "Accept missing files that earlier nodes will write.",
        "DAGMAN_CHECK_FILES=0",
        True,
    ),
    Flag("usedagdir", "", "Resolve each DAG file's paths from its own directory.", deep=True),
    Flag("config", "FILE", "Read DAGMAN_* settings from FILE."),
    Flag("outfile_dir", "DIRECTORY", "Write the .dagman.out file to this directory.", deep=True),
    Flag("batch-name", "NAME", "Set the batch name that condor_q shows."),
    Flag("notification", "WHEN", "Set when to send mail about the DAG as a whole."),
    Flag(
        "suppress_notification",
        "",
        "Send no mail about the nodes' jobs.",
        "DAGMAN_SUPPRESS_NOTIFICATION=1",
        True,
    ),
    Flag(
        "dont_suppress_notification",
        "",
        "Allow mail about the nodes' jobs.",
        "DAGMAN_SUPPRESS_NOTIFICATION=0",
        True,
    ),
    Flag("import_env", "", "Pass all environment variables to the DAG.", deep=True),
    Flag("include_env", "A,B", "Pass these environment variables to the DAG too.", deep=True),
    Flag("insert_env", "A=1;B=2", "Set environment variables for the DAG.", deep=True),
    Flag("append", "LINE", "Add a line to the submit file of the DAG's own job."),
    Flag("insert_sub_file", "FILE", "Add the lines of FILE to that submit file."),
    Flag("update_submit", "", "Run a DAG again that has succeeded."),
)
TAKES = {flag.name: flag.takes for flag in FLAGS}


class Request(NamedTuple):
    """The DAG files, the directory from which they were submitted, and the options."""

    folder: str
    files: list[str]
    flags: dict[str, list[str]]  # By name, the values of all uses.

    def last(self, flag: str) -> str:
        return (self.flags.get(flag) or [""])[-1]

    def path(self, suffix: str = "") -> str:
        """Return the absolute path of the first DAG file, with `suffix` added."""
        return os.path.normpath(os.path.join(self.folder, self.files[0] + suffix))

    @property
    def out_path(self) -> str:
        directory, path = self.last("outfile_dir"), self.path(".dagman.out")
        return os.path.join(self.folder, directory, os.path.basename(path)) if directory else path

    def words(self) -> Iterator[str]:
        """Yield the arguments that pass this request to condor_dagman."""
        for file in self.files:
            yield from ("-Dag", file)
        for name, values in self.flags.items():
            if not TAKES[name]:
                yield f"-{name}"
            for value in values:
                yield from (f"-{name}", value)

    def inner(self, directory: str, file: str) -> "Request":
        """Return the request for a sub-DAG, with the options that sub-DAGs inherit."""
        flags = {f.name: self.flags[f.name] for f in FLAGS if f.deep and f.name in self.flags}
        if "outfile_dir" in flags:
            flags["outfile_dir"] = [os.path.dirname(self.out_path)]
        return Request(os.path.normpath(os.path.join(self.folder, directory)), [file], flags)

    def read(self) -> tuple[Dag, Config]:
        """Read the DAG and its settings. Warnings about both are added to the DAG."""
        files = Files(self.folder)
        dag = read_dag(self.files, files.read, use_dag_dir="usedagdir" in self.flags)
        config = configuration.load()
        paths = {files.absolute(path) for path in (dag.config, self.last("config")) if path}
        if len(set(map(os.path.normpath, paths))) > 1:
            raise KunturError(f"the DAG has the CONFIG file {dag.config}", "leave out -config")
        for path in paths:
            files.read(path, "DAG's CONFIG file")
            own = configuration.load({"KUNTUR_CONFIG": path})
            from kuntur.config import validation

            dag.warnings += validation.warnings(own, each=True)
            for definition in own.table:
                if definition.where:
                    config.table.define(definition.name, definition.text, definition.where)
        for flag in FLAGS:
            if flag.sets and flag.name in self.flags:
                name, _, value = flag.sets.partition("=")
                config.table.define(name, value or self.last(flag.name), f"-{flag.name}")
        return dag, config
