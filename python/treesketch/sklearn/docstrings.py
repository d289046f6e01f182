"""The parameters that the estimators share, described once."""

from treesketch._util.docstrings import Documented, with_shared_keywords

_KEYWORDS = {
    "effort": """effort : float, default 1
    How much work `treesketch.fit` may do. Less than 1 is quicker.""",
    "numeric": """continuous : bool or list of columns, default True
    Columns to read as numbers. True means all numeric ones, and None infers them as fits do.""",
    "random_state": """random_state : int or numpy.random.RandomState, optional
    The source of randomness. Without one, the fit still repeats.""",
    "X": """X : array or data frame
    The table. It may hold numbers, text, dates and missing cells.""",
    "ignored": """y : None
    Ignored.""",
    "row_weights": """sample_weight : array of float, optional
    Each row's relative weight. Their scale changes nothing.
counts : array of int, optional
    How often each row occurred. This equals repeating it.""",
    "self": """self
    The estimator, with the treesketch model as `model_`.""",
}


def documented(thing: Documented) -> Documented:
    """Like `with_shared_keywords`, with the estimators' own keywords too."""
    return with_shared_keywords(thing, _KEYWORDS)
