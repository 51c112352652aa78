"""Independent jobs, spread over Dask workers."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from spikeorder.errors import BackendError
from spikeorder.kernels.threads import thread_count

Job = TypeVar("Job")
CONNECT_SECONDS = 10


def completed(
    work: Callable[[Job], Any],
    jobs: Sequence[Job],
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[tuple[Job, Any]]:
    """(job, work(job)) for each job, as it finishes.

    They run on the cluster at `scheduler`, or on that many local workers: one a core if `workers`
    is 0, and in this process if it is 1 or None. A dead worker's jobs go to the others.
    """
    count = min(len(jobs), thread_count() if workers == 0 else workers or 1)
    if not jobs or (scheduler is None and count <= 1):
        yield from ((job, work(job)) for job in jobs)
        return
    from distributed import KilledWorker, as_completed

    with ExitStack() as stack:
        client = _connect(stack, scheduler or _local_cluster(stack, count))
        # Dask hands out the highest priority first.
        futures = {
            client.submit(work, job, pure=False, priority=-n): job for n, job in enumerate(jobs)
        }
        try:
            for future in as_completed(list(futures)):
                yield futures.pop(future), future.result()
        except KilledWorker:
            raise BackendError(
                "a job ended every worker that ran it; they may lack memory"
            ) from None


def _local_cluster(stack: ExitStack, workers: int) -> Any:
    import dask
    from distributed import LocalCluster

    threads = max(1, thread_count() // workers)
    names = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    stack.enter_context(
        dask.config.set({"distributed.nanny.pre-spawn-environ": dict.fromkeys(names, threads)})
    )
    # Whoever can reach a scheduler can run code on it, so it takes a throwaway certificate.
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        security=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        local_directory=stack.enter_context(TemporaryDirectory()),
        silence_logs=logging.CRITICAL,
    )
    return stack.enter_context(cluster)


def _connect(stack: ExitStack, cluster: Any) -> Any:
    from distributed import Client

    try:
        return stack.enter_context(Client(cluster, timeout=CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError) as error:
        raise BackendError(f"no Dask scheduler answers at {cluster}: {error}") from None
