"""How the configuration is read, and the name and platform of this host."""

from kuntur.config.setting import Setting, boolean, host, integer, string, words


def own_host(text: str) -> str:
    if not text:
        raise ValueError("it is empty")
    return host(text)


LOCAL_CONFIG_DIR = Setting(
    "LOCAL_CONFIG_DIR",
    words,
    "config.d",
    "Directories whose files are read after the main file, in the order of their names.",
)
LOCAL_CONFIG_DIR_EXCLUDE_REGEXP = Setting(
    "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP",
    string,
    r"^[.#]|(~|\.(rpmsave|rpmnew|dpkg-(old|dist|new)|bak|swp))$",
    "Files in LOCAL_CONFIG_DIR whose names match this are not read.",
)
LOCAL_CONFIG_FILE = Setting(
    "LOCAL_CONFIG_FILE",
    string,
    "",
    "Files to read after LOCAL_CONFIG_DIR, or a command that ends in `|`.",
)
REQUIRE_LOCAL_CONFIG_FILE = Setting(
    "REQUIRE_LOCAL_CONFIG_FILE",
    boolean,
    "true",
    "Whether a missing file in LOCAL_CONFIG_FILE is an error.",
)
TRAILING_COMMENTS = Setting(
    "TRAILING_COMMENTS",
    boolean,
    "true",
    "Whether ` # ` starts a comment after a value, in submit and configuration files.",
)

NETWORK_HOSTNAME = Setting(
    "NETWORK_HOSTNAME", host, "", "A name to use for this host in place of the detected one."
)
FULL_HOSTNAME = Setting(
    "FULL_HOSTNAME", own_host, "$(NETWORK_HOSTNAME:$(UNAME_NODE))", "This host's name."
)
HOSTNAME = Setting(
    "HOSTNAME",
    string,
    '$EVAL(split("$(FULL_HOSTNAME)", ".")[0])',
    "This host's name, up to the first dot.",
)
UID_DOMAIN = Setting(
    "UID_DOMAIN",
    host,
    "$(FULL_HOSTNAME)",
    "Hosts with the same value have the same user accounts. On a machine, `*` matches the "
    "manager's value, whatever it is. The manager's `*` matches only a machine's `*`.",
)
FILESYSTEM_DOMAIN = Setting(
    "FILESYSTEM_DOMAIN",
    host,
    "$(FULL_HOSTNAME)",
    "Hosts with the same value see the same files, so jobs need no transfer between them.",
)
CONDOR_HOST = Setting("CONDOR_HOST", string, "", "The host of the pool's manager.")
COLLECTOR_HOST = Setting(
    "COLLECTOR_HOST",
    string,
    "$(CONDOR_HOST)",
    "The manager's address, as HOST or HOST:PORT. A `?sock=NAME` after it is ignored.",
)

ARCH = Setting("ARCH", string, "$(DETECTED_ARCH)", "The processor architecture.")
OPSYS = Setting("OPSYS", string, "$(DETECTED_OPSYS)", "The operating system.")
OPSYSNAME = Setting(
    "OPSYSNAME",
    string,
    "$(DETECTED_OPSYS_NAME)",
    "The name of the operating system's distribution.",
)
OPSYSSHORTNAME = Setting("OPSYSSHORTNAME", string, "$(OPSYSNAME)", "The distribution's short name.")
OPSYSLONGNAME = Setting(
    "OPSYSLONGNAME", string, "$(DETECTED_OPSYS_LONG_NAME)", "The distribution's full name."
)
OPSYSMAJORVER = Setting(
    "OPSYSMAJORVER", integer, "$(DETECTED_OPSYS_MAJOR_VER)", "The distribution's major version."
)
OPSYSVER = Setting(
    "OPSYSVER",
    integer,
    "$(DETECTED_OPSYS_VER)",
    "100 times the major version, plus the minor version.",
)
OPSYSANDVER = Setting(
    "OPSYSANDVER",
    string,
    "$(OPSYSSHORTNAME)$(OPSYSMAJORVER)",
    "The distribution with its major version.",
)
