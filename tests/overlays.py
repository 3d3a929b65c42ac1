"""Lets other users run the tests' Python and Kuntur, even under a directory closed to them."""

import shlex
import sys
from pathlib import Path

import kuntur


def closed_directories():
    """Those above Python and Kuntur that other users cannot enter, outermost first."""
    places = (sys.base_prefix, sys.prefix, kuntur.__file__)
    above = {folder for place in places for folder in Path(place).resolve().parents}
    return sorted(folder for folder in above if not folder.stat().st_mode & 0o001)


def overlay_script(folders, layers):
    """Shell lines that cover each folder with an overlay that all users can enter. Root runs them
    in a mount namespace of its own. `layers` is an empty directory."""
    lines = [["mount", "-t", "tmpfs", "layers", str(layers)]]
    for n, folder in enumerate(folders):
        parts = f"lowerdir={folder},upperdir={layers}/{n},workdir={layers}/work{n}"
        lines.append(["mkdir", "-m", "755", f"{layers}/{n}", f"{layers}/work{n}"])
        lines.append(["mount", "-t", "overlay", "-o", parts, "overlay", str(folder)])
    return "\n".join(map(shlex.join, lines))
