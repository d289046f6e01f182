"""Threads, interrupts, the instruction level, the memory limit and progress bars."""

import importlib.util
import math
import os
import resource
import sys
import threading
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from treesketch import _core
from treesketch._util.arguments import whole_number

Item = TypeVar("Item")

_MOST_THREADS = 1024
_SYSTEM = Path("/")

# The events that tell this thread's job to stop: that of its fit, and those of the fits around it.
stop_events: ContextVar[tuple[threading.Event, ...]] = ContextVar("stop_events", default=())


class Abandoned(BaseException):
    """Ends a job whose fit was interrupted. Like KeyboardInterrupt, it is not an error to catch."""


def stop_if_abandoned() -> None:
    """Raise in a job whose fit was interrupted. Native code calls this a few times a second."""
    if any(event.is_set() for event in stop_events.get()):
        raise Abandoned


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:
        return []


def _control_groups(controller: str, system: Path) -> Iterator[Path]:
    """The folders of this process's cgroup and its ancestors, in the layouts of versions 1 and 2.

    A container sees its own group at the top, where the folders below may not exist.
    """
    for entry in _words(system / "proc/self/cgroup"):
        controllers, _, group = entry.partition(":")[2].partition(":")
        if controllers == "" or controller in controllers.split(","):
            top = system / "sys/fs/cgroup" / (controllers and controller)
            below = Path(group.lstrip("/"))
            yield from (top / folder for folder in (below, *below.parents))


def _numbers(*files: Path) -> list[int]:
    """The numbers in control files. No limit is written as "max" or -1, which are left out."""
    return [int(word) for file in files for word in _words(file) if word.isdecimal()]


def cpu_quota(system: Path = _SYSTEM) -> int | None:
    """The whole cores that a container, Slurm or systemd allows, if there is a quota."""
    cores = []
    for group in _control_groups("cpu", system):
        match _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us"):
            case [quota, period]:
                cores.append(max(1, quota // period))
    return min(cores, default=None)


def memory_size(system: Path = _SYSTEM) -> int:
    """The bytes that this process may use, by the machine, its cgroups and `ulimit -v` or `-d`."""
    page = os.sysconf("SC_PAGE_SIZE")
    limits = [os.sysconf("SC_PHYS_PAGES") * page]
    for group in _control_groups("memory", system):
        limits += _numbers(group / "memory.max", group / "memory.limit_in_bytes")
    # Libraries and thread stacks have taken much of such a limit before any data is read.
    mapped_pages = _numbers(system / "proc/self/statm")
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(max(0, limit - (mapped_pages[field] * page if mapped_pages else 0)))
    return min(limits)


def require_memory(needed: float, what: str, remedy: str) -> None:
    """Refuse, before allocating, work that needs over half of the memory."""
    # Reading the limits takes longer than a small query does.
    if needed > 2**25 and needed > (size := memory_size()) / 2:
        amount = f"{needed / 1e9:.3g} GB" if math.isfinite(needed) else "over 1e299 GB"
        raise ValueError(
            f"{what} would take {amount} of memory, and the limit is half of the "
            f"{size / 1e9:.3g} GB that this process may use. {remedy}"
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
    """Show a bar always (True), never (False), or once the work is slow and watched (None)."""
    if progress is False or (progress is None and isinstance(items, Sized) and len(items) < 2):
        return items
    in_notebook = "ipykernel" in sys.modules
    if in_notebook and importlib.util.find_spec("ipywidgets"):
        from tqdm.auto import tqdm
    else:  # Without ipywidgets, tqdm.auto warns in a notebook.
        from tqdm import tqdm  # type: ignore[assignment]

    if progress:
        return tqdm(items, desc=description)
    disable = False if in_notebook else None  # None hides the bar unless it goes to a terminal.
    return tqdm(items, desc=description, disable=disable, delay=2.0, leave=False)


_core.set_stop_check(stop_if_abandoned)
if quota := cpu_quota():
    _core.cap_threads(quota)
if level := os.environ.get("TREESKETCH_SIMD"):
    _core.use_level(level)
