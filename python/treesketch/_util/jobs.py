"""Independent runs of one fit, side by side on threads.

Whole runs share the cores better than the steps of one run do: they never wait for each other, so
they also bear a busy machine. Threads left over go to the steps.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from treesketch import _core
from treesketch._util.runtime import stop_events, stop_if_abandoned, using_threads, with_progress

Result = TypeVar("Result")


class Jobs:
    """The runs of one fit."""

    def __init__(self) -> None:
        self._abandoned = threading.Event()
        self._owner = threading.get_ident()

    def run(
        self, jobs: Sequence[Callable[[], Result]], name: str = "", progress: bool | None = False
    ) -> list[Result]:
        """Each job's result, in order. Ctrl-C, or an error in one job, stops them all."""
        threads = _core.thread_count()
        workers = min(threads, len(jobs))
        if workers <= 1:
            return [job() for job in with_progress(jobs, name, progress)]
        events = (*stop_events.get(), self._abandoned)

        def work(job: Callable[[], Result]) -> Result:
            stop_events.set(events)
            with using_threads(threads // workers):
                return job()

        pool = ThreadPoolExecutor(workers)
        try:
            futures = [pool.submit(work, job) for job in jobs]
            results = [future.result() for future in with_progress(futures, name, progress)]
        except BaseException:
            # Ctrl-C reaches only the main thread, so the others are told through the event.
            if threading.get_ident() == self._owner:
                self._abandoned.set()
            pool.shutdown(wait=False, cancel_futures=True)
            raise
        pool.shutdown()
        return results

    def epochs(self, count: int, name: str, progress: bool | None) -> Iterator[int]:
        """`range(count)` with a progress bar, which ends the job if its fit was interrupted."""
        for epoch in with_progress(range(count), name, progress):
            stop_if_abandoned()
            yield epoch
