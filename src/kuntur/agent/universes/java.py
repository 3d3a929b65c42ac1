"""The java universe: the machine's own Java runs the job's main class."""

import os
import re
import signal

from kuntur.agent.universes.engine import Engine
from kuntur.classad import Ad, quote
from kuntur.errors import KunturError
from kuntur.host.spawn import Launch
from kuntur.model.codes import Hold
from kuntur.model.file_names import split_files
from kuntur.model.runs import Exit
from kuntur.submit.words import job_arguments
from kuntur.transfer.sandbox.sandbox import TransferError

LAUNCHER = os.path.join(os.path.dirname(__file__), "KunturLauncher.java")
RECORD = ".kuntur_java"  # Made as the launcher starts. It lists an exception's classes.
MAX_RECORD = 4096
HEAP_SHARE = 0.75  # Of the job's memory. Java would take a quarter.
SIZES_HEAP = re.compile(r"-Xm[sx]|-XX:\w*(RAM|HeapSize)")
FACTS = ("ExceptionName", "ExceptionType", "ExceptionHierarchy")
ERROR = "java.lang.Error"
TYPES = ("java.lang.LinkageError", "java.lang.RuntimeException", "java.lang.Exception", ERROR)


class Java(Engine):
    """Runs the main class through KunturLauncher.java, which records any uncaught exception."""

    overhead_mib = 64  # The compiler of the launcher stays loaded.

    def command(self, plain: Launch, memory_mib: int) -> list[str]:
        if not self.runtimes.java:
            raise self.failure("This machine has no Java", "Set JAVA in its configuration")
        if len(plain.argv) < 2:
            raise self.failure("The job names no main class", "Make it the first argument")
        options = [*self.runtimes.java_options, *self._own_options()]
        if memory_mib and not any(map(SIZES_HEAP.match, options)):
            options.append(f"-Xmx{int(memory_mib * HEAP_SHARE)}m")
        return [
            *self.runtimes.java,
            *("-classpath", os.pathsep.join(self._class_path())),
            f"-Djava.io.tmpdir={plain.environment['TMPDIR']}",
            *options,
            *(LAUNCHER, os.path.join(self.scratch, RECORD), *plain.argv[1:]),
        ]

    def _own_options(self) -> list[str]:
        spellings = {"Arguments": "JavaVMArguments", "Args": "JavaVMArgs"}
        texts = {plain: self.job.string(own) for plain, own in spellings.items() if own in self.job}
        try:
            return job_arguments(Ad(texts))
        except KunturError as error:
            raise self.failure(f"In java_vm_args, {error.cause}", error.fix) from None

    def _class_path(self) -> list[str]:
        """The class path: the site's, jar_files, and what the executable and other inputs add."""
        places = list(map(self.sandbox.place_of, split_files(self.job.string("JarFiles"))))
        for name in (self.job.string("Cmd"), *split_files(self.job.string("TransferInput"))):
            if name.endswith(".jar"):
                places.append(self.sandbox.place_of(name))
            elif name.endswith(".class"):
                places.append(os.path.dirname(self.sandbox.place_of(name)))
        # Relative names, since a directory's may hold the separator.
        own = (os.path.relpath(one, self.sandbox.cwd) if ":" in one else one for one in places)
        return list(dict.fromkeys([*self.runtimes.class_path, *own]))

    def interpret(self, exit: Exit) -> Exit:
        """Return the job's exit, or raise a fault, from the exception that was recorded."""
        if exit.by_signal:
            return exit
        try:
            with open(os.path.join(self.scratch, RECORD), errors="replace") as record:
                classes = record.read(MAX_RECORD).split()
        except FileNotFoundError:
            fix = "See its output, and check java_vm_args and request_memory"
            raise self.failure("Java did not start", fix) from None
        # An earlier run's exception must not be taken for this one's.
        self.attributes = {name: "undefined" for name in FACTS if name in self.job}
        if not classes:
            return exit
        kind = next((name for name in classes if name in TYPES), "")
        facts = classes[0], kind, "".join(f"{name} " for name in reversed(classes))
        self.attributes |= {name: quote(t) for name, t in zip(FACTS, facts, strict=True) if t}
        if kind == ERROR:
            is_heap = classes[0] == "java.lang.OutOfMemoryError"
            fix = "Raise request_memory, and any -Xmx" if is_heap else "Its error file says where"
            raise TransferError(Hold.UNSPECIFIED, 0, f"The job threw {classes[0]}. {fix}")
        return Exit(int(signal.SIGTERM), by_signal=True)  # As HTCondor shows an exception.
