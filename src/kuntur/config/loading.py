"""Finds the configuration's files and reads them in order."""

import os
import re
from collections.abc import Iterator, Mapping

from kuntur.config import settings
from kuntur.config.setting import boolean
from kuntur.config.settings import general
from kuntur.config.values import Config
from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.macros import Reader, Statement
from kuntur.macros.syntax import excerpt, is_name
from kuntur.text import MissingFileError, decode, read_text

COMMAND_SECONDS = 60
MAX_LOCAL_FILES = 1000
_OVERRIDE = "_condor_"


def load(environment: Mapping[str, str] = os.environ) -> Config:
    """Read the main file, then LOCAL_CONFIG_DIR, LOCAL_CONFIG_FILE and `_CONDOR_*` variables."""
    path, named_by = main_file(environment)
    loader = _Loader(environment, path, trailing_comments=True)
    loader.read_all(named_by)
    if loader.reader.dropped_comments and not loader.config[general.TRAILING_COMMENTS]:
        loader = _Loader(environment, path, trailing_comments=False)
        loader.read_all(named_by)
    return loader.config


def main_file(environment: Mapping[str, str]) -> tuple[str, str]:
    """The file, if any, and the variable that named it, if one did."""
    for variable in ("KUNTUR_CONFIG", "CONDOR_CONFIG"):
        if path := environment.get(variable):
            return ("", "") if path == "ONLY_ENV" else (os.path.abspath(path), variable)
    home = environment.get("KUNTUR_HOME")
    hosts = os.path.join(home or system.shared_root(), "kuntur.conf")
    # Even if the host's file is gone, a user's own must not become that of their runner.
    if os.path.lexists(hosts) and (home or system.is_roots(system.shared_root())):
        return os.path.realpath(hosts), ""  # On a shared host, a link to the file that all read.
    return os.path.join(system.config_directory(environment), "kuntur", "kuntur.conf"), ""


class _Loader:
    """Reads all the sources of one configuration into `config`."""

    def __init__(
        self, environment: Mapping[str, str], path: str, *, trailing_comments: bool
    ) -> None:
        self.config = Config()
        self.reader = Reader(
            self.config.table,
            submit=False,
            trailing_comments=trailing_comments,
            include=self._text_of,
            run=self._output_of,
            templates=_template,
            save_output=self._save_output,
        )
        self._path = path
        self._root = os.path.dirname(path)
        self._overrides = {
            variable: value
            for variable, value in environment.items()
            if variable.lower().startswith(_OVERRIDE) and is_name(variable)
        }
        self._seen: set[str] = set()

    def read_all(self, named_by: str) -> None:
        if self._path:
            self.config.table.define("CONFIG_ROOT", self._root, "")
            self._read_main(named_by)
        for _ in range(2):  # A local file may name another directory.
            self._read_directories()
            self._read_local_files()
        for variable, value in self._overrides.items():
            self.config.table.define(variable[len(_OVERRIDE) :], value, f"${variable}")
        self._apply_prefixes()
        self.config.reading_warnings += self.reader.warnings
        self.config.used_while_reading = set(self.config.table.used)

    def _read_main(self, named_by: str) -> None:
        try:
            text = self._text_of(self._path)
        except MissingFileError as error:
            if not named_by:
                return
            raise KunturError(error.cause, f"create it, or change or unset {named_by}") from None
        self._read(text, self._path)

    def _read_directories(self) -> None:
        named = self._source_list("LOCAL_CONFIG_DIR")
        for directory in (os.path.join(self._root, name) for name in _split(named, self._root)):
            if directory in self._seen or not os.path.isdir(directory):
                continue
            self._seen.add(directory)
            if "LOCAL_CONFIG_DIR" in self.config.table or self._is_trusted(directory):
                for path in self._files_in(directory):
                    self._read(self._text_of(path), path)

    def _is_trusted(self, directory: str) -> bool:
        """Whether a config.d belongs to root, this user or the main file's owner.

        Beside a file in a shared directory such as /tmp, anybody could make one.
        """
        main_owner = system.owner_of(self._path) if os.path.exists(self._path) else 0
        trusted = system.owner_of(directory) in (0, system.uid(), main_owner)
        if not trusted:
            self.config.reading_warnings.append(
                f"{directory} is another user's and was not read; set LOCAL_CONFIG_DIR to read it"
            )
        return trusted

    def _files_in(self, directory: str) -> Iterator[str]:
        """Yield the files of a configuration directory in order, except the excluded ones."""
        name = general.LOCAL_CONFIG_DIR_EXCLUDE_REGEXP.name
        pattern = self.config.text(name)
        try:
            files = sorted(os.listdir(directory))
        except OSError as error:
            cause = f"cannot list the configuration directory {directory}: {error.strerror}"
            fix = "make it readable, or change LOCAL_CONFIG_DIR"
            raise KunturError(cause, fix, self.config.where("LOCAL_CONFIG_DIR")) from None
        for file in files:
            path = os.path.join(directory, file)
            try:
                if os.path.isfile(path) and not (pattern and re.search(pattern, file)):
                    yield path
            except re.error as error:
                fix = "correct the regular expression"
                raise KunturError(f"{name}: {error}", fix, self.config.where(name)) from None

    def _read_local_files(self) -> None:
        """Read the files in LOCAL_CONFIG_FILE. Each of them may change that list."""
        for _ in range(MAX_LOCAL_FILES):
            listed = self._source_list("LOCAL_CONFIG_FILE")
            sources = [listed] if listed.endswith("|") else _split(listed, self._root)
            source = next((source for source in sources if source not in self._seen), None)
            if source is None:
                return
            self._seen.add(source)
            try:
                self._read_source(source)
            except KunturError as error:
                raise error.at(self.config.where("LOCAL_CONFIG_FILE")) from None
        raise KunturError(
            f"LOCAL_CONFIG_FILE names more than {MAX_LOCAL_FILES} files",
            "put them in a directory, and name that in LOCAL_CONFIG_DIR",
            self.config.where("LOCAL_CONFIG_FILE"),
        )

    def _read_source(self, source: str) -> None:
        if source.endswith("|"):
            self._read(self._output_of(source[:-1]), f"the output of {source[:-1].strip()}")
        elif os.path.exists(os.path.join(self._root, source)) or boolean(
            self._source_list("REQUIRE_LOCAL_CONFIG_FILE") or "true"
        ):
            self._read(self._text_of(source), os.path.join(self._root, source))

    def _source_list(self, name: str) -> str:
        """Return a setting that controls the reading, with its `_CONDOR_*` override applied
        early."""
        for variable, value in self._overrides.items():
            if variable.lower() == _OVERRIDE + name.lower():
                return self.config.table.expand(value, f"${variable}")
        if name in self.config.table:
            return self.config.text(name) or ""
        return "config.d" if name == "LOCAL_CONFIG_DIR" and self._path else ""

    def _read(self, text: str, name: str) -> None:
        for statement in self.reader.read(text, name):
            if older := re.fullmatch(r"([\w.]+)[ \t]*:[ \t]*(.*)", statement.text):
                self.config.table.define(older[1], older[2], statement.where)  # As `START : True`.
            elif not statement.text.startswith("["):  # HTCondor lets .ini headings pass.
                raise _not_a_setting(statement)

    def _text_of(self, name: str) -> str:
        path = os.path.join(self._root, name)
        text = read_text(path, "configuration file")
        self.config.files.append(path)
        return text

    def _save_output(self, name: str, text: str) -> None:
        """Save the output of `include command into FILE`, atomically: others may be reading it."""
        path = os.path.join(self._root, name)
        draft = f"{path}.{os.getpid()}"
        try:
            with open(draft, "w", encoding="utf-8") as file:
                file.write(text)
            os.replace(draft, path)
        except OSError as error:
            cause = f"cannot keep the command's output in {path}: {error.strerror}"
            raise KunturError(cause, "name a file in a directory that you can write to") from None

    def _output_of(self, command: str) -> str:
        """Run a command that the configuration names, and return what it prints."""
        import shlex
        import subprocess

        try:
            done = subprocess.run(
                shlex.split(command) or [""],
                cwd=self._root or None,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                timeout=COMMAND_SECONDS,
                check=True,
            )
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            fix = "run it by hand to see why; it is started without a shell"
            raise KunturError(f"{excerpt(command)} failed: {error}", fix) from None
        return decode(done.stdout, f"the output of {command}")

    def _apply_prefixes(self) -> None:
        """Let STARTD.NAME set NAME if HTCondor's startd reads it, and likewise for other
        daemons."""
        for definition in list(self.config.table):
            subsystem, dot, name = definition.name.partition(".")
            if dot and settings.is_read_by(subsystem, name):
                self.config.table.define(name, definition.text, definition.where)


def _split(text: str, root: str) -> list[str]:
    """Split a list of paths. A path that exists may contain spaces."""
    paths = []
    for item in filter(None, map(str.strip, text.split(","))):
        paths += [item] if os.path.exists(os.path.join(root, item)) else item.split()
    return paths


def _template(category: str, name: str) -> str:
    from kuntur.config.templates import body

    return body(category, name)


def _not_a_setting(statement: Statement) -> KunturError:
    return KunturError(
        f"cannot read {excerpt(statement.text)}",
        "write NAME = VALUE; a comment starts with #, and a continued line ends with \\",
        statement.where,
    )
