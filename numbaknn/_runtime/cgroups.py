"""What a container or a scheduler allows this process, by Linux's control groups, v1 or v2."""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

UNLIMITED = 2**62
_MEMBERSHIP, _MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's groups and of all those above, since each limit binds."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, group = _MOUNT / controller if controllers else _MOUNT, PurePosixPath(name[1:])
            yield from (root / level for level in (group, *group.parents))


def _least(controller: str, *readers: Callable[[Path], float]) -> int:
    least = UNLIMITED
    for group in _groups(controller):
        for read in readers:
            # No limit is written as "max" or as -1, or the file is missing.
            with contextlib.suppress(OSError, ValueError):
                if (limit := read(group)) > 0:
                    least = min(least, math.ceil(limit))
    return least


def _number_in(name: str) -> Callable[[Path], int]:
    return lambda group: int((group / name).read_text())


def _cores_v1(group: Path) -> float:
    return _number_in("cpu.cfs_quota_us")(group) / _number_in("cpu.cfs_period_us")(group)


def _cores_v2(group: Path) -> float:
    quota, period = (group / "cpu.max").read_text().split()
    return int(quota) / int(period)


def cpu_quota() -> int:
    """The CPU time allowed, in cores, rounded up."""
    return _least("cpu", _cores_v1, _cores_v2)


def memory_limit() -> int:
    """The memory allowed, in bytes."""
    return _least("memory", _number_in("memory.limit_in_bytes"), _number_in("memory.max"))
