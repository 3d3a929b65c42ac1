"""Recognizes caches and software among the files that a job makes, since they are not results.

Jobs often unpack a whole environment in their scratch directory. When in doubt, a file is a result.
"""

import posixpath
import re
import stat
from collections.abc import Collection, Iterator

from kuntur.transfer.files.walk import Found, parents

# Directories that hold nothing else, wherever they are.
DIRECTORIES = frozenset(
    """
    __pycache__ .cache .mypy_cache .pytest_cache .ruff_cache .nv .triton .ccache .npm .m2 .gradle
    .conda .mamba .julia .cargo .rustup .apptainer .singularity
    site-packages dist-packages node_modules
    """.split()  # noqa: SIM905
)
# The files by which a directory says that it is a cache, and that software was installed in it.
CACHE_TAG = "CACHEDIR.TAG"
PREFIX_MARKS = frozenset(("pyvenv.cfg", "conda-meta"))
# What an installation puts in its directory. Anything else there may be a result.
PREFIX_PARTS = re.compile(
    r"s?bin|lib(32|64|exec)?|include|share|etc|man|ssl|docs?|var|fonts|pkgs|envs|shell|"
    r"conda(bin|-meta)|compiler_compat|.*-conda.*-linux-gnu|Scripts|Lib(rary)?|DLLs|Include|"
    r"pyvenv\.cfg|CACHEDIR\.TAG|\.gitignore|\.lock"
)
VENV_PARTS = ("bin", "Scripts", "lib64", "include", "pyvenv.cfg", "CACHEDIR.TAG", ".gitignore")
LAYOUT = frozenset(("bin", "lib", "lib64"))
R_PACKAGE = frozenset(("DESCRIPTION", "NAMESPACE", "Meta"))
PROGRAM_NAME = re.compile(r".*\.(so(\.\d+)*|dylib|dll|exe|jar|class|py|pm|R|jl)")
PROGRAM_STARTS = (b"\x7fELF", b"#!")
ARCHIVE_NAME = re.compile(r".*\.(tar(\.\w+)?|tgz|tbz2?|txz|zip|7z)", re.IGNORECASE)


def installed(directory: str, names: Collection[str], *, is_top: bool) -> set[str]:
    """The entries of a directory that belong to a cache, or that an installer put there."""
    if is_top and "pyvenv.cfg" in names:  # The job's own directories may be named `lib` or `share`.
        return {*VENV_PARTS, *DIRECTORIES}.intersection(names)
    if not PREFIX_MARKS.isdisjoint(names):
        return {name for name in names if PREFIX_PARTS.fullmatch(name) or name in DIRECTORIES}
    if not is_top and (CACHE_TAG in names or R_PACKAGE.issubset(names)):
        return set(names)
    found = set(DIRECTORIES.intersection(names))
    for name in names:
        if name.endswith(".dist-info"):  # From pip install --target.
            found.update(_recorded(f"{directory}/{name}/RECORD"))
    return found.intersection(names)


def _recorded(path: str) -> Iterator[str]:
    """The first part of each path that a Python package lists as its own."""
    try:
        with open(path, errors="replace") as record:
            yield from (re.split("[/,]", line.removeprefix("../../"))[0] for line in record)
    except OSError:
        return


def unpacked(dated: list[Found], *, had_archive: bool) -> dict[str, str]:
    """The files that came out of an archive of software, each with that software's directory.

    `dated` are the new files and directories whose time stamps are from before the run, since tar
    and unzip restore those. What the job wrote or changed among them is not in that list. A tree
    with no program in it is data.
    """
    directories = {name for _, name, status in dated if stat.S_ISDIR(status.st_mode)}
    roots: set[str] = set()
    for found in dated:
        if "/" in found[1] and not _root_of(found[1], roots) and _is_program(found):
            roots.update(_roots_around(found[1], directories, dated))
    # Files may have been copied with their times. Then their directories are new.
    laid_out = (name for _, name, _ in dated if not LAYOUT.isdisjoint(name.split("/")[:-1]))
    evidence = [*directories, *(laid_out if had_archive else ())]
    sure = {root for name in evidence if (root := _root_of(name, roots))}
    at_top = set(filter(PREFIX_PARTS.fullmatch, roots))  # These are parts of one piece of software.
    roots = sure if sure.isdisjoint(at_top) else sure | at_top
    inside = {name: root for _, name, _ in dated if (root := _root_of(name, roots))}
    # The job may have copied or moved files into any other directory that it has made or changed.
    kept = {*directories, *roots}
    for found in dated:
        if found[1] in inside and posixpath.dirname(found[1]) not in kept and _is_program(found):
            kept.add(posixpath.dirname(found[1]))
    return {
        name: root
        for name, root in inside.items()
        if name in kept or posixpath.dirname(name) in kept
    }


def _root_of(name: str, roots: set[str]) -> str:
    """The outermost of `roots` that is `name` or holds it."""
    return next((one for one in (*parents(name), name) if one in roots), "")


def _roots_around(program: str, directories: set[str], dated: list[Found]) -> set[str]:
    """The directory of the software to which a program belongs."""
    parts = program.split("/")[:-1]
    depth = next((n for n, part in enumerate(parts) if part in LAYOUT), len(parts))
    if not depth:  # It was unpacked at the top of the scratch directory.
        tops = {name.partition("/")[0] for _, name, _ in dated if "/" in name}
        return set(filter(PREFIX_PARTS.fullmatch, tops))
    root = "/".join(parts[:depth])
    while posixpath.dirname(root) in directories:
        root = posixpath.dirname(root)
    return {root}


def _is_program(found: Found) -> bool:
    path, name, status = found
    if not stat.S_ISREG(status.st_mode):
        return False
    if PROGRAM_NAME.fullmatch(name):
        return True
    if not status.st_mode & stat.S_IXUSR:
        return False
    try:
        with open(path, "rb") as file:
            return file.read(4).startswith(PROGRAM_STARTS)
    except OSError:
        return False
