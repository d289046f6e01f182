"""Threads, the instruction level, the memory limit and progress bars."""

import math
import os
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from treesketch import _core
from treesketch._util.arguments import whole_number

Item = TypeVar("Item")

_CGROUP = Path("/sys/fs/cgroup")
_MOST_THREADS = 1024


def _control_values(root: Path, *layouts: tuple[str, ...]) -> list[int]:
    """The numbers in a container's control files, for the first layout that sets a limit."""
    for names in layouts:
        try:
            return [int(word) for name in names for word in (root / name).read_text().split()]
        except (OSError, ValueError):  # Absent, or "max".
            continue
    return []


def cpu_quota(root: Path = _CGROUP) -> int | None:
    """The whole cores that the container may use, if it has a quota."""
    match _control_values(root, ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")):
        case [quota, period] if quota > 0:
            return max(1, quota // period)
    return None


def memory_size(root: Path = _CGROUP) -> int:
    """The bytes of memory that the machine, or the container, has."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(
        [physical, *_control_values(root, ("memory.max",), ("memory/memory.limit_in_bytes",))]
    )


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Refuse, before allocating, work that needs over half of the memory."""
    if needed > 2**27 and needed > memory_size() / 2:
        amount = f"{needed / 1e9:.3g} GB" if math.isfinite(needed) else "over 1e299 GB"
        raise ValueError(
            f"{what} would take {amount} of memory, and the limit is half of this machine's "
            f"{memory_size() / 1e9:.3g} GB. {remedy}"
        )


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Run the calling thread's native work on `threads` threads; None changes nothing."""
    if threads is None:
        yield
        return
    previous = _core.request_threads(min(whole_number("threads", threads, 1), _MOST_THREADS))
    try:
        yield
    finally:
        _core.request_threads(previous)


def with_progress(items: Iterable[Item], description: str, progress: bool | None) -> Iterable[Item]:
    """Show a bar always (True), never (False), or on a terminal once the work is slow (None)."""
    if progress is False or (progress is None and isinstance(items, Sized) and len(items) < 2):
        return items
    from tqdm.auto import tqdm

    if progress:
        return tqdm(items, desc=description)
    return tqdm(items, desc=description, disable=None, delay=2.0, leave=False)


if quota := cpu_quota():
    _core.cap_threads(quota)
if level := os.environ.get("TREESKETCH_SIMD"):
    _core.use_level(level)
