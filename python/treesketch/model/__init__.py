"""What all families share: the queries, mixtures, the report, and how a fit reads its table."""

from treesketch.model.base import Model, load
from treesketch.model.mixture import Mixture
from treesketch.model.prediction import Prediction
from treesketch.model.report import Report

__all__ = ["Mixture", "Model", "Prediction", "Report", "load"]
