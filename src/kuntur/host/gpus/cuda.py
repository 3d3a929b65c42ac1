"""A program that prints the id of each GPU that CUDA shows, or nothing if CUDA is not installed.

It is a process of its own, since one that has started CUDA keeps the GPUs open until it ends.
"""

import ctypes
import sys
import uuid

from kuntur.host import system

NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE


def main() -> None:
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if system.NAME == "Windows" else "libcuda.so.1")
    except OSError:
        return
    count, device, id = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
    failure = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
    if failure not in (0, NO_DEVICE):
        sys.exit(1)
    for index in range(count.value):
        if cuda.cuDeviceGet(ctypes.byref(device), index) or cuda.cuDeviceGetUuid(id, device):
            sys.exit(1)
        print(f"GPU-{uuid.UUID(bytes=id.raw)}")
    if not count.value:
        print("none")


if __name__ == "__main__":
    main()
