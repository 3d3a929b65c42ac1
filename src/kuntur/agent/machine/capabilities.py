"""What a machine advertises about Java and virtual machines."""

import asyncio
import contextlib
import re
import subprocess

from kuntur.agent.protocol import Runtimes
from kuntur.classad import quote
from kuntur.model.api import Attributes

JAVA_SECONDS = 60
COMPILER = "jdk.compiler"  # The launcher is a source file.
JAVA_PROPERTIES = {
    "java.vendor": "JavaVendor",
    "java.version": "JavaVersion",
    "java.specification.version": "JavaSpecificationVersion",
}
VM_ATTRIBUTES = {
    "HasVM": "true",
    "VM_Type": '"kvm"',
    "VM_Memory": "TotalMemory",
    "VM_AvailNum": "Cpus",
    "VM_Networking": "true",
    "VM_Networking_Types": '"nat,user"',
}


def presumed(runtimes: Runtimes) -> Attributes:
    """The attributes that the installed programs suggest, so that no job waits for a probe."""
    return ({"HasJava": "true"} if runtimes.java else {}) | (VM_ATTRIBUTES if runtimes.qemu else {})


async def probed(runtimes: Runtimes) -> Attributes:
    """The attributes after a test run of Java."""
    java = await _try_java([*runtimes.java, *runtimes.java_options]) if runtimes.java else {}
    return presumed(runtimes) | java


async def _try_java(java: list[str]) -> Attributes:
    try:
        status, said = await _run(*java, "-XshowSettings:properties", "--list-modules")
    except OSError as error:
        status, said = 1, error.strerror or f"it did not answer in {JAVA_SECONDS} s"
    if status or COMPILER not in said:
        cause = " ".join(said.split())[:500] if status else "It has no compiler."
        reason = f"Jobs need a working Java, 11 or later, with the module {COMPILER}. {cause}"
        return {"HasJava": "false", "JavaOfflineReason": quote(reason)}
    found = dict(re.findall(r"(?m)^\s+(\S+) = (.*)$", said))
    return {name: quote(found[key]) for key, name in JAVA_PROPERTIES.items() if key in found}


async def _run(*argv: str) -> tuple[int, str]:
    process = await asyncio.create_subprocess_exec(
        *argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    try:
        async with asyncio.timeout(JAVA_SECONDS):
            said, _ = await process.communicate()
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        status = await process.wait()
    return status, said.decode(errors="replace")
