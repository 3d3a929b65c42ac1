"""Windows' names for files. This module asks nothing of the system, so it loads anywhere."""

import re

MAX_NAME = 255
_FORBIDDEN = re.compile(r'[<>:"|?*\\\x00-\x1f]')
_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[1-9¹²³]) *(\..*)?", re.I | re.S)


def portable(path: str) -> str:
    r"""As a job's ad has it, for Linux to read too: C:\a is /C:/a, and \\host\a is /UNC/host/a."""
    if "://" in path[2:] or path.startswith("data:"):
        return path
    if path.upper() == "NUL":
        return "/dev/null"
    path = path.replace("\\", "/")
    if re.match(r"[A-Za-z]:/", path):
        return f"/{path}"
    return f"/UNC{path[1:]}" if path.startswith("//") else path


def native(path: str) -> str:
    """A path from a job's ad in Windows' form."""
    if path == "/dev/null":
        return "NUL"
    return re.sub(r"^/(?=[A-Za-z]:/)", "", re.sub("^/UNC/", "//", path)).replace("/", "\\")


def invalid_name(names: list[str]) -> str:
    """Why one directory cannot hold all of these relative names, which have `/` between parts."""
    spellings: dict[str, str] = {}
    for name in names:
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if problem := next(filter(None, map(_find_problem, parts)), ""):
            return f"Windows cannot hold the name {name!r}: {problem}"
        first = spellings.setdefault("/".join(parts).lower(), own := "/".join(parts))
        if first != own:
            return f"Windows cannot hold both {first!r} and {own!r}: it ignores letter case"
    return ""


def _find_problem(part: str) -> str:
    if found := _FORBIDDEN.search(part):
        return f"it has the character {found[0]!r}"
    if part.endswith((".", " ")):
        return "it ends with a dot or a blank"
    if device := _DEVICE.fullmatch(part):
        return f"{device[1].upper()} is the name of a device"
    return f"it is longer than {MAX_NAME} letters" if len(part) > MAX_NAME else ""
