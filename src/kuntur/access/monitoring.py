"""The routes that are read with GET: health, Prometheus metrics and the OpenAPI document."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from itertools import accumulate
from typing import Any

from aiohttp import web

from kuntur.model.access_protocol import Answer
from kuntur.model.overview import Metrics

TIMEOUT_SECONDS = 5
GAUGES = {
    "jobs": "Jobs in the queue.",
    "machines": "Machines in the pool.",
    "slots": "Slots, as condor_status lists them.",
    "cores": "Cores in the pool.",
}
HISTOGRAMS = {
    "start_delay": ("kuntur_start_delay_seconds", "From a job's submission to its first start."),
    "commit_time": ("kuntur_commit_seconds", "The time that a commit to the store takes."),
}


def add_routes(application: web.Application, ask: Callable[[str], Awaitable[Answer]]) -> None:
    """Serve /health, /metrics and the OpenAPI document. `ask` calls the manager."""

    def route(path: str, operation: str, show: Callable[[Any], web.Response]) -> None:
        async def handle(request: web.Request) -> web.Response:
            try:
                async with asyncio.timeout(TIMEOUT_SECONDS):
                    answer = await ask(operation)
            except TimeoutError:
                cause = f"the manager did not answer within {TIMEOUT_SECONDS} seconds"
                return web.json_response({"cause": cause, "fix": "see its log"}, status=503)
            if answer.status != 200:
                return web.json_response(body=answer.body, status=503)
            return show(json.loads(answer.body))

        application.router.add_get(path, handle)

    # Any answer comes after a step of the manager, which checks that it is still in charge.
    route("/health", "whoami", lambda _: web.json_response({"status": "ok"}))
    route("/metrics", "metrics", _exposition)
    route("/v1/openapi.json", "openapi", web.json_response)


def _exposition(metrics: Metrics) -> web.Response:
    """The metrics in Prometheus's text format."""
    from prometheus_client import CONTENT_TYPE_LATEST, core, generate_latest

    figures: dict[str, Any] = dict(metrics)
    families: list[core.Metric] = []
    for name, about in GAUGES.items():
        families.append(gauge := core.GaugeMetricFamily(f"kuntur_{name}", about, labels=["state"]))
        for state, count in figures[name].items():
            gauge.add_metric([state], count)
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
