"""EM from several starts side by side, dropping each as soon as it is clearly behind."""

import math
from collections.abc import Callable
from functools import partial

from treesketch._util.jobs import Jobs
from treesketch.latent.training import Run

# The order of the runs after two epochs is nearly always their final order.
FIRST_CUT = 2
_LAST_CUT = 5


def race(
    runs: list[Run],
    latecomer: Callable[[float], Run | None],
    epochs: int,
    jobs: Jobs,
    progress: bool | None,
) -> tuple[Run, dict[str, float]]:
    """The winner, trained to the end, and the best score that each run reached.

    Before the first cut, `latecomer` is told the best score so far, and may add a run.
    """
    scores: dict[str, float] = {}
    for done in jobs.epochs(epochs, "EM", progress):
        jobs.run([partial(run.advance_to, done + 1) for run in runs])
        if done + 1 == FIRST_CUT and (late := latecomer(max(map(_best, runs)))):
            late.advance_to(FIRST_CUT)
            runs.append(late)
        scores |= {run.name: _best(run) for run in runs}
        leader = max(runs, key=_best)
        if done + 1 >= FIRST_CUT:
            is_last = done + 1 >= _LAST_CUT
            runs[:] = [
                run for run in runs if run is leader or (not is_last and _gains_on(run, leader))
            ]
        if all(run.is_finished for run in runs):
            break
    return leader, scores


def _best(run: Run) -> float:
    return max(run.history, default=-math.inf)


def _gains_on(run: Run, leader: Run) -> bool:
    """Whether one more epoch like the last would put the run in the lead."""
    return 2 * run.history[-1] - run.history[-2] > 2 * leader.history[-1] - leader.history[-2]
