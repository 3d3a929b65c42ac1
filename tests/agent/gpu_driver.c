/* An imitation of NVML and of CUDA's driver library, with the error codes of their headers.
   GPU 0 is an A100 in MIG mode, GPU 1 has fallen off the bus, and GPU 2 is a GB10.
   Handles 1 to 3 are those GPUs, and 10 + N is MIG instance N. */
#include <stdio.h>
#include <string.h>
#ifndef INIT
#define INIT 0
#endif
enum { INVALID = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6, LOST = 15, A100 = 1 };
typedef struct { unsigned long long total, free, used; } memory;

int nvmlInitWithFlags(int flags) { return INIT; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return "an error"; }
int nvmlSystemGetCudaDriverVersion(int *version) { *version = 13000; return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 3; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, long *gpu) { *gpu = i + 1; return i == 1 ? LOST : 0; }
int nvmlDeviceGetMinorNumber(long gpu, unsigned *n) { *n = 6 - gpu; return gpu > 9 ? INVALID : 0; }
int nvmlDeviceGetUUID(long gpu, char *text) {
    if (gpu > 9) sprintf(text, "MIG-%ld", gpu - 10);
    else sprintf(text, "GPU-%08lx-0000-0000-0000-000000000000", 0x01010101 * (gpu - 1));
    return 0;
}
int nvmlDeviceGetName(long gpu, char *text) {
    strcpy(text, gpu > 9 ? "A100 MIG 1g.5gb" : gpu == A100 ? "A100" : "GB10");
    return 0;
}
int nvmlDeviceGetMemoryInfo(long gpu, memory *m) {
    m->total = 5ull << 30;
    return gpu > 9 ? 0 : gpu == A100 ? NO_PERMISSION : NOT_SUPPORTED;
}
int nvmlDeviceGetCudaComputeCapability(long gpu, int *major, int *minor) {
    *major = gpu == A100 ? 8 : 12; *minor = 0;
    return gpu > 9 ? INVALID : 0;
}
int nvmlDeviceGetMigMode(long gpu, unsigned *now, unsigned *next) {
    *now = *next = 1;
    return gpu == A100 ? 0 : NOT_SUPPORTED;
}
int nvmlDeviceGetMaxMigDeviceCount(long gpu, unsigned *count) { *count = 7; return 0; }
int nvmlDeviceGetMigDeviceHandleByIndex(long gpu, unsigned i, long *instance) {
    *instance = 10 + i;
    return i == 1 || i == 3 ? 0 : i == 2 ? 999 : NOT_FOUND;
}
int nvmlDeviceGetGpuInstanceId(long instance, unsigned *id) { *id = instance - 10; return 0; }
int nvmlDeviceGetComputeInstanceId(long instance, unsigned *id) { *id = 0; return 0; }

/* What CUDA shows with CUDA_VISIBLE_DEVICES=0: the fastest GPU, which is the GB10. */
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetUuid(char *id, int device) { memset(id, 0, 16); memset(id, 2, 4); return 0; }
