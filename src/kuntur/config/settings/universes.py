"""This machine's Java and QEMU, for the java and vm universes."""

from kuntur.config.setting import Setting, boolean, command, words

JAVA = Setting(
    "JAVA",
    command,
    "java",
    "The command that runs Java. If it is empty, the machine runs no java universe jobs.",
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
    "The command that runs QEMU, with any options. If it is empty, the machine runs no vm "
    "universe jobs.",
)
VM_USE_KVM = Setting(
    "VM_USE_KVM",
    boolean,
    "true",
    "Use KVM in place of emulation, if the job's account has permission.",
)
