"""The routes that are read with GET: health, Prometheus metrics and the OpenAPI document."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from itertools import accumulate
from typing import Any

from aiohttp import web

from kuntur.errors import KunturError
from kuntur.host import disk_space
from kuntur.host.home import Home
from kuntur.model.access_protocol import Answer
from kuntur.model.overview import Metrics

TIMEOUT_SECONDS = 5
GAUGES = {  # With the label and the help of each.
    "jobs": ("state", "Jobs in the queue."),
    "held_jobs": ("cause", "Held jobs."),
    "machines": ("state", "Machines in the pool."),
    "full_machines": ("", "Machines that take no jobs because a disk is full."),
    "slots": ("state", "Slots, as condor_status lists them."),
    "cores": ("state", "Cores in the pool."),
    "disk_free_bytes": ("disk", "Free space, on the host that has the least."),
    "disk_free_ratio": ("disk", "The free part of a disk, on the host where it is smallest."),
    "versions": ("version", "Connected hosts, by the version of Kuntur that their agent runs."),
    "manager_info": ("version", "The version of Kuntur that the manager runs."),
}
HISTOGRAMS = {
    "start_delay": ("kuntur_start_delay_seconds", "From a job's submission to its first start."),
    "commit_time": ("kuntur_commit_seconds", "The time that a commit to the store takes."),
}


def add_routes(
    application: web.Application, home: Home, ask: Callable[[str], Awaitable[Answer]]
) -> None:
    """Serve /health, /metrics and the OpenAPI document. `ask` calls the manager."""

    def route(path: str, operation: str, show: Callable[[Any], web.Response]) -> None:
        async def handle(request: web.Request) -> web.Response:
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    if operation == "health":
                        await asyncio.to_thread(disk_space.check, home, "this host")
                    answer = await ask(operation)
            except KunturError as error:
                return web.json_response({"cause": error.cause, "fix": error.fix}, status=503)
            except TimeoutError:
                cause = f"the manager did not answer within {TIMEOUT_SECONDS} seconds"
                return web.json_response({"cause": cause, "fix": "see its log"}, status=503)
            if answer.status != 200:
                return web.json_response(body=answer.body, status=503)
            return show(json.loads(answer.body))

        application.router.add_get(path, handle)

    # Any answer comes after a step of the manager, which checks that it is still in charge.
    route("/health", "health", lambda _: web.json_response({"status": "ok"}))
    route("/metrics", "metrics", _exposition)
    route("/v1/openapi.json", "openapi", web.json_response)


def _exposition(metrics: Metrics) -> web.Response:
    """The metrics in Prometheus's text format."""
    from prometheus_client import CONTENT_TYPE_LATEST, core, generate_latest

    figures: dict[str, Any] = {**metrics, "manager_info": {metrics["version"]: 1}}
    families: list[core.Metric] = []
    for name, (label, about) in GAUGES.items():
        if not label:
            families.append(core.GaugeMetricFamily(f"kuntur_{name}", about, figures[name]))
            continue
        families.append(gauge := core.GaugeMetricFamily(f"kuntur_{name}", about, labels=[label]))
        for key, value in figures[name].items():
            gauge.add_metric([key], value)
    for key, (name, about) in HISTOGRAMS.items():
        bounds = [*(str(float(bound)) for bound in figures[key]["bounds"]), "+Inf"]
        buckets = list(zip(bounds, accumulate(figures[key]["counts"]), strict=True))
        families.append(core.HistogramMetricFamily(name, about, buckets, figures[key]["sum"]))

    class Collected:
        """A Prometheus collector of metrics that were already gathered."""

        def collect(self) -> list[core.Metric]:
            return families

    text = generate_latest(Collected())
    return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})
