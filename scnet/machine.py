"""The cores and the memory that this process may use, on any system and inside a container."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def machine_cores() -> int:
    """The cores that this process may run on, or fewer if a container's quota pays for fewer."""
    return int(max(1, min(_visible_cores(), _cpu_quota())))


def usable_cores() -> int:
    """This process's share of `machine_cores`. Ray gives each worker its own by OMP_NUM_THREADS."""
    return min(machine_cores(), thread_limit() or machine_cores())


def thread_limit() -> int:
    """The threads that OMP_NUM_THREADS or else a quota allows. With 0, a library may choose."""
    if given := int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or 0):
        return given
    return machine_cores() if machine_cores() < _visible_cores() else 0


def hold_torch_to_quota() -> None:
    """PyTorch starts a thread for each core that it sees, and a quota then stalls them all."""
    import torch

    if machine_cores() < min(_visible_cores(), torch.get_num_threads()):
        torch.set_num_threads(machine_cores())


def machine_memory() -> int:
    """In bytes: the machine's, or the container's limit."""
    import psutil

    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *(limit for (limit,) in limits)])


def _visible_cores() -> int:
    return os.process_cpu_count() or 1


@cache
def _cpu_quota() -> float:
    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((time / period for time, period in quotas), default=float("inf"))


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for this process's cgroup and each above it that sets a limit.

    The `controller` is empty for cgroups version 2. Only Linux has any.
    """
    for line in _text(_MEMBERSHIP).splitlines():
        _, controllers, own = line.split(":", 2)
        if controller in controllers.split(","):
            # A container may see its own group as the root, so the deeper folders may be absent.
            group = PurePosixPath(own.lstrip("/"))
            for folder in (_CGROUPS / controller / above for above in (group, *group.parents)):
                words = [word for name in names for word in _text(folder / name).split()]
                if words and all(map(str.isdecimal, words)):  # no limit is "max" or -1
                    yield [*map(int, words)]


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
