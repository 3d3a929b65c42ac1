"""The files in `workers.d` on the head, and the machines that each of them is for."""

import hashlib
import json
import os
import re
from fnmatch import fnmatchcase

from kuntur.config.setting import words
from kuntur.config.settings.general import LOCAL_CONFIG_DIR_EXCLUDE_REGEXP
from kuntur.config.values import Config
from kuntur.errors import KunturError
from kuntur.host import system
from kuntur.macros.syntax import excerpt
from kuntur.text import read_text

DIRECTORY = "workers.d"
MAX_BYTES = 4 << 20  # Of all files together.
MACHINES = "MACHINES"

Texts = dict[str, str]
"""The text of each file, by its name."""
INVALID: Texts = {"(invalid)": ""}  # A machine has these in place of a copy that it cannot use.


def paths(config: Config) -> list[str]:
    """List the files of settings that this host keeps for the pool's machines, in order."""
    directory, excluded = config.path(DIRECTORY), config[LOCAL_CONFIG_DIR_EXCLUDE_REGEXP]
    if not (config.text("CONFIG_ROOT") and os.path.isdir(directory)):
        return []
    try:
        names = sorted(os.listdir(directory))
        kept = [name for name in names if not (excluded and re.search(excluded, name))]
    except re.error as error:
        name, fix = LOCAL_CONFIG_DIR_EXCLUDE_REGEXP.name, "correct the regular expression"
        raise KunturError(f"{name}: {error}", fix, config.where(name)) from None
    except OSError as error:
        fix = "let the account that runs the manager read it"
        raise KunturError(f"cannot list {directory}: {error.strerror}", fix) from None
    # A broken link stays in the list, so that its settings are not left out in silence.
    found = (os.path.join(directory, name) for name in kept)
    return [path for path in found if os.path.isfile(path) or not os.path.exists(path)]


def read(config: Config) -> Texts:
    """Read the files, and check that each names its machines. The machines check the rest."""
    try:
        return _read(config, paths(config), config.path(DIRECTORY))
    except OSError as error:
        fix = "let the account that runs the manager read it, or remove it"
        raise KunturError(f"cannot read {error.filename}: {error.strerror}", fix) from None


def _read(config: Config, found: list[str], directory: str) -> Texts:
    trusted = (0, system.uid(), *map(system.owner_of, filter(os.path.exists, config.files[:1])))
    if found and system.owner_of(directory) not in trusted:
        raise KunturError(f"{directory} is another user's", "give it to the main file's owner")
    if sum(map(os.path.getsize, found)) > MAX_BYTES:
        cause = f"the files in {directory} are larger than {MAX_BYTES >> 20} MiB together"
        raise KunturError(cause, "keep only settings there")
    texts = {}
    for path in found:
        text = read_text(path, "configuration file")
        try:
            patterns(text)
        except KunturError as error:
            raise error.at(path) from None
        texts[os.fsencode(os.path.basename(path)).decode(errors="replace")] = text
    return texts


def patterns(text: str) -> list[str]:
    """Return the names and patterns on a file's MACHINES line, in lower case."""
    lines = re.findall(rf"(?im)^[ \t]*{MACHINES}[ \t]*=((?:.*\\[ \t]*\n)*.*)", text)
    line = re.sub(r"#.*|[\\\"';]", " ", " ".join(lines)).lower()
    if found := re.search(r"\[[^][]*(?:[0-9]{2}-|-[0-9]{2}|,)[^][]*]", line):  # As in Slurm.
        cause = f"{excerpt(found[0])} in {MACHINES} would stand for a single character"
        raise KunturError(cause, "write node0[1-9], node1[0-6] for node[01-16]")
    listed = words(line)
    if len(lines) > 1 or "$" in "".join(listed):
        fix = "list all names and patterns on one such line, without macros"
        raise KunturError(f"{MACHINES} is set more than once, or with a macro", fix)
    if not listed and re.sub("#.*", "", text).strip():
        fix = f"add a line such as {MACHINES} = node7, gpu*, or {MACHINES} = * for all"
        raise KunturError("the file does not say which machines it is for", fix)
    return listed


def matches(listed: list[str], machine: str) -> bool:
    """Whether a pattern matches the machine's name, with or without its domain."""
    names = {machine.lower(), machine.lower().partition(".")[0]}
    return any(fnmatchcase(name, pattern) for pattern in listed for name in names)


def digest(texts: Texts) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:32] if texts else ""
