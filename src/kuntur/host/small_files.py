"""Whole small files, in as few system calls as can be: each call hands the interpreter to
another of a runner's threads, which costs more than the call."""

import os

CHUNK_BYTES = 1 << 14


def read(path: str) -> bytes:
    """Nothing if it cannot be read, as when its process or group has just gone."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            return b"".join(iter(lambda: os.read(descriptor, CHUNK_BYTES), b""))
        finally:
            os.close(descriptor)
    except OSError:
        return b""


def write(path: str, data: bytes, flags: int = 0) -> None:
    descriptor = os.open(path, os.O_WRONLY | flags, 0o666)
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    finally:
        os.close(descriptor)
