"""Jobs whose files the submit host keeps: inputs are copied there, and outputs fetched."""

import time
from collections.abc import Iterator
from functools import cache
from itertools import count, islice

from kuntur.classad import Ad
from kuntur.client.couriers import courier_of
from kuntur.client.pool import Pool, UnreachableError
from kuntur.errors import KunturError
from kuntur.model import api
from kuntur.model.codes import Status, Universe
from kuntur.model.parallel import for_node
from kuntur.transfer import inputs, remote_spool
from kuntur.transfer.client import Client
from kuntur.transfer.rules import SPOOLED, Rules
from kuntur.transfer.streams import Stream

KEPT_SECONDS = 10 * 86400
# What -spool puts before the submit file's first line. Results that nobody fetched never expire.
SPOOL_LINES = (
    f"MY.{SPOOLED} = $(SUBMIT_TIME)",
    "leave_in_queue = JobStatus == 4 && "
    f"(StageOutFinish =?= undefined || time() - CompletionDate < {KEPT_SECONDS})",
)


def own_jobs(pool: Pool, selection: api.Selection) -> list[Ad]:
    columns = ["ClusterId", "ProcId", "JobStatus", SPOOLED, "ScheddName", "Iwd", "UserLog"]
    select: api.Selection = {**selection, "mine": True}
    return list(
        map(Ad.from_texts, pool.ads(api.Query(source="queue", select=select, columns=columns)))
    )


def fetch(pool: Pool, jobs: list[Rules]) -> list[KunturError]:
    """Bring the outputs here, and return what went wrong."""
    done = {job.id for job in jobs if job.job.integer("JobStatus") == Status.COMPLETED}
    failures = _retrieve(pool, jobs)
    errors = [KunturError(f"job {id}: {why}", "mend that, and fetch again") for id, why in failures]
    if unfinished := [job.id for job in jobs if job.id not in done]:
        cause = f"{len(unfinished)} job(s) have not finished, among them {unfinished[0]}"
        errors.append(KunturError(cause, "what they have sent so far is here; fetch again later"))
    if fetched := sorted(done - dict(failures).keys()):
        stamp = {"StageOutFinish": str(int(time.time()))}
        pool.act(api.Act(action="edit", select={"ids": fetched}, attributes=stamp))
    return errors


def _retrieve(pool: Pool, jobs: list[Rules]) -> list[tuple[str, str]]:
    """The jobs for which it failed, and why."""
    failures, logs = [], set()
    courier_on = cache(lambda host: courier_of(pool, api.Where(host=host)))
    for job in jobs:
        courier, log = courier_on(job.job.string("ScheddName")), job.job.string("UserLog")
        try:
            if not courier.remote:
                courier.retrieve(job.id)
                continue
            remote_spool.fetch_results(courier, job.id, job.iwd)
            if log not in logs:
                remote_spool.fetch_log(courier, job.job.integer("ClusterId"), log)
                logs.add(log)
        except KunturError as error:
            failures.append((job.id, error.cause))
        except OSError as error:
            failures.append((job.id, f"{error.filename}: {error.strerror}"))
    return failures


def submit_spooled(pool: Pool, clusters: list[api.NewCluster]) -> list[str]:
    """Have the inputs copied, and then queue the jobs. Returns the pool's warnings."""
    courier = courier_of(pool, pool.where)
    try:
        for cluster in clusters:
            _spool(courier, cluster)
        return pool.submit(clusters)
    except UnreachableError:
        raise  # The jobs may have been queued.
    except KunturError:
        for cluster in clusters:
            courier.keep_inputs(cluster["id"], [])
        raise


def _spool(courier: Client, cluster: api.NewCluster) -> None:
    paths: dict[str, None] = {}
    logs: set[str] = set()
    for rules in _jobs(cluster):
        found, _ = inputs.sources(rules, Stream(rules, "In", "/", ""))
        # A name with $$( in it is known only once the job is matched.
        paths |= dict.fromkeys(path for path, _ in found if "$$(" not in path)
        logs |= rules.logs
    if courier.remote:
        remote_spool.upload(courier, cluster["id"], paths, logs)
        remote_spool.move_logs(courier, cluster["id"], cluster["blocks"])
    else:
        courier.keep_inputs(cluster["id"], list(paths))


def _jobs(cluster: api.NewCluster) -> Iterator[Rules]:
    proc, nodes = 0, count()
    for block in cluster["blocks"]:
        for index in range(block["count"]):
            own = {name: str(proc).join(pieces) for name, pieces in block["numbered"].items()}
            own |= {
                name: text for name, texts in block["columns"].items() if (text := texts[index])
            }
            texts = block["shared"] | own
            if block["shared"].get("JobUniverse") != str(Universe.PARALLEL.value):
                yield Rules(Ad.from_texts(texts), Ad())
            else:
                for node in islice(nodes, Ad.from_texts(texts).integer("MaxHosts", 1)):
                    yield Rules(Ad.from_texts(for_node(texts, node)), Ad())
            proc += 1
