"""What all of a runner's runs share."""

import os
import sysconfig

from kuntur.agent.execution.isolation import IsolatedGroups
from kuntur.agent.execution.scratch import ScratchDirectories
from kuntur.agent.execution.temporary import ShortPaths
from kuntur.agent.protocol import RunnerSettings
from kuntur.host import spawn, system
from kuntur.host.cgroups import Groups
from kuntur.host.home import Home

POOL_VARIABLES = ("KUNTUR_HOME", "KUNTUR_CONFIG")  # So that a job's own commands find this pool.


class RunnerContext:
    """A runner's settings, cgroups, scratch directories and base environment for jobs."""

    def __init__(
        self, home: Home, settings: RunnerSettings, before: "RunnerContext | None"
    ) -> None:
        """`before` is the context that this one replaces. Running jobs are in its cgroups, so a new
        BASE_CGROUP waits for a restart."""
        self.home = home
        self.settings = settings
        self.groups: Groups = (
            before.groups if before else Groups(settings.cgroup_base, settings.cgroup_name)
        )
        self.isolated: IsolatedGroups = before.isolated if before else IsolatedGroups(self.groups)
        self.scratches: ScratchDirectories = before.scratches if before else ScratchDirectories()
        self.short_paths: ShortPaths = before.short_paths if before else ShortPaths()
        commands = sysconfig.get_path("scripts")
        self.environment = {
            **spawn.base_environment(system.user_name(), commands),
            "BATCH_SYSTEM": "HTCondor",  # Programs look for this word to learn where they run.
            "_CONDOR_BIN": commands,
            **{name: os.environ[name] for name in POOL_VARIABLES if name in os.environ},
            **settings.environment,
        }
