"""What every model offers its users. Each query's work is done in a module of its own."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from treesketch import storage
from treesketch._util.arguments import Seed, sample_generator, whole_number
from treesketch._util.docstrings import with_shared_keywords
from treesketch._util.ragged import Floats
from treesketch._util.runtime import require_memory
from treesketch.model import marginals, scores
from treesketch.model.conditions import Given, conditional
from treesketch.model.display import MOST_ROWS, Table, shown
from treesketch.model.distribution import Distribution, by_column, checked_posteriors
from treesketch.model.imputation import impute
from treesketch.model.prediction import Prediction, predict
from treesketch.model.probability import probability
from treesketch.model.report import Report
from treesketch.model.whole_rows import most_probable, sample
from treesketch.table import Column, Labels, Schema, Unknown
from treesketch.table.labels import listed
from treesketch.table.streamed import in_blocks, score_blocks

_KINDS: dict[str, type["Model"]] = {}


class Model(Distribution):
    """A probability distribution over the rows of a table.

    This is the base of every family, and is not built directly. Models are immutable.

    Parameters
    ----------
    schema : Schema
        The table's columns and their labels.
    report : Report, optional
        What the fit chose and saw.
    """

    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        """`kind` names the family in saved files."""
        if kind is not None:
            cls._kind = kind
            _KINDS[kind] = cls

    def __init__(self, schema: Schema, report: Report | None = None) -> None:
        self._schema = schema
        self._report = Report() if report is None else report

    @abstractmethod
    def _state(self) -> storage.State:
        """The numeric arrays that, with the schema, make the model."""

    @classmethod
    @abstractmethod
    def _from_state(cls, schema: Schema, state: storage.State, report: Report) -> Self:
        """The inverse of `_state`. Raises ValueError unless the state is consistent."""

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns' names, in order."""
        return self._schema.columns

    @property
    def categories(self) -> dict[Column, Labels]:
        """Each column's labels, in the order of the axes of every answer.

        A number column is listed by its cells: a cell of one value by that value, and any other by
        a `between`. A Gaussian column of an `SPN` has no cells, and is left out.
        """
        pairs = zip(self.columns, self._schema.labels, strict=True)
        return {column: labels for column, labels in pairs if labels is not None}

    @property
    def report(self) -> Report:
        """What the fit chose and saw."""
        return self._report

    @with_shared_keywords
    def log_prob(self, rows: Any, *, unknown: Unknown = "error") -> Floats:
        """Score rows, with their missing cells summed out.

        Memory maps and Dask tables are read a block at a time.

        Parameters
        ----------
        {rows}
        {unknown}

        Returns
        -------
        numpy.ndarray
            Each row's log-probability in nats, or -inf if it is impossible. A column with
            fractions contributes a density, per unit of that column.

        Raises
        ------
        ValueError
            If a column is absent, or a label is unseen and `unknown` is "error".

        Examples
        --------
        >>> import treesketch as ts
        >>> model = ts.spins.ising([(0, 1)], beta=0.0)
        >>> model.log_prob([[1, -1], [1, None]]).round(3).tolist()
        [-1.386, -0.693]
        """
        if blocks := in_blocks(rows, "rows", None):
            return score_blocks(blocks, self._schema, unknown, partial(scores.log_prob, self))
        return scores.log_prob(self, self._schema.encode(self._schema.read(rows), unknown))

    @with_shared_keywords
    def sample(self, n: int, given: Given = None, seed: Seed = None) -> Any:
        """Draw independent rows.

        No draw is rejected, so a rare condition costs no more than a common one.

        Parameters
        ----------
        n : int
            The number of rows.
        {given}
        seed : int or numpy.random.Generator, optional
            The source of randomness. Without one, every call gives fresh rows.

        Returns
        -------
        array or data frame
            The rows, in the kind of table and the dtypes that were fitted.

        Raises
        ------
        ValueError
            If `given` is invalid or impossible, or the rows would not fit in memory.
        """
        n = whole_number("n", n, 0)
        require_memory(float(n) * self._schema.row_bytes, f"n={n} rows", "Draw them in batches.")
        return sample(self, n, given, sample_generator(seed))

    @with_shared_keywords
    def probability(self, event: Given, given: Given = None) -> float:
        """Compute the probability that some columns meet some conditions.

        Parameters
        ----------
        event : mapping
            For each of some columns, a condition: a value, a set or list of values, or `between`.
        {given}

        Returns
        -------
        float
            P(event | given). A single value of a real-valued column has probability 0.

        Raises
        ------
        ValueError
            For an empty set, a reversed range, a range on unordered labels, an unseen label, or an
            impossible `given`.

        Examples
        --------
        >>> import treesketch as ts
        >>> model = ts.spins.clock([(0, 1)], states=4, beta=0.0)
        >>> round(model.probability({0: {0, 1, 2}}, given={0: [2, 3], 1: 0}), 2)
        0.5
        """
        return probability(self, event, given)

    @with_shared_keywords
    def marginal(self, columns: Iterable[Column], given: Given = None) -> Floats:
        """Compute the joint distribution of some columns.

        Parameters
        ----------
        columns : list of columns
            The columns, or one of them.
        {given}

        Returns
        -------
        numpy.ndarray
            One axis for each column, in the order of its `categories`.

        Raises
        ------
        ValueError
            If a column is unknown, repeated or Gaussian, `given` is invalid or impossible, or the
            answer would not fit in memory.
        """
        is_name = isinstance(columns, str) or (
            isinstance(columns, tuple) and columns in self.columns
        )
        names: Iterable[Any] = (
            [columns] if is_name or not isinstance(columns, Iterable) else columns
        )
        positions = [self._schema.position(column, "columns") for column in names]
        if len(set(positions)) < len(positions):
            raise ValueError("columns names a column twice; name each once.")
        if reals := [self.columns[k] for k in positions if self._schema.labels[k] is None]:
            raise ValueError(
                f"column {reals[0]!r} is real-valued, with no cells for an axis; ask for it with "
                "predict or probability."
            )
        model, row, *_ = conditional(self, given)
        return marginals.joint(model, row, positions)

    @with_shared_keywords
    def posteriors(self, rows: Any, *, unknown: Unknown = "error") -> dict[Column, Floats]:
        """Compute every column's distribution given each row's known cells.

        Parameters
        ----------
        {rows}
        {unknown}

        Returns
        -------
        dict
            For each column of `categories`, a (rows, categories) array. A known cell has all of
            its mass on its own value.

        Raises
        ------
        ValueError
            If a row is impossible, or the answer would not fit in memory.
        """
        encoded = self._schema.encode(self._schema.read(rows), unknown)
        positions = self._discrete_positions()
        parts = by_column(
            checked_posteriors(self, encoded, positions), self._schema.sizes[positions]
        )
        return {self.columns[k]: part for k, part in zip(positions.tolist(), parts, strict=True)}

    @with_shared_keywords
    def predict(
        self, column: Column, rows: Any = None, *, unknown: Unknown = "error"
    ) -> Prediction:
        """Compute one column's distribution given each row's other cells.

        Parameters
        ----------
        column : column
            The column to predict. Its own value in `rows` is ignored, and it may be absent.
        rows : array, data frame or mapping, optional
            A table, or one mapping from columns to conditions. By default nothing is known.
        {unknown}

        Returns
        -------
        Prediction
            Its `labels`, `probabilities` and `mode`, and for numbers `mean`, `std` and `quantile`.

        Raises
        ------
        ValueError
            If `column` is unknown, or a row's other cells are impossible.

        Examples
        --------
        >>> import treesketch as ts
        >>> model = ts.spins.ising([(0, 1)], beta=1.0)
        >>> model.predict(1, [[1, None], [-1, None]]).mode.tolist()
        [1, -1]
        """
        return predict(self, column, rows, unknown)

    @with_shared_keywords
    def impute(
        self, rows: Any, draw: bool = False, seed: Seed = None, *, unknown: Unknown = "error"
    ) -> Any:
        """Fill the holes of a table. Known cells never change.

        Parameters
        ----------
        {rows}
        draw : bool, default False
            By default, each label is the most probable one given the fills before it, and each
            number is its mean given the labels. If True, each row's holes are one joint draw, so
            that repeated calls give multiple imputations.
        seed : int or numpy.random.Generator, optional
            The source of randomness for `draw`. Without one, every call gives fresh draws.
        {unknown}

        Returns
        -------
        array, data frame or dict
            A filled copy of `rows`.

        Raises
        ------
        ValueError
            If the known cells of a row with holes are impossible.
        """
        if not isinstance(draw, bool | np.bool_):
            raise TypeError(f"draw is {draw!r}; pass True or False.")
        generator = sample_generator(seed)
        return impute(self, rows, unknown, generator if draw else None)

    @with_shared_keywords
    def most_probable(self, given: Given = None) -> dict[Column, Any]:
        """Find the row that scores highest.

        This is exact for a tree without hidden states, and wherever at most 4,096 rows are
        possible. Otherwise a search finds a row that no change of one cell improves.

        Parameters
        ----------
        {given}

        Returns
        -------
        dict
            A value for every column.

        Raises
        ------
        ValueError
            If `given` is invalid or impossible.
        """
        return most_probable(self, given)

    @with_shared_keywords
    def surprise(self, rows: Any, *, unknown: Unknown = "error") -> Any:
        """Measure how badly each cell fits the rest of its row.

        The measure is -log of the chance, given the row's other cells, of a value no likelier than
        this one. So labels and numbers share one scale, on which the likeliest value has 0 and 4.6
        is exceeded at most once in a hundred.

        Parameters
        ----------
        {rows}
        {unknown}

        Returns
        -------
        array, data frame or dict
            One float for each cell, in the kind of table that was passed. It is NaN for a hole,
            and where the row's other cells are impossible.

        Raises
        ------
        ValueError
            If a column is absent, or a label is unseen and `unknown` is "error".
        """
        source = self._schema.read(rows)
        require_memory(
            8.0 * source.size * len(self.columns), "the surprises", "Pass fewer rows at once."
        )
        values = scores.surprise(self, source, self._schema.encode(source, unknown))
        return self._schema.table_like(rows, source, values)

    def mutual_information(self, a: Column, b: Column) -> float:
        """Compute how much two columns tell about each other.

        Number columns go by their cells, and a Gaussian column by 64 equally likely ones.

        Parameters
        ----------
        a, b : column
            The two columns.

        Returns
        -------
        float
            In nats. For a column with itself this is its entropy, or inf if it is Gaussian.

        Raises
        ------
        ValueError
            If `a` or `b` is not a column.
        """
        positions = self._schema.position(a, "a"), self._schema.position(b, "b")
        return marginals.mutual_information(self, *positions)

    def save(self, path: storage.PathLike) -> None:
        """Write the model to one file, which `treesketch.load` opens.

        Parameters
        ----------
        path : str or path
            Where to write. A failure leaves any old file there whole.

        Raises
        ------
        OSError
            If the file cannot be written.
        """
        storage.write(path, storage.Saved(self._kind, self._schema, self._state(), self._report))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._kind, self._schema, dict(self._state()), self._report)

    def _repr_html_(self) -> str:
        rows = [
            [shown(column), self._description(k)]
            for k, column in enumerate(self.columns[:MOST_ROWS])
        ]
        columns = Table(repr(self), ["column", "holds"], rows, len(self.columns) - len(rows))
        return columns.html() + (self._report._repr_html_() if self._report else "")

    def _description(self, column: int) -> str:
        labels = self._schema.labels[column]
        if labels is None:
            return "real numbers"
        return str(self._schema.quantities.get(column) or shown(listed(labels)))


def family(kind: str) -> Any:
    """The class that saved files call `kind`. A lower layer reaches a higher family this way."""
    if kind not in _KINDS:
        raise storage.NewerFormatError(f"its kind of model, {kind!r}, is unknown to this release")
    return _KINDS[kind]


def _restore(kind: str, schema: Schema, state: storage.State, report: Mapping[str, Any]) -> Model:
    """The model that a file or a pickle holds."""
    model: Model = family(kind)._from_state(schema, state, Report(**report))
    return model


def load(path: storage.PathLike) -> Model:
    """Open a file written by `Model.save`. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Model
        The model, of the family that was saved, with its report.

    Raises
    ------
    ValueError
        If the file is damaged, or comes from a later release.
    """
    with open(path, "rb") as file:
        try:
            return _restore(*storage.read(file))
        except storage.NewerFormatError as error:
            raise ValueError(f"cannot load {file.name}: {error}. Upgrade treesketch.") from None
        except ImportError:
            raise
        except Exception as error:  # Damage surfaces as any of a dozen kinds, from zip to JSON.
            raise ValueError(
                f"cannot load {file.name}: it is damaged or is not a treesketch model "
                f"({type(error).__name__}: {error}). Save the model again."
            ) from error
