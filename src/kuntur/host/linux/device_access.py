"""Keeps a cgroup's processes from opening some devices, by whatever path."""

import contextlib
import ctypes
import os
import stat
import struct
from collections.abc import Iterable

from kuntur.host.linux.cgroups import UNIFIED, write_control

# The number of the system call bpf. These processors are all little-endian.
BPF = {"x86_64": 321, "aarch64": 280, "riscv64": 280, "ppc64le": 361}
PROG_LOAD, PROG_ATTACH, TYPE_CGROUP_DEVICE, AT_CGROUP_DEVICE, ALLOW_MULTI = 5, 8, 15, 6, 2
LOAD_WORD, AND, JUMP_IF_NOT, MOVE, EXIT = 0x61, 0x57, 0x55, 0xB7, 0x95
CHARACTER_DEVICE = 2

_libc = ctypes.CDLL(None, use_errno=True)


def numbers_of(files: Iterable[str | int]) -> set[int]:
    """The numbers of the character devices among these paths or descriptors."""
    found = (os.stat(file) for file in files if os.path.exists(file))
    return {status.st_rdev for status in found if stat.S_ISCHR(status.st_mode)}


def deny(directories: dict[str, str], paths: Iterable[str]) -> bool:
    """Deny the character devices at `paths`. False if this cgroup cannot."""
    numbers = [(os.major(id), os.minor(id)) for id in numbers_of(paths)]
    with contextlib.suppress(OSError):
        if numbers and UNIFIED in directories:
            _attach(_program(numbers), directories[UNIFIED])
            return True
        if "devices" in directories:
            for major, minor in numbers:
                write_control(f"{directories['devices']}/devices.deny", f"c {major}:{minor} rwm")
            return True
    return not numbers


def _program(numbers: list[tuple[int, int]]) -> bytes:
    """A BPF program that returns 0 for these devices, and 1 for others. Register 1 points to three
    words: the access and the kind of device, its major number and its minor number."""

    def step(code: int, to: int = 0, source: int = 0, offset: int = 0, value: int = 0) -> bytes:
        return struct.pack("<BBhi", code, source << 4 | to, offset, value)

    steps = [step(LOAD_WORD, 2 + n, 1, 4 * n) for n in range(3)]
    steps.append(step(AND, 2, value=0xFFFF))
    for major, minor in numbers:
        for n, value in enumerate((CHARACTER_DEVICE, major, minor)):
            steps.append(step(JUMP_IF_NOT, 2 + n, offset=4 - n, value=value))  # To the next device.
        steps += [step(MOVE, value=0), step(EXIT)]
    return b"".join([*steps, step(MOVE, value=1), step(EXIT)])


def _attach(program: bytes, directory: str) -> None:
    code, licence = ctypes.create_string_buffer(program), ctypes.create_string_buffer(1)
    addresses = ctypes.addressof(code), ctypes.addressof(licence)
    with contextlib.ExitStack() as stack:
        cgroup = os.open(directory, os.O_RDONLY)
        stack.callback(os.close, cgroup)
        loaded = _bpf(PROG_LOAD, "<IIQQ", TYPE_CGROUP_DEVICE, len(program) // 8, *addresses)
        stack.callback(os.close, loaded)
        _bpf(PROG_ATTACH, "<IIII", cgroup, loaded, AT_CGROUP_DEVICE, ALLOW_MULTI)


def _bpf(command: int, layout: str, *fields: int) -> int:
    attributes, call = struct.pack(layout, *fields), BPF.get(os.uname().machine, -1)
    result: int = _libc.syscall(ctypes.c_long(call), command, attributes, len(attributes))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
