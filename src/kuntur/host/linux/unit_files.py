"""The text of a shared host's systemd units.

Units stop in the reverse of their order at boot. So at a shutdown `shutdown` goes first, while the
daemons, the runners and the network still work, and `jobs` goes last.
"""

import re
import sys

from kuntur.host import membership
from kuntur.host.home import Home
from kuntur.host.inherited import BAD_SETTING
from kuntur.host.linux import accounts
from kuntur.host.linux.rlimits import MOST_OPEN_FILES

SLICE = "kuntur.slice"
JOBS, SHUTDOWN = "jobs", "shutdown"
HEAD = """\
# Kuntur rewrites this file. Make your changes with `systemctl edit`.
[Unit]
Wants=network-online.target
After=network-online.target remote-fs.target nss-user-lookup.target autofs.service
RequiresMountsFor={mounts}
ConditionPathExists={membership}
"""
DAEMON = """\
Description=Kuntur {role}
Wants={prefix}-jobs.service {prefix}-shutdown.service
After={prefix}-jobs.service postgresql.service
# A daemon that cannot start on a full disk is tried until there is space.
StartLimitIntervalSec=0

[Service]
User={user}
{environment}
ExecStart={python} -P -m kuntur.{role}
SyslogIdentifier={prefix}-{role}
UMask=0077
Restart=on-failure
RestartSec=1
# It ends with this status if a setting is wrong, which another attempt would not change.
RestartPreventExitStatus={bad_setting}
TimeoutStopSec=20
# Runners and couriers of release 0.1.0 are in the helper's group, and outlive a restart.
KillMode=process
Delegate={delegate}
# Jobs inherit the helper's limits.
LimitNOFILE=1024:{open_files}
LimitMEMLOCK=infinity

[Install]
WantedBy=multi-user.target
"""
OTHERS = {
    JOBS: """\
Description=Kuntur jobs, runners and couriers
# A restart of all services, as after an update of a library, must not end the jobs.
RefuseManualStop=yes

[Service]
Slice={slice}
# systemd keeps a cgroup only while its unit has a process.
ExecStart=/bin/sleep infinity
OOMScoreAdjust=-1000
OOMPolicy=continue
Delegate=yes
TasksMax=infinity
TimeoutStopSec=20
""",
    SHUTDOWN: """\
Description=Kuntur, which lets jobs save their work at a shutdown
After={all_others} docker.service

[Service]
Type=oneshot
RemainAfterExit=yes
{environment}
ExecStart=/bin/true
ExecStop={python} -P -m kuntur.launch.shutdown
SyslogIdentifier={prefix}-shutdown
# It has shorter limits of its own. After 30 minutes, systemd cuts the power.
TimeoutStopSec=25min
""",
}


def texts(home: Home, prefix: str, roles: list[str], environment: list[str]) -> dict[str, str]:
    """The text of each unit, by the name of its file. `environment` holds whole lines."""
    fields = {
        "prefix": prefix,
        "mounts": " ".join(map(quoted, (home.root, sys.prefix))),
        "membership": home.path(membership.FILE).replace("%", "%%").replace("\n", " "),
        "environment": "\n".join(environment),
        "python": quoted(sys.executable),
        "bad_setting": BAD_SETTING,
        "open_files": MOST_OPEN_FILES,
        "slice": SLICE,
        "all_others": " ".join(f"{prefix}-{role}.service" for role in (*roles, JOBS)),
    }
    return {
        f"{prefix}-{role}.service": (HEAD + OTHERS.get(role, DAEMON)).format(
            role=role,
            user="root" if role == "helper" else accounts.SERVICE,
            delegate="yes" if role == "helper" else "no",
            **fields,
        )
        for role in (*roles, *OTHERS)
    }


def environment_lines(variables: dict[str, str]) -> list[str]:
    return [f"Environment={quoted(f'{name}={value}')}" for name, value in variables.items()]


def environment_in(text: str) -> list[str]:
    return re.findall(r"^Environment=.*", text, re.MULTILINE)


def quoted(word: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n"}
    return f'"{word.translate(str.maketrans(escapes))}"'
