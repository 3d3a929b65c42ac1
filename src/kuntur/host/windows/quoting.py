"""From words to the one line that a Windows program gets. This module loads anywhere.

A program splits its line by the C library's rules. cmd.exe, which runs a batch file, has others,
and would take `&` in an argument for the start of a second command.
"""

import errno
import ntpath
import re
from subprocess import list2cmdline

BATCH, SCRIPT = (".bat", ".cmd"), ".ps1"
SHELL = ["/bin/sh", "-c"]  # What the submit command `shell` stands for.
# cmd.exe replaces %NAME% in its line, even between quotes, but not in what it has put there.
LINE_VARIABLE = "_KUNTUR_LINE"
CMD_OPTIONS = "/d /e:on /v:off /s /c"
POWERSHELL_OPTIONS = ["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"]
MAX_CMD_LINE = 8000  # Of its 8,191, with space for its own path.
MAX_LINE = 32_766

_PLAIN = re.compile(r"[A-Za-z0-9#$*+\-./:?@\\_]+")
_PIECE = re.compile(r'(\\*)"|([ \t]+)|(\\+|[^\\" \t]+)')


def command_line(argv: list[str], system: str) -> tuple[str, str, dict[str, str]]:
    """The program to start, its line, and variables to add. `system` is the directory System32."""
    cmd, kind = ntpath.join(system, "cmd.exe"), ntpath.splitext(argv[0])[1].lower()
    if argv[:2] == SHELL and len(argv) == 3:
        return cmd, f'"{cmd}" {CMD_OPTIONS} "{_within(argv[2], MAX_CMD_LINE)}"', {}
    if kind in BATCH:
        line = " ".join([f'"{argv[0]}"', *map(batch_word, argv[1:])])
        variables = {LINE_VARIABLE: _within(line, MAX_CMD_LINE)}
        return cmd, f'"{cmd}" {CMD_OPTIONS} "%{LINE_VARIABLE}%"', variables
    if kind == SCRIPT:  # After -File, and only there, PowerShell takes each word as it is.
        powershell = ntpath.join(system, r"WindowsPowerShell\v1.0\powershell.exe")
        argv = [powershell, *POWERSHELL_OPTIONS, *argv]
    return argv[0], _within(list2cmdline(argv), MAX_LINE), {}


def batch_word(word: str) -> str:
    """Quote an argument of a batch file. A doubled quote keeps cmd.exe from seeing operators."""
    if re.search("[\r\n\0\x1a]", word):
        raise OSError(errno.EINVAL, "a batch file cannot take an argument that has a line break")
    return word if _PLAIN.fullmatch(word) else '"' + word.replace('"', '""') + '"'


def split(line: str) -> list[str]:
    """Split a line by the C library's rules: quotes group, and backslashes escape only a quote."""
    words: list[str] = []
    word, is_quoted, closed_at = None, False, -1
    for piece in _PIECE.finditer(line):
        slashes, blanks, text = piece.groups()
        if blanks and not is_quoted:
            words += [] if word is None else [word]
            word = None
        elif slashes is None:
            word = (word or "") + (blanks or text)
        else:
            is_escaped, is_doubled = len(slashes) % 2 == 1, closed_at == piece.end() - 1
            word = (word or "") + slashes[: len(slashes) // 2] + '"' * (is_escaped or is_doubled)
            if not is_escaped:
                is_quoted, closed_at = not is_quoted, piece.end() if is_quoted else -1
    return words if word is None else [*words, word]


def _within(line: str, most: int) -> str:
    if len(line) > most:
        why = f"its command line has {len(line):,} letters, and Windows takes {most:,}"
        raise OSError(errno.E2BIG, f"{why}; put the arguments in a file")
    return line
