"""Puts data into a shell script so that the shell reads it as text, and never as code.

A value that needs quoting is assigned to a variable at the start of the script, and the script
reads that variable. Even where its quotes are misjudged, the value is then not run.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from kuntur.errors import KunturError
from kuntur.macros.syntax import excerpt

SHELLS = ("sh", "bash", "dash", "ash", "ksh", "mksh", "zsh")
OTHER_SHELLS = ("csh", "tcsh", "fish")  # Their variables and quotes have another syntax.
PLAIN = re.compile(r"[\w./:=@%+-]+")

_PLACE = "\0"
_ARITHMETIC, _VERBATIM = "((", "<<"
# For each kind of quoting: what matters inside it, and how a variable is read there.
_OUTSIDE = (
    r"""\0|\\[^\0]|\$?\(\(|\$'|<<<|<<-?[ \t]*(['"\\]?)(\w+)['"]?|(?<![^\s;(&|])#|['"`()\n]""",
    '"${%s}"',
)
_QUOTINGS = {
    "'": (r"\0|'", "'\"${%s}\"'"),
    "$'": (r"\0|\\[^\0]|'", "'\"${%s}\"$'"),
    '"': (r'\0|\\[^\0]|\$\(\(?|["`]', "${%s}"),
    "#": (r"\0|\n", "${%s}"),
    _ARITHMETIC: (r"\0|[()]", ""),
}
_CLOSERS = {"'": "'", "$'": "'", '"': '"', "`": "`", "(": ")", _ARITHMETIC: ")", "#": "\n"}


def find_script(command: Sequence[str]) -> tuple[int, str] | None:
    """Which word of a command is the script of `SHELL -c`, and the name of that shell.
    The shell may follow another program, as in `timeout 60 bash -lc SCRIPT`."""
    for start, word in enumerate(command):
        if (shell := word.rpartition("/")[2]) not in SHELLS + OTHER_SHELLS:
            continue
        index, has_script = start + 1, False
        while index < len(command) and re.fullmatch(r"[-+][-\w]*", option := command[index]):
            has_script |= bool(re.fullmatch(r"-\w*c\w*|--command", option))
            index += 2 if re.fullmatch(r"[-+]\w*[oO]\w*|--rcfile|--init-file", option) else 1
        if has_script and index < len(command):
            return index, shell
    return None


def fill_script(texts: Sequence[str], values: Sequence[str], shell: str = "sh") -> str:
    """Build a script from `texts`, with the `values` safely inserted between them.

    A script that consists only of one value is returned as it is: the user means to run that value.
    """
    if len(values) == 1 and not "".join(texts).strip():
        return values[0]
    variables: dict[str, str] = {}
    script = texts[0]
    for value, (quoting, joins), after in zip(
        values, _places(tuple(texts)), texts[1:], strict=True
    ):
        is_plain = PLAIN.fullmatch(value)
        can_read = shell in SHELLS and quoting not in (_ARITHMETIC, _VERBATIM)
        if can_read and (joins or not is_plain):
            name = variables.setdefault(value, f"kuntur_{len(variables) + 1}")
            value = _QUOTINGS.get(quoting, _OUTSIDE)[1] % name
        elif not is_plain and (quoting != _VERBATIM or "\n" in value):
            cause = f"{excerpt(value)} would be read as code at its place in the {shell} script"
            raise KunturError(cause, "pass it after the script, and read it there as an argument")
        script += value + after
    quoted = ((name, value.replace("'", "'\\''")) for value, name in variables.items())
    return "".join(f"{name}='{value}'; " for name, value in quoted) + script


@lru_cache(maxsize=16)
def _places(texts: tuple[str, ...]) -> list[tuple[str, bool]]:
    """Describe each place where a value is inserted.

    Each gets its kind of quoting, and whether even a plain word would merge with the text next to
    it, as in `$name{}` and `{}>file`.
    """
    quotings = _quotings(_PLACE.join(texts))
    return [
        (quoting, bool(re.search(r"\$\w+\Z", before[-99:])) or after.startswith(("<", ">")))
        for quoting, before, after in zip(quotings, texts, texts[1:], strict=False)
    ]


def _quotings(script: str) -> list[str]:
    """Scan a script, and return the kind of quoting around each placeholder."""
    found: list[str] = []
    stack, position = [""], 0
    documents: list[re.Match[str]] = []  # Here-documents, which start on the next line.
    while token := re.compile(_QUOTINGS.get(stack[-1], _OUTSIDE)[0]).search(script, position):
        text, position = token[0], token.end()
        if text == _PLACE:
            found.append(stack[-1])
        elif text == _CLOSERS.get(stack[-1]):
            stack.pop()
        elif text.endswith("((") or (text == "(" and stack[-1] == _ARITHMETIC):
            stack += [_ARITHMETIC] * text.count("(")
        elif text in _CLOSERS or text == "$(":
            stack.append("(" if text == "$(" else text)
        elif token.lastindex:
            documents.append(token)
        while text == "\n" and documents:
            document = documents.pop(0)
            end = re.compile(rf"(?m)^\t*{document[2]}$|\Z").search(script, position)
            assert end
            quoting = _VERBATIM if document[1] else '"'
            found += [quoting] * script.count(_PLACE, position, end.start())
            position = end.end()
    return found
