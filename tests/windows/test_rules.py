"""Windows' rules for command lines and names, which need no Windows. tests/wine runs the rest."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur.host.windows import paths, quoting

SYSTEM = r"C:\Windows\System32"
words = st.lists(st.text('\\" \ta%&|<>^()!,;=é', max_size=8), max_size=6)


@given(words)
def test_a_programs_line_splits_into_its_words(given):
    program, line, variables = quoting.command_line([r"C:\a b\p.exe", *given], SYSTEM)
    assert (quoting.split(line), variables) == ([program, *given], {})


@pytest.mark.parametrize(
    ("line", "split"),
    [
        ('"a b c" d e', ["a b c", "d", "e"]),
        (r'a\\\b d"e f"g h', [r"a\\\b", "de fg", "h"]),
        (r"a\\\"b c", [r"a\"b", "c"]),
        (r'a\\\\"b c" d', [r"a\\b c", "d"]),
        ('a"b"" c d', ['ab" c d']),
        (' "" ', [""]),
    ],
)
def test_splitting(line, split):
    assert quoting.split(line) == split


@given(words)
def test_cmd_sees_no_argument_in_its_own_line_and_no_operator_outside_quotes(given):
    program, line, variables = quoting.command_line([r"C:\a&b\job.BAT", *given], SYSTEM)
    assert line == quoting.command_line(["job.cmd"], SYSTEM)[1]
    pieces = variables[quoting.LINE_VARIABLE].split('"')
    assert program == SYSTEM + r"\cmd.exe"
    assert len(pieces) % 2 == 1
    assert not set("".join(pieces[::2])) & set("%&|<>^()!,;=\t")
    assert "".join(pieces[::2]).count(" ") == len(given)


def test_powershell_gets_a_file_and_never_a_command():
    _, line, _ = quoting.command_line([r"C:\job.ps1", "-Command", "$(calc)"], SYSTEM)
    assert line.endswith(subprocess.list2cmdline(["-File", r"C:\job.ps1", "-Command", "$(calc)"]))


@pytest.mark.parametrize(
    ("argv", "why"),
    [
        (["job.bat", "a\ncalc"], "line break"),
        (["job.bat", "a" * 8000], "Windows takes 8,000"),
        (["job.exe", "a" * 40_000], "Windows takes 32,766"),
    ],
)
def test_what_no_line_can_carry(argv, why):
    with pytest.raises(OSError, match=why):
        quoting.command_line(argv, SYSTEM)


@pytest.mark.parametrize(
    ("native", "portable"),
    [
        (r"C:\Users\a b\job.sub", "/C:/Users/a b/job.sub"),
        ("C:\\", "/C:/"),
        (r"\\files\home\a", "/UNC/files/home/a"),
        ("..\\in\\", "../in/"),
        ("NUL", "/dev/null"),
    ],
)
def test_paths_in_ads(native, portable):
    assert paths.portable(native) == paths.portable(portable) == portable
    assert paths.native(portable) == native


def test_a_url_is_no_path():
    assert paths.portable(r"https://host/a\b") == r"https://host/a\b"


@pytest.mark.parametrize(
    "name", ["a:b", r"..\up", "a/../b", "why?", "a/con", "LPT1.tar.gz", "end.", "end ", "a" * 256]
)
def test_names_that_windows_cannot_hold(name):
    assert repr(name) in paths.invalid_name(["fine", name])


def test_names_that_it_can():
    assert not paths.invalid_name(
        ["", "a", "a", "a/b", "B", ".hidden", "console.txt", "com10", "ü"]
    )
