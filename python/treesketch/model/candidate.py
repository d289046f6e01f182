"""A model in the running, as every family hands it to the fit that chooses among them."""

from collections.abc import Callable
from typing import NamedTuple

from treesketch._util.ragged import Floats
from treesketch.model.base import Model


class Candidate(NamedTuple):
    """A model that has seen the training rows only."""

    name: str
    #: Of each held-out row. With number columns this includes the term within the cells, so that
    #: candidates on different cells compare.
    log_probs: Floats
    parameters: int
    #: Makes the model with all rows of the dataset in its counts. Only winners pay for that.
    finish: Callable[[], Model]
