"""`$F` with its letters, `$BASENAME` and `$DIRNAME`: parts of a file's name."""

import os

LETTERS = frozenset("fpdnxbqawu")


def file_parts(letters: str, path: str, suffix: str = "") -> str:
    """Return the parts of a path that the letters of `$F` select.

    f: make it absolute. p: the directory. d: the last directory, and one more for each d. n: the
    name. x: the extension. b: without the directory's last slash or the extension's dot. u, w: with
    Unix or Windows slashes. q: in double quotes, or with a, in single ones.
    """
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in letters and not path.startswith("/"):
        path = os.path.join(os.getcwd(), path.removeprefix("./"))
    if "u" in letters:
        path = path.replace("\\", "/")
    text = _select(letters, path, suffix)
    if "w" in letters:
        text = text.replace("/", "\\")
    quote = "" if "q" not in letters else "'" if "a" in letters else '"'
    return f"{quote}{text}{quote}"


def _select(letters: str, path: str, suffix: str) -> str:
    """Return the parts of a path that the letters of `$F` select."""
    if not set(letters) & set("pdnx"):
        return path
    cut = path.rfind("/") + 1
    directory, name = path[:cut], path[cut:]
    if suffix and name.lower().endswith(suffix.lower()):
        return name[: -len(suffix)]
    dot = name.rfind(".")
    stem, extension = (name[:dot], name[dot:]) if dot > 0 else (name, "")
    if "d" in letters:
        kept = directory.split("/")[-letters.count("d") - 1 :]
        directory = "/".join(kept)
    elif "p" not in letters:
        directory = ""
    if "n" in letters:
        return directory + (name if "x" in letters else stem)
    if "x" in letters:
        return directory + name if directory else extension[1:] if "b" in letters else extension
    return directory[:-1] if "b" in letters else directory
