"""The check of this host's GPUs."""

import collections

from kuntur.agent.machine import gpus
from kuntur.doctor.context import CheckContext, Finding, Findings


def drivers(context: CheckContext) -> Findings:
    """Ask the drivers now, and report their faults and GPUs. A host with neither gets no line."""
    if context.is_remote_user or not context.config:
        return
    offer = gpus.offer(context.config)
    for fault in offer.faults:
        yield Finding.of(fault, "warning")
    names = {gpu.id: gpu.properties.get("DeviceName", "GPU") for gpu in offer.gpus}
    if counts := collections.Counter(names.values()):
        yield Finding("ok", "found " + ", ".join(f"{n} x {name}" for name, n in counts.items()))
