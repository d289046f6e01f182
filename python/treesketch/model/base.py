"""The questions that every model answers, written once on three primitives."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from treesketch import _core, storage
from treesketch._util.arguments import Seed, native_seed, sample_generator, whole_number
from treesketch._util.ragged import Floats, Ints, Ragged, starts_of
from treesketch._util.runtime import require_memory
from treesketch.model.report import Report
from treesketch.table import Column, Labels, Rows, Schema, Unknown
from treesketch.table.source import named_row
from treesketch.table.streamed import in_blocks, score_blocks

Given = Mapping[Any, Any] | None

# Queries that build large intermediates work in pieces of about this many numbers.
_PIECE = 2**22
_ENUMERATED = 2**12
_KINDS: dict[str, type["Model"]] = {}


class Model(ABC):
    """A probability distribution over the rows of a table. Models are immutable."""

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
    def _log_prob(self, rows: Rows) -> Floats:
        """Per row, with missing cells summed out."""

    @abstractmethod
    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        """The columns' distributions given each row, side by side. An impossible row gives zeros or NaN."""

    @abstractmethod
    def _complete(self, rows: Rows, seed: int) -> Rows:
        """The rows, none impossible, with their missing cells drawn."""

    def _restricted(
        self, weights: Mapping[int, Floats], ranges: Mapping[int, tuple[float, float]]
    ) -> tuple["Model", float]:
        """The model given an event, and the log of that event's probability.

        The event multiplies each row's probability by `weights[k][code]`, for some columns k, and
        confines the Gaussian columns of `ranges` to (low, high). The result has this model's
        schema, and is only queried. If the logarithm is -inf, it may be any model.
        """
        raise NotImplementedError

    def _leave_one_out(self, rows: Rows, columns: Ints) -> Floats:
        """As `_posteriors`, but each column is given only the row's other cells.

        This version makes one query for each column.
        """
        sizes, codes = self._schema.sizes, rows.codes.unpack()
        parts = [np.empty((rows.size, 0))]
        for k in columns.tolist():
            others = codes.copy()
            others[k] = sizes[k]
            without = rows._replace(codes=_core.Codes(sizes, others))
            parts.append(self._posteriors(without, np.array([k])))
        return np.concatenate(parts, axis=1)

    def _fill(self, rows: Rows, columns: Ints) -> Rows:
        """The rows, none impossible, with each missing code at its mode given those filled before.

        Gaussian columns are left as they are. This version makes one query for each column.
        """
        sizes, codes = self._schema.sizes, rows.codes.unpack()
        for k in np.intersect1d(columns, np.flatnonzero(rows.codes.has_missing)):
            holes = np.flatnonzero(codes[k] == sizes[k])
            codes[k, holes] = self._posteriors(rows.take(holes), np.array([k])).argmax(axis=1)
            rows = rows._replace(codes=_core.Codes(sizes, codes))
        return rows

    def _mode(self, row: Rows) -> Rows:
        """The most probable completion of one possible row. This version approximates it."""
        return self._fill(row, self._discrete_positions())

    @abstractmethod
    def _state(self) -> storage.State:
        """The numeric arrays that, with the schema, make the model."""

    @classmethod
    @abstractmethod
    def _from_state(cls, schema: Schema, state: storage.State, report: Report) -> Self:
        """The inverse of `_state`. Raises ValueError unless the state is consistent."""

    @property
    def columns(self) -> tuple[Column, ...]:
        return self._schema.columns

    @property
    def categories(self) -> dict[Column, Labels]:
        """Each discrete column's labels, in the order of the axes of every answer."""
        pairs = zip(self.columns, self._schema.labels, strict=True)
        return {column: labels for column, labels in pairs if labels is not None}

    @property
    def report(self) -> Report:
        """What the fit chose and saw."""
        return self._report

    def log_prob(self, rows: Any, *, unknown: Unknown = "error") -> Floats:
        """The log-probability of each row in nats, with missing cells summed out.

        `unknown="missing"` treats a label that the model has not seen as a missing cell. Memory
        maps and Dask tables are read a block at a time.
        """
        if blocks := in_blocks(rows, "rows", None):
            return score_blocks(blocks, self._schema, unknown, self._log_prob)
        return self._log_prob(self._schema.encode(self._schema.read(rows), unknown))

    def sample(self, n: int, given: Given = None, seed: Seed = None) -> Any:
        """`n` independent rows, in the kind of table that was fitted."""
        n = whole_number("n", n, 0)
        require_memory(1.5 * n * len(self.columns), f"n={n} rows", "Draw them in batches.")
        key = native_seed(sample_generator(seed))
        if given is None and not self._schema.encoder.real_columns:
            rows = Rows(_core.Codes.all_missing(self._schema.sizes, n))
        else:
            rows = self._evidence(given).take(np.zeros(n, dtype=np.int64))
        return self._schema.decode(self._complete(rows, key))

    def marginal(self, columns: Iterable[Column], given: Given = None) -> Floats:
        """The joint distribution of `columns`, with one axis for each in the order of `categories`."""
        is_name = isinstance(columns, str) or (
            isinstance(columns, tuple) and columns in self.columns
        )
        names: Iterable[Any] = (
            [columns] if is_name or not isinstance(columns, Iterable) else columns
        )
        positions = [self._discrete_position(column, "columns") for column in names]
        if len(set(positions)) < len(positions):
            raise ValueError("columns names a column twice; name each once.")
        shape = self._schema.sizes[positions].tolist()
        cells = math.prod(map(float, shape))
        require_memory(32 * cells, f"a marginal of {len(shape)} columns", "Ask for fewer.")
        evidence = self._evidence(given)
        if cells <= _ENUMERATED:
            return self._joint(evidence, positions).reshape(shape)
        # Posteriors give all values of the largest column at once.
        last = int(np.argmax(shape))
        joint = self._joint(evidence, positions[:last] + positions[last + 1 :], positions[last])
        return np.moveaxis(joint.reshape([*shape[:last], *shape[last + 1 :], -1]), -1, last)

    def posteriors(self, rows: Any, *, unknown: Unknown = "error") -> dict[Column, Floats]:
        """For each column, an (N, categories) array: its distribution given each row's observed cells."""
        encoded = self._schema.encode(self._schema.read(rows), unknown)
        positions = self._discrete_positions()
        starts = starts_of(self._schema.sizes[positions]).tolist()
        require_memory(
            8.0 * encoded.size * starts[-1], "the posteriors", "Pass fewer rows at once."
        )
        distributions = self._possible_posteriors(encoded, positions)
        return {
            self.columns[k]: distributions[:, starts[i] : starts[i + 1]]
            for i, k in enumerate(positions)
        }

    def impute(self, rows: Any, *, unknown: Unknown = "error") -> Any:
        """A copy of `rows` with each missing cell at its most probable label."""
        source = self._schema.read(rows)
        encoded = self._schema.encode(source, unknown)
        changed = np.flatnonzero(encoded.codes.has_missing).tolist()
        return self._schema.decode_into(rows, source, self._most_probable(encoded), changed)

    def mutual_information(self, a: Column, b: Column) -> float:
        """Between two columns, in nats. Of a column with itself, its entropy."""
        joint = np.diag(self.marginal([a])) if a == b else self.marginal([a, b])
        return float(_core.table_information(Ragged.of_arrays([joint]), np.array([len(joint)]))[0])

    def save(self, path: storage.PathLike) -> None:
        """Write one file, which `treesketch.load` opens. A failure leaves an old file whole."""
        storage.write(path, storage.Saved(self._kind, self._schema, self._state(), self._report))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._kind, self._schema, dict(self._state()), self._report)

    def _discrete_positions(self) -> Ints:
        return np.flatnonzero([labels is not None for labels in self._schema.labels])

    def _discrete_position(self, column: Column, argument: str) -> int:
        position = self._schema.position(column, argument)
        if self._schema.labels[position] is None:
            raise ValueError(f"column {column!r} is real-valued; {argument} takes discrete ones.")
        return position

    def _evidence(self, given: Given) -> Rows:
        """One row that holds `given`."""
        if given is not None and named_row(given) is None:
            raise TypeError(f"given is {given!r}; pass a mapping from column to label.")
        row = self._schema.encode(self._schema.read({} if given is None else given, "given"))
        if self._log_prob(row)[0] == -np.inf:
            raise ValueError(
                f"given is {given!r}, which is impossible: the model gives it probability zero. "
                "Condition on something that can happen."
            )
        return row

    def _joint(self, evidence: Rows, others: list[int], last: int | None = None) -> Floats:
        """The distribution given `evidence` of (the joint value of `others`, column `last` if any)."""
        sizes = self._schema.sizes
        known = evidence.codes.unpack()
        count = math.prod(sizes[others].tolist())
        logs, distributions = np.empty(count), np.ones((count, 1 if last is None else sizes[last]))
        step = max(64, _PIECE // len(sizes))
        for start in range(0, count, step):
            piece = np.arange(start, min(start + step, count))
            codes = np.repeat(known, len(piece), axis=1)
            if others:
                codes[others] = np.unravel_index(piece, sizes[others])
            reals = (
                None if evidence.reals is None else np.repeat(evidence.reals, len(piece), axis=1)
            )
            rows = Rows(_core.Codes(sizes, codes), reals=reals)
            agrees = (codes == known) | (known == sizes[:, None])
            logs[piece] = np.where(agrees.all(axis=0), self._log_prob(rows), -np.inf)
            if last is not None:
                distributions[piece] = np.nan_to_num(self._posteriors(rows, np.array([last])))
        joint: Floats = np.exp(logs - logs.max())[:, None] * distributions
        joint /= joint.sum()
        return joint

    def _possible_posteriors(self, rows: Rows, columns: Ints, first_row: int = 0) -> Floats:
        distributions = self._posteriors(rows, columns)
        if len(columns):
            possible = distributions[:, : self._schema.sizes[columns[0]]].sum(axis=1) > 0.5
            if not possible.all():
                raise ValueError(
                    f"row {first_row + possible.argmin()} is impossible: the model gives it "
                    "probability zero, so nothing follows from it. Leave it out."
                )
        return distributions

    def _most_probable(self, rows: Rows) -> Rows:
        """The rows with each missing discrete cell at its posterior's mode."""
        sizes = self._schema.sizes
        columns = np.intersect1d(self._discrete_positions(), np.flatnonzero(rows.codes.has_missing))
        starts = starts_of(sizes[columns]).tolist()
        codes = rows.codes.unpack()
        step = max(512, _PIECE // max(len(sizes), starts[-1]))
        for start in range(0, rows.size if len(columns) else 0, step):
            piece = codes[:, start : start + step]
            reals = None if rows.reals is None else rows.reals[:, start : start + step].copy()
            block = Rows(_core.Codes(sizes, piece), reals=reals)
            distributions = self._possible_posteriors(block, columns, start)
            for i, k in enumerate(columns.tolist()):
                holes = np.flatnonzero(piece[k] == sizes[k])
                piece[k, holes] = distributions[holes, starts[i] : starts[i + 1]].argmax(axis=1)
        return rows._replace(codes=_core.Codes(sizes, codes))


def family(kind: str) -> Any:
    """The class that saved files call `kind`. A lower layer reaches a higher family this way."""
    if kind not in _KINDS:
        raise storage.NewerFormatError(f"its kind of model, {kind!r}, is unknown to this release")
    return _KINDS[kind]


def _restore(kind: str, schema: Schema, state: storage.State, report: Mapping[str, Any]) -> Model:
    model: Model = family(kind)._from_state(schema, state, Report(**report))
    return model


def load(path: storage.PathLike) -> Model:
    """Open a file written by `save`. Loading runs no code from the file."""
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
