"""How much of the machine a run may use."""

from __future__ import annotations

import os
import re
from pathlib import Path

import psutil

from feint.support.errors import UsageError
from feint.support.limits import resident_memory

_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_limit(given: int | str | None) -> int:
    """In bytes. By default, what the process has plus 85% of what is free."""
    if given is None:
        held = resident_memory()
        free = min(psutil.virtual_memory().available, _container_limit() - held)
        return held + int(0.85 * max(free, 0))
    size = re.fullmatch(r"(\d{1,20}(?:\.\d*)?) *([kmgt]?)(?:i?b)?", str(given).strip().lower())
    if not size or (limit := int(float(size[1]) * _UNITS[size[2]])) < 2**20:
        raise UsageError(f"The memory limit must be a size such as 500M or 8G, not {given!r}.")
    return limit


def _container_limit() -> int:
    """The tightest limit of the process's Linux control groups, as Docker and Slurm set them."""
    limits = [2**63]
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers not in ("", "memory"):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for group in (Path(path), *Path(path).parents):
            file = Path(f"/sys/fs/cgroup/{controllers}{group}", name)
            if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return min(limits)
