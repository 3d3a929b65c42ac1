"""This machine's Java and QEMU, for the java and vm universes."""

from kuntur.config.setting import Setting, boolean, command, words

JAVA = Setting(
    "JAVA", command, "java", "The Java command, or nothing to run no java universe jobs."
)
JAVA_EXTRA_ARGUMENTS = Setting(
    "JAVA_EXTRA_ARGUMENTS", command, "", "Options for Java, which come before a job's own."
)
JAVA_CLASSPATH_DEFAULT = Setting(
    "JAVA_CLASSPATH_DEFAULT", words, ".", "Directories and archives on every job's class path."
)
QEMU = Setting(
    "QEMU",
    command,
    "qemu-system-x86_64",
    "The QEMU command, with any options of its own, or nothing to run no vm universe jobs.",
)
VM_USE_KVM = Setting(
    "VM_USE_KVM", boolean, "true", "Use KVM where the job's account may, and not emulation."
)
