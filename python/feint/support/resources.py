"""How much of the machine a run may use."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from feint.support.errors import UsageError
from feint.support.limits import resident_memory

_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
_ROOT = Path("/")


def available_cores() -> int:
    """Those that the process may run on, and no more than its container's quota keeps busy."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(allowed or 1, _container_cores())


def memory_limit(given: int | str | None) -> int:
    """In bytes. By default, what the process has plus 85% of what is free."""
    if given is None:
        held = resident_memory()
        free = min(available_memory(), _container_limit() - held)
        return held + int(0.85 * max(free, 0))
    size = re.fullmatch(r"(\d{1,20}(?:\.\d*)?) *([kmgt]?)(?:i?b)?", str(given).strip().lower())
    if not size or (limit := int(float(size[1]) * _UNITS[size[2]])) < 2**20:
        raise UsageError(f"The memory limit must be a size such as 500M or 8G, not {given!r}.")
    return limit


def available_memory() -> int:
    with suppress(OSError):
        if found := re.search(r"MemAvailable: *([1-9]\d*) kB", Path("/proc/meminfo").read_text()):
            return int(found[1]) * 1024
    import psutil

    return int(psutil.virtual_memory().available)


def _container_limit() -> int:
    files = ["memory.max"], ["memory.limit_in_bytes"]
    return min((size for (size,) in _group_limits("memory", *files)), default=2**63)


@cache
def _container_cores() -> int:
    files = ["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
    shares = (quota / period for quota, period in _group_limits("cpu", *files))
    return math.ceil(min(shares, default=2**31))


def _group_limits(controller: str, unified: list[str], legacy: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for each Linux control group that limits the process.

    Docker, Kubernetes and Slurm set them. The files have other names in version 1, `legacy`.
    """
    membership = _ROOT / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        names, mount = (legacy, controller) if controllers else (unified, "")
        for group in (Path(path), *Path(path).parents):
            folder = _ROOT / f"sys/fs/cgroup/{mount}{group}"
            with suppress(OSError):
                words = " ".join((folder / name).read_text() for name in names).split()
                if words and all(map(str.isdigit, words)):  # No limit is "max" or -1.
                    yield list(map(int, words))
