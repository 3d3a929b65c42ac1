"""Writes the submit file for the command line of `kuntur run`."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from itertools import pairwise

from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt
from kuntur.submit.files import checked_name, is_unicode
from kuntur.submit.shell_words import fill_script, find_script
from kuntur.submit.words import join_words, literal

PLACEHOLDER = "{}"
TASK_VARIABLE = "KUNTUR_TASK"
NUMBERS_PER_LINE = 20
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
# What --set may not set, since the command line says it, and what to do instead.
TAKEN = {
    **dict.fromkeys(("executable", "arguments"), "write the command after --"),
    **dict.fromkeys(("environment", "env"), "set the variable in the shell: A=1 kuntur run ..."),
    "initialdir": "cd to that directory first",
    "queue": "make a batch with -t or --lines",
}

_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([0-9]{1,9}))?)?")
_PLAIN = re.compile(r"[\w./:=@%+{}-]+", re.ASCII)
# Characters that a submit file would change or refuse, even in quotes.
_NEEDS_ESCAPE = re.compile(r"[^ -~\w]|#")


def task_numbers(text: str, most: int) -> list[str]:
    """Expand ranges such as `1-5,10-15`, or `0-100:10` with a step.

    As in a shell, `01-10` keeps its zeros.
    """
    ranges, widths = [], []
    for part in text.replace(" ", "").split(","):
        found = _RANGE.fullmatch(part)
        if not found or int(found[2] or found[1]) < int(found[1]) or not int(found[3] or 1):
            fix = "write numbers and rising ranges, as in 1-5,8 or with a step 0-100:10"
            raise KunturError(f"{excerpt(part)} in -t is not a range", fix)
        ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)))
        widths.append(len(found[1]) if found[1].startswith("0") else 0)
    if (count := sum(map(len, ranges))) > most:
        cause = f"{count:,} jobs are more than the {most:,} that one submission may have"
        raise KunturError(cause, "submit them in parts, or raise MAX_JOBS_PER_SUBMISSION")
    numbers = [number for part in ranges for number in part]
    if twice := [a for a, b in pairwise(sorted(numbers)) if a == b]:
        raise KunturError(f"-t names {twice[0]} twice", "use ranges that do not overlap")
    return [f"{n:0{width}}" for part, width in zip(ranges, widths, strict=True) for n in part]


def seconds(text: str) -> int:
    """Parse a duration: `90s`, `30m`, `1h30m`, `2d` or `1:30:00`.

    A bare number is refused, because it could mean seconds or minutes.
    """
    if clock := re.fullmatch(r"([0-9]{1,5}):([0-5][0-9]):([0-5][0-9])", text):
        text = "{}h{}m{}s".format(*clock.groups())
    parts = re.findall(r"([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhd])", text.lower())
    total = round(sum(float(number) * UNITS[unit] for number, unit in parts))
    if not total or "".join(map("".join, parts)) != text.lower():
        raise KunturError(
            f"{excerpt(text)} is not a length of time", "write 90s, 30m, 2h or 1:30:00"
        )
    return total


def find_program(name: str) -> str:
    """Return the absolute path of an executable program, or raise an error that says why not."""
    path = shutil.which(name) or (name if os.path.isfile(name) else None)
    if path is None:
        fix = "check its name"
        if re.search(r"[ =;|&<>]", name) or name in ("cd", "source", "export"):
            fix = "put the shell's syntax in a shell, as in -- sh -c 'A | B'"
        raise KunturError(f"there is no program {excerpt(name)}", fix)
    if not os.access(path, os.X_OK):
        raise KunturError(f"{name} is not executable", "make it executable with chmod +x")
    return checked_name(os.path.abspath(path))


def checked_line(line: str) -> str:
    """Return a submit command that was given with --set, or raise if it is not allowed."""
    name = re.split(r"[\s=]", line.strip(), maxsplit=1)[0].lower()
    if name in TAKEN:
        raise KunturError(f"--set cannot change {name}", TAKEN[name])
    if "=" not in line:
        cause = f"{excerpt(line)} after --set is not a submit command"
        raise KunturError(cause, "write it in quotes: --set 'max_retries = 2'")
    return line


def describe(
    command: list[str], directory: str, tasks: list[str], lines: dict[int, str], own: list[str]
) -> str:
    """Return the text of the submit file.

    It has a job for each of `tasks`, or else for each of the numbered `lines`, or else one job.
    `directory` is for the logs, and `own` holds further submit commands.
    """
    escapes = _Escapes()
    program, *words = command
    stem = f"{escapes.text(directory)}/$(Cluster)"
    name = f"{stem}.$(task)" if tasks or lines else stem
    if lines:
        words += [] if any(PLACEHOLDER in word for word in words) else [PLACEHOLDER]
        fill = _filler([program, *words])
        rows = (f"{n}, {escapes.words(fill(line))}" for n, line in lines.items())
        arguments, queue = "$(words)", ["queue task, words from (", *rows, ")"]
    elif tasks:
        arguments = escapes.words(words).replace(PLACEHOLDER, "$(task)")
        queue = ["queue task in (", *_number_lines(tasks), ")"]
    else:
        arguments, queue = escapes.words(words), ["queue"]
    body = [
        f"executable = {escapes.text(find_program(program))}",
        f'arguments = "{arguments}"',
        *([f"environment = {TASK_VARIABLE}=$(task)"] if tasks or lines else []),
        "getenv = true",
        "should_transfer_files = no",
        "transfer_executable = false",
        f"output = {name}.out",
        f"error = {name}.err",
        f"log = {stem}.log",
        f"batch_name = {escapes.text(os.path.basename(program))}",
    ]
    return "\n".join([*escapes.definitions(), *body, *own, *queue, ""])


def _filler(command: list[str]) -> Callable[[str], list[str]]:
    """Return a function that makes the command's arguments for one line of --lines.

    Inside a shell script the line is quoted, so that it stays text.
    """
    script, shell = find_script(command) or (0, "")
    words = list(enumerate(word.split(PLACEHOLDER) for word in command))[1:]
    return lambda line: [
        fill_script(texts, [line] * (len(texts) - 1), shell) if n == script else line.join(texts)
        for n, texts in words
    ]


def _number_lines(numbers: list[str]) -> Iterator[str]:
    for start in range(0, len(numbers), NUMBERS_PER_LINE):
        yield " ".join(numbers[start : start + NUMBERS_PER_LINE])


class _Escapes:
    """Escapes text so that a submit file reads it back unchanged.

    A character that would be changed becomes a macro. The macro is defined in a block, between two
    empty macros, so that nothing trims it.
    """

    def __init__(self) -> None:
        self._used: set[str] = set()

    def words(self, words: list[str]) -> str:
        """Quote words for use inside `arguments = "..."`."""
        quoted = (w if _PLAIN.fullmatch(w) else _in_single_quotes(w) for w in words)
        return self.text(" ".join(quoted).replace('"', '""'))

    def text(self, text: str) -> str:
        if not is_unicode(text):
            raise KunturError(f"{excerpt(text)} is not UTF-8 text", "pass it in a file")
        # $$( would be filled in from the slot.
        return _NEEDS_ESCAPE.sub(self._macro, literal(text.replace("$$(", "$$(DOLLARDOLLAR)(")))

    def _macro(self, found: re.Match[str]) -> str:
        self._used.add(found[0])
        return f"$(character{ord(found[0])})"

    def definitions(self) -> Iterator[str]:
        for character in sorted(self._used):
            yield f"character{ord(character)} @=end\n$(nothing){character}$(nothing)\n@end"


def _in_single_quotes(word: str) -> str:
    quoted = join_words([word])
    return quoted if quoted.startswith("'") else f"'{quoted}'"
