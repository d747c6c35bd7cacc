"""Reaching a Dask cluster, or starting one on this machine."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster

from feint.support.errors import UsageError
from feint.support.resources import memory_limit
from feint.sweep.jobs import feint_version

_LOOPBACK = "127.0.0.1"


def default_workers(threads: int) -> int:
    return max(1, int(CPU_COUNT) // threads)


@contextmanager
def connect(scheduler: Any) -> Iterator[Any]:
    """A client for an address or a cluster. A client that is given stays open."""
    if isinstance(scheduler, Client):
        yield _checked(scheduler)
        return
    try:
        client = Client(scheduler, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(
            f"Can't reach the Dask scheduler {scheduler}: {error}. "
            "Give the address that `dask scheduler` prints, such as tcp://HOST:8786."
        ) from None
    with client:
        yield _checked(client)


def _checked(client: Any) -> Any:
    """The scheduler unpickles each job on its way, so without feint all would seem to crash."""
    try:
        client.run_on_scheduler(feint_version)
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"The scheduler can't read jobs: {error}. Install feint {feint_version()} there too."
        ) from None
    return client


@contextmanager
def local(workers: int, threads: int) -> Iterator[Any]:
    """A client of a cluster on the loopback interface.

    Its workers are threads of this process, as jobs have processes of their own anyway. So it
    starts at once, a script needs no `__main__` guard, and nothing outlives a killed client.
    """
    settings: dict[str, Any] = {
        # These would measure this process, and not the jobs'.
        **{f"distributed.worker.memory.{step}": False for step in ("target", "spill", "pause")},
        "distributed.worker.profile.enabled": False,
        "distributed.worker.http.routes": [],
        "distributed.scheduler.http.routes": [],
    }
    memory = memory_limit(None)
    with ExitStack() as stack:
        with dask.config.set(settings):
            cluster = LocalCluster(  # type: ignore[no-untyped-call]
                n_workers=workers,
                threads_per_worker=threads,
                memory_limit=int(memory / workers),
                processes=False,
                protocol="tcp://",
                host=_LOOPBACK,
                # Dask opens this port even with no dashboard, by default on all interfaces.
                dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
            )
        yield stack.enter_context(connect(stack.enter_context(cluster)))
