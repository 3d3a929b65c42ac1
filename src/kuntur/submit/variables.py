"""The variables that `getenv` copies from the shell, and how a job's ad carries them.

An ad holds UTF-8 text, is printed with one line for each attribute, and has its `$$(...)` expanded
at the match. A variable that any of this would change is stored percent-encoded, as the entry
`KUNTUR_ENCODED_name=value` of the same `Environment` attribute.
"""

import re
from collections.abc import Callable, Mapping

from kuntur.classad import Ad
from kuntur.submit.files import is_unicode
from kuntur.submit.words import job_environment

ENCODED = "KUNTUR_ENCODED_"
UNCHANGED = " !#&()*+,/:;<=>?@[]^`{|}"  # Besides letters and digits.
# The attribute that lists what `machine_bound` found.
FROM_SHELL = "KunturShellVariables"
TEMPORARY = ("TMPDIR", "TMP", "TEMP")
# These name paths of the submit host. In a container they would hide the image's own software.
HOST_PATHS = re.compile(
    r"(LD_LIBRARY_|LIBRARY_|C|C_INCLUDE_|CPLUS_INCLUDE_|PKG_CONFIG_|CMAKE_PREFIX_|MAN|INFO|LOC"
    r"|GCONV_|PYTHON|CLASS|NODE_|GEM_|GO|JULIA_DEPOT_|JULIA_LOAD_|QT_PLUGIN_|GDAL_DRIVER_)PATH"
    r"|(PYTHON|JAVA_|JRE_|R_|GEM_|CUDA_|CARGO_|RUSTUP_|MPI_|HF_|TORCH_|SPARK_)HOME"
    r"|XDG_\w+_(HOME|DIRS?)|(CUDA|ROCM)_PATH|LD_PRELOAD|LD_AUDIT|PYTHONUSERBASE|PYTHONSTARTUP"
    r"|VIRTUAL_ENV|CONDA_(PREFIX|EXE|PYTHON_EXE)|MAMBA_(ROOT_PREFIX|EXE)|R_LIBS(_USER|_SITE)?"
    r"|PERL5?LIB|RUBYLIB|GOROOT|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|PROJ_(LIB|DATA)"
    r"|GDAL_DATA|OPAL_PREFIX|TERMINFO|BASH_ENV|ENV|SHELL|CC|CXX|FC"
)
ALWAYS_THE_IMAGES = ("PATH", "HOME")  # Even if getenv names them.


def from_shell(environment: Mapping[str, str], patterns: list[str]) -> dict[str, str]:
    """The variables that match. A pattern may have `*`, and `!` before it leaves some out."""
    wanted = _matcher([word for word in patterns if word[0] != "!"] or ["*"])
    unwanted = _matcher([word[1:] for word in patterns if word[0] == "!"])
    return {
        name: value
        for name, value in environment.items()
        if name and wanted(name) and not unwanted(name)
    }


def _matcher(patterns: list[str]) -> Callable[[str], object]:
    from fnmatch import translate

    return re.compile("|".join(map(translate, patterns)) or "(?!)", re.IGNORECASE).match


def machine_bound(variables: Mapping[str, str], patterns: list[str]) -> list[str]:
    """Return the names of the variables that may be wrong on another machine.

    A variable that `getenv` lists by its full name does not count, except for PATH and HOME.
    """
    named = set(map(str.upper, patterns))
    return [
        name
        for name in variables
        if name in ALWAYS_THE_IMAGES
        or (name not in named and (name in TEMPORARY or HOST_PATHS.fullmatch(name)))
    ]


def encoded(name: str, value: str) -> tuple[str, str]:
    """Return a variable's name and value as the ad stores them, percent-encoded if needed."""
    both = f"{name}={value}"
    is_plain = is_unicode(both) and both.splitlines() == [both] and "$$(" not in both
    if is_plain and not name.startswith(ENCODED):
        return name, value
    from urllib.parse import quote

    name = quote(name, errors="surrogateescape")
    return ENCODED + name, quote(value, safe=UNCHANGED, errors="surrogateescape")


def is_identifier(name: str) -> bool:
    """Whether `name` is valid for a shell variable. Apptainer passes on no other variables."""
    return name.isascii() and name.isidentifier()


def job_variables(job: Ad) -> dict[str, str]:
    """The variables that a job's ad gives it."""
    return decoded(job_environment(job))


def decoded(entries: dict[str, str]) -> dict[str, str]:
    """Reverse `encoded`. A plain entry wins, since it comes from the command `environment`."""
    plain = {name: value for name, value in entries.items() if not name.startswith(ENCODED)}
    return {
        _unquoted(name.removeprefix(ENCODED)): _unquoted(value)
        for name, value in entries.items()
        if name not in plain
    } | plain


def _unquoted(text: str) -> str:
    from urllib.parse import unquote

    return unquote(text, errors="surrogateescape")


def shell_variables(job: Ad) -> list[str]:
    """Return the names that `machine_bound` found when the job was submitted."""
    return job.string(FROM_SHELL).split()
