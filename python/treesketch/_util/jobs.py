"""Independent runs, side by side.

Whole runs share the cores better than the steps of one run do: they never wait for each other, so
they also bear a busy machine. Threads left over go to the steps.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from treesketch import _core
from treesketch._util.runtime import using_threads, with_progress

Result = TypeVar("Result")


class Abandoned(Exception):
    """Ends a run whose fit has been interrupted."""


class Jobs:
    """The runs of one fit."""

    def __init__(self) -> None:
        self._abandoned = threading.Event()
        self._owner = threading.get_ident()

    def run(
        self, jobs: Sequence[Callable[[], Result]], name: str = "", progress: bool | None = False
    ) -> list[Result]:
        threads = _core.thread_count()
        workers = min(threads, len(jobs))
        if workers == 1:
            return [job() for job in with_progress(jobs, name, progress)]

        def work(job: Callable[[], Result]) -> Result:
            with using_threads(threads // workers):
                return job()

        pool = ThreadPoolExecutor(workers)
        try:
            futures = [pool.submit(work, job) for job in jobs]
            results = [future.result() for future in with_progress(futures, name, progress)]
        except BaseException:
            # Ctrl-C reaches only the fit's own thread. The others stop at their next epoch.
            if threading.get_ident() == self._owner:
                self._abandoned.set()
            pool.shutdown(wait=False, cancel_futures=True)
            raise
        pool.shutdown()
        return results

    def epochs(self, count: int, name: str, progress: bool | None) -> Iterator[int]:
        for epoch in with_progress(range(count), name, progress):
            if self._abandoned.is_set():
                raise Abandoned
            yield epoch
