"""The scikit-learn estimators. They need the extra `treesketch[sklearn]`."""

from treesketch.sklearn.density import TreeDensity
from treesketch.sklearn.imputer import DensityImputer
from treesketch.sklearn.outliers import DensityOutlierDetector
from treesketch.sklearn.supervised import DensityClassifier, DensityRegressor

__all__ = [
    "DensityClassifier",
    "DensityImputer",
    "DensityOutlierDetector",
    "DensityRegressor",
    "TreeDensity",
]
