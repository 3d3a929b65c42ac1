"""Reads this machine's configuration into an ad for the manager, and settings for runners."""

import hashlib
import os
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from kuntur.agent.machine import isolation, resources, runtimes, site_rules, totals
from kuntur.agent.protocol import DeviceVariable, RunnerSettings
from kuntur.classad import Expr, Value, evaluate, is_true, parse, unparse
from kuntur.config import Config, layout, validation, version
from kuntur.config.setting import Setting, count
from kuntur.config.settings import energy, general, hooks, owner, slots
from kuntur.config.settings import machine as settings
from kuntur.config.settings import pool as pools
from kuntur.errors import KunturError
from kuntur.host import directories, hardware, membership, system
from kuntur.host.gpus import amd, nvidia
from kuntur.host.home import Home
from kuntur.model.api import Attributes
from kuntur.model.runs import PROTOCOL, Advertise, SlotShape
from kuntur.submit.words import read_environment
from kuntur.transfer.urls import schemes

# Attributes of the ad, and the settings that they repeat.
REPEATED = {
    "Machine": general.FULL_HOSTNAME,
    "UidDomain": general.UID_DOMAIN,
    "FileSystemDomain": general.FILESYSTEM_DOMAIN,
    "Arch": general.ARCH,
    "OpSys": general.OPSYS,
    "OpSysLegacy": general.OPSYS,
    "OpSysName": general.OPSYSNAME,
    "OpSysShortName": general.OPSYSSHORTNAME,
    "OpSysLongName": general.OPSYSLONGNAME,
    "OpSysAndVer": general.OPSYSANDVER,
}
PER_SLOT: dict[str, Setting[Any]] = {
    "Start": settings.START,
    "Rank": settings.RANK,
    "SlotWeight": settings.SLOT_WEIGHT,
    "MaxJobRetirementTime": settings.MAX_JOB_RETIREMENT_TIME,
    "IsOwner": owner.IS_OWNER,
}
POWER: dict[str, Setting[Any]] = {
    "WakeOnDemand": energy.WAKE_ON_DEMAND,
    "WakeTimeout": energy.WAKE_TIMEOUT,
    "IdleWatts": energy.IDLE_WATTS,
    "AsleepWatts": energy.ASLEEP_WATTS,
}
CAPABILITIES = (
    "HasFileTransfer",
    "HasJobDeferral",
    "HasReconnect",
    "HasSelfCheckpointTransfers",
)
NO_GPU = "-1"


class MachineDescription:
    """The machine's ad, resources and slots, and its runners' settings, for one configuration."""

    def __init__(self, config: Config, home: Home) -> None:
        validation.check(config)
        self.name = config[general.FULL_HOSTNAME]
        self.update_seconds = config[settings.UPDATE_INTERVAL]
        pool, execute = _pool_name(home), _execute_directory(config, home)
        self._amounts, self._devices = resources.offered(config, execute)
        self._ad = _ad(config, list(self._amounts))
        self.config = config
        self.plans = layout.divide(config, self._amounts)
        self.shapes = list(_shapes(config, self.plans, self._devices))
        self.uid_domain = config[general.UID_DOMAIN]
        self.first_dedicated_uid = config[pools.FIRST_DEDICATED_UID]
        own, base = membership.load(home), config[settings.BASE_CGROUP]
        if own and not (own.owner or home.is_shared or config[pools.RUN_OTHERS_JOBS]):
            # Without root, another's job would run as this user, and could read their files.
            for ad in (self._ad, *(shape.ad for shape in self.shapes)):
                mine = f"TARGET.Owner =?= {unparse(system.user_name())}"
                ad["Start"] = f"({ad.get('Start', 'true')}) && {mine}"
        limits_memory = config[settings.CGROUP_MEMORY_LIMIT_POLICY] == "hard"
        self.runner_settings = RunnerSettings(
            machine=self.name,
            authority=own.authority if own else "",
            execute=execute,
            cgroup_base="." if base and home.is_shared else base,  # The one from the helper.
            cgroup_name=pool,
            limits_memory=limits_memory,
            total_memory_mib=self._amounts["Memory"] if limits_memory else 0,
            group_nice=totals.group_nice(config, is_shared=home.is_shared),
            limits_disk=config[settings.STARTD_ENFORCE_DISK_LIMITS],
            nice=config[settings.JOB_RENICE_INCREMENT],
            environment=read_environment(config[settings.STARTER_JOB_ENVIRONMENT]),
            thread_variables=config[settings.STARTER_NUM_THREADS_ENV_VARS],
            runtimes=runtimes.configured(config, is_shared=home.is_shared),
            hooks=site_rules.hook_settings(config),
            chirp=site_rules.chirp_rules(config),
            allows_shells=unparse(config[hooks.ENABLE_SSH_TO_JOB]),
            device_variables=[
                variable
                for name, devices in self._devices.items()
                for variable in _device_variables(config, name, devices)
            ],
        )
        gpus = self._devices.get("GPUs", {})
        self.runner_settings = isolation.applied(self.runner_settings, config, home, gpus)

    def advertise(self, runs: list[int]) -> Advertise:
        ad = self._ad.copy()
        return Advertise(
            PROTOCOL, self.name, ad, self._amounts, self._devices, runs, "", self.shapes
        )


def _pool_name(home: Home) -> str:
    """Several pools may share a scratch disk or a cgroup, and each sweeps only its own."""
    return f"kuntur-{hashlib.sha256(os.fsencode(home.root)).hexdigest()[:12]}"


def execute_path(config: Config, home: Home) -> str:
    """The directory that holds this pool's scratch directories."""
    if named := config[settings.EXECUTE]:
        return os.path.abspath(config.path(os.path.join(named, _pool_name(home))))
    return home.path("execute")


def _execute_directory(config: Config, home: Home) -> str:
    directory = execute_path(config, home)
    try:
        directories.prepare_execute(directory, is_shared=home.is_shared)
    except OSError as error:
        cause = f"cannot keep scratch directories in {directory}: {error.strerror}"
        fix = "set EXECUTE to a directory that you can write to"
        raise KunturError(cause, fix, config.where("EXECUTE")) from None
    return directory


def _ad(config: Config, resource_names: list[str]) -> Attributes:
    """Build the machine's ad from its hardware and its configuration."""
    values: dict[str, Value | Expr] = {
        **{name: config[setting] for name, setting in REPEATED.items()},
        **dict.fromkeys(CAPABILITIES, True),
        **site_rules.abilities(config),
        **hardware.processor(),
        "OpSysMajorVer": config[general.OPSYSMAJORVER],
        "OpSysVer": config[general.OPSYSVER],
        "DetectedCpus": count(config.text("DETECTED_CPUS") or "0"),
        "DetectedMemory": count(config.text("DETECTED_MEMORY") or "0"),
        "CondorVersion": version.VERSION_LINE,
        "CondorPlatform": version.platform_line(),
        "DaemonStartTime": int(time.time()),
        **({"SubmitHostRunsJobs": True} if config[pools.SUBMIT_HOST_RUNS_JOBS] else {}),
        "MachineResources": " ".join(resource_names),
        "HasFileTransferPluginMethods": ",".join(schemes.available(config)),
        "MachineMaxVacateTime": _vacate_time(config),
        "MaxMemoryPerUser": config[slots.MAX_MEMORY_PER_USER],
        **{name: config[setting] for name, setting in PER_SLOT.items() if config[setting]},
        **layout.SlotPlan(0, "", static=False, amounts={}).attributes(config),
    }
    if config[energy.HIBERNATE]:
        values |= {name: config[setting] for name, setting in POWER.items()}
        schedule = config[energy.WAKE_SCHEDULE]
        values["WakeSchedule"] = "; ".join(schedule)
    return {name: unparse(value) for name, value in values.items()}


def _vacate_time(config: Config) -> Expr:
    """Return MachineMaxVacateTime, which is 0 wherever WANT_VACATE is not true."""
    wanted, seconds = config[settings.WANT_VACATE], config[settings.MACHINE_MAX_VACATE_TIME]
    if not (wanted.references or wanted.reads_clock) and is_true(evaluate(wanted)):
        return seconds
    return parse(f"ifThenElse(({unparse(wanted)}) ?: false, {unparse(seconds)}, 0)")


def _shapes(
    config: Config, plans: list[layout.SlotPlan], devices: dict[str, resources.Devices]
) -> Iterator[SlotShape]:
    """Each slot's resources and ad. Devices are assigned in the order of the slots."""
    primary = {kind: iter(ids) for kind, ids in devices.items()}
    backfill = {kind: iter(reversed(ids)) for kind, ids in devices.items()}  # For fewer conflicts.
    for plan in plans:
        left = backfill if plan.backfill else primary
        values = {name: plan.value(config, setting) for name, setting in PER_SLOT.items()}
        values |= plan.attributes(config) | {"SlotTypeID": int(plan.type or 1)}
        values["BackfillSlot"] = plan.backfill or None
        yield SlotShape(
            plan.amounts,
            {kind: list(islice(ids, plan.amounts[kind])) for kind, ids in left.items()},
            plan.static,
            {name: unparse(value) for name, value in values.items() if value is not None},
        )


def _device_variables(
    config: Config, resource: str, devices: resources.Devices
) -> list[DeviceVariable]:
    is_gpu = resource == "GPUs"
    is_amd = any(device.get("DeviceVendor") == unparse("AMD") for device in devices.values())
    usual = [(amd.VARIABLE if is_amd else nvidia.VARIABLE, "", "")] if is_gpu else []
    listed = config.member(settings.ENVIRONMENT_FOR_ASSIGNED, resource)
    unassigned = config.member(settings.ENVIRONMENT_VALUE_FOR_UNASSIGNED, resource)
    unassigned = unassigned or (NO_GPU if is_gpu else "")
    return [
        DeviceVariable(resource, f"_CONDOR_Assigned{resource}", unassigned),
        *(
            DeviceVariable(resource, name, unassigned, pattern, replacement)
            for name, pattern, replacement in listed or usual
        ),
    ]
