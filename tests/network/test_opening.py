"""How root opens a shared host's logs and locks."""

import os

import pytest

from kuntur.host import daemons


def test_a_file_that_exists_is_opened_without_o_creat(tmp_path, monkeypatch):
    """As fs.protected_regular = 2 demands, which is Debian's default and not a test's to set."""
    really_open, path = os.open, str(tmp_path / "log")

    def protected(path, flags, *mode):
        if flags & os.O_CREAT and os.path.exists(path):
            raise PermissionError
        return really_open(path, flags, *mode)

    monkeypatch.setattr(os, "open", protected)
    for word in ("one", "two"):
        with open(path, "a", opener=daemons.open_own) as log:
            log.write(word)
    assert (tmp_path / "log").read_text() == "onetwo"
    (tmp_path / "link").symlink_to(path)
    with pytest.raises(OSError, match="symbolic links"):
        daemons.open_own(str(tmp_path / "link"), os.O_RDWR)
