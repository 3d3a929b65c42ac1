"""Spooling: copies jobs' inputs to the submit host, and fetches their outputs from it."""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import cache
from itertools import count, islice

from kuntur.classad import Ad
from kuntur.client.couriers import courier_of
from kuntur.client.pool import Pool, UnansweredError
from kuntur.errors import KunturError
from kuntur.model import api
from kuntur.model.codes import Status, Universe
from kuntur.model.parallel import for_node
from kuntur.transfer import remote_spool
from kuntur.transfer.client.courier_client import Client
from kuntur.transfer.protocol.messages import LOST_RESULTS_FIX, TransferError
from kuntur.transfer.sandbox import inputs
from kuntur.transfer.sandbox.spec import SPOOLED, Rules
from kuntur.transfer.sandbox.streams import Stream
from kuntur.transfer.server.owners import Owners

HAS_RESULTS = "KunturHasSpooledResults"
GONE = "its results are gone: they are not in the spool directory of its submit host"


def own_jobs(pool: Pool, selection: api.Selection) -> list[Ad]:
    """Return the user's selected jobs, with the attributes that fetching needs."""
    columns = ["ClusterId", "ProcId", "JobStatus", SPOOLED, "ScheddName", "Iwd", "UserLog"]
    columns += [HAS_RESULTS, "StageOutFinish"]
    select: api.Selection = {**selection, "mine": True}
    return list(
        map(Ad.from_texts, pool.ads(api.Query(source="queue", select=select, columns=columns)))
    )


def fetch(pool: Pool, jobs: list[Rules], warn: Callable[[str], None]) -> list[KunturError]:
    """Fetch the jobs' outputs, and return the errors."""
    done = {job.id for job in jobs if job.job.integer("JobStatus") == Status.COMPLETED}
    failures = _retrieve(pool, jobs, warn)
    errors = [
        KunturError(f"job {id}: {error.cause}", error.fix or "fix that, and fetch again")
        for id, error in failures.items()
    ]
    if unfinished := [job.id for job in jobs if job.id not in done]:
        cause = f"{len(unfinished)} job(s) have not finished, among them {unfinished[0]}"
        errors.append(KunturError(cause, "what they have sent so far is here; fetch again later"))
    if fetched := sorted(done - failures.keys()):
        stamp = {"StageOutFinish": str(int(time.time()))}
        pool.act(api.Act(action="edit", select={"ids": fetched}, attributes=stamp))
    return errors


def fetch_all(pool: Pool, selection: api.Selection, warn: Callable[[str], None]) -> None:
    """Fetch the outputs of the selected jobs that are spooled, and raise the first failure."""
    jobs = [rules for ad in own_jobs(pool, selection) if (rules := Rules(ad, Ad())).spooled]
    for error in fetch(pool, jobs, warn):
        raise error


def _are_gone(courier: Client, job: Rules) -> bool:
    """Whether a finished job sent results that were never fetched, and the spool has none."""
    ad = job.job
    is_due = ad.integer("JobStatus") == Status.COMPLETED and "StageOutFinish" not in ad
    return is_due and ad.boolean(HAS_RESULTS) and not courier.spooled(job.id).parcels


def _retrieve(pool: Pool, jobs: list[Rules], warn: Callable[[str], None]) -> dict[str, KunturError]:
    """Copy each job's outputs here, and return the failures by job id."""
    failures: dict[str, KunturError] = {}
    logs, owners = set(), Owners()
    courier_on = cache(lambda host: courier_of(pool, api.Where(host=host)))
    for job in jobs:
        courier, log = courier_on(job.job.string("ScheddName")), job.job.string("UserLog")
        try:
            if _are_gone(courier, job):
                raise KunturError(GONE, LOST_RESULTS_FIX)
            if courier.remote:
                notes = remote_spool.fetch_results(courier, job.id, job.iwd, owners)
            else:
                notes = courier.retrieve(job.id)
            for note in notes:
                warn(f"job {job.id}: {note}")
            if courier.remote and log not in logs:
                remote_spool.fetch_log(courier, job.job.integer("ClusterId"), log)
                logs.add(log)
        except UnansweredError:
            raise  # Each of the other jobs would wait as long.
        except TransferError as error:
            failures[job.id] = KunturError(error.cause, error.fault.fix)
        except KunturError as error:
            failures[job.id] = error
        except OSError as error:
            failures[job.id] = KunturError(f"{error.filename}: {error.strerror}")
    return failures


def copy_inputs(pool: Pool, clusters: list[api.NewCluster]) -> None:
    """Copy the inputs of clusters that are about to be queued to the submit host's spool."""
    courier = courier_of(pool, pool.where)
    try:
        for cluster in clusters:
            _spool(pool, courier, cluster)
    except UnansweredError as error:  # To delete the copies would take as long again.
        error.cause = f"no job was queued: {error.cause}"
        raise
    except KunturError:
        delete_inputs(pool, clusters)
        raise


def delete_inputs(pool: Pool, clusters: list[api.NewCluster]) -> None:
    """Delete the spooled inputs of those clusters that the pool does not have.

    The pool is asked first, because it may refuse a retry of a request that it had accepted.
    """
    with contextlib.suppress(KunturError):  # The first failure is the one to report.
        ids = [cluster["id"] for cluster in clusters]
        queued = pool.call("tallies", {"ids": list(map(str, ids))})["clusters"]
        courier = courier_of(pool, pool.where)
        for id in set(ids) - {tally["cluster"] for tally in queued}:
            courier.keep_inputs(id, [])


def _spool(pool: Pool, courier: Client, cluster: api.NewCluster) -> None:
    """Copy a cluster's inputs to the spool, uploading them if the courier is remote."""
    paths: dict[str, None] = {}
    logs: set[str] = set()
    for rules in _jobs(cluster):
        found, _ = inputs.sources(rules, Stream(rules, "In", "/", ""))
        # A name with $$( in it is known only once the job is matched.
        paths |= dict.fromkeys(path for path, _ in found if "$$(" not in path)
        logs |= rules.logs
    if courier.remote:
        remote_spool.upload(courier, cluster["id"], paths, logs)
        spool = courier.spooled(f"{cluster['id']}.-1").directory
        remote_spool.move_logs(spool, cluster["blocks"])
        if logs:
            from kuntur.client import remote_logs

            remote_logs.record(pool, cluster["id"], logs, spool)
    elif paths:
        courier.keep_inputs(cluster["id"], list(paths))
    else:  # The spool still needs its index, to know that nothing is lost.
        remote_spool.upload(courier, cluster["id"], (), ())


def _jobs(cluster: api.NewCluster) -> Iterator[Rules]:
    """Yield the transfer rules of each job of a cluster, or of each node of a parallel job."""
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
