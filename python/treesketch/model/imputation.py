"""Filling holes: with values that fit together, or with one joint draw."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treesketch._util.arguments import native_seed
from treesketch._util.ragged import Floats, Ints
from treesketch.model.distribution import (
    Distribution,
    by_column,
    draw,
    pieces,
    require_possible,
    with_codes,
)
from treesketch.table import Rows, Unknown

Mask = NDArray[np.bool_]
Generator = np.random.Generator | None

# Where holes are outcomes, each round is a pair of sweeps. A row with more holes than rounds fills
# several at once, which then do not see one another.
_ROUNDS = 32


def impute(model: Distribution, data: Any, unknown: Unknown, generator: Generator) -> Any:
    """A copy of a user's table with its holes filled. With a generator, they are drawn."""
    schema = model._schema
    source = schema.read(data)
    rows, holes = schema.encode(source, unknown), schema.holes(source)
    columns = np.flatnonzero(holes.any(axis=1))
    incomplete = np.flatnonzero(holes.any(axis=0))
    filled = rows
    means: dict[int, Any] = {}
    if len(incomplete):
        given = rows
        if len(incomplete) < rows.size:
            given, holes = rows.take(incomplete), holes[:, incomplete]
        if generator is None:
            filled = _with_modes(model, given, holes, columns)
        else:
            filled = _drawn(model, given, holes, columns, generator)
        if model._may_be_zero:
            # An impossible row stays so whatever fills it, and full rows are faster to score.
            codes = np.where(holes, filled.codes.unpack(), given.codes.unpack())
            require_possible(model._log_prob(with_codes(given, codes)) > -np.inf, incomplete)
        if generator is None:
            filled, means = _with_means(model, filled, holes, columns)
        if len(incomplete) < rows.size:
            filled = _put_back(rows, incomplete, filled)
            means = {k: _spread(values, incomplete, rows.size) for k, values in means.items()}
    return schema.decode_into(
        data, source, filled, columns.tolist(), generator=generator, fills=means
    )


def _drawn(
    model: Distribution, rows: Rows, holes: Mask, columns: Ints, generator: np.random.Generator
) -> Rows:
    if model._schema.outcome_columns:
        discrete = np.intersect1d(columns, model._discrete_positions())
        rows = _replace_outcomes(model, rows, holes, discrete, generator)
    return model._complete(rows, native_seed(generator))


def _with_modes(model: Distribution, rows: Rows, holes: Mask, columns: Ints) -> Rows:
    """The rows with their labels filled. Numbers wait, since a modal cell says little."""
    schema = model._schema
    discrete = np.setdiff1d(columns, schema.encoder.real_columns)
    labels = np.setdiff1d(discrete, list(schema.quantities))
    if not len(labels):
        return rows
    if schema.outcome_columns:
        return _replace_outcomes(model, rows, holes, labels, None)
    return model._fill(rows, labels)


def _with_means(
    model: Distribution, rows: Rows, holes: Mask, columns: Ints
) -> tuple[Rows, dict[int, Any]]:
    """The rows with Gaussian holes at their means, and the means of the other number columns."""
    schema = model._schema
    means = _means(model, rows, holes, columns[np.isin(columns, list(schema.quantities))])
    if np.isin(columns, schema.encoder.real_columns).any():
        rows = rows._replace(reals=model._real_means(rows))
    if means:
        codes = rows.codes.unpack()
        for k, positions in means.items():
            codes[k, holes[k]] = schema.quantities[k].cells(positions[holes[k]])
        rows = with_codes(rows, codes)
    return rows, means


def _means(model: Distribution, rows: Rows, holes: Mask, columns: Ints) -> dict[int, Any]:
    """For each column, an array that has its conditional mean wherever it has a hole."""
    schema, sizes = model._schema, model._schema.sizes[columns]
    wanted = np.flatnonzero(holes[columns].any(axis=0))
    # A hole that is an outcome counts as a known cell, which posteriors would just repeat.
    query = model._leave_one_out if schema.outcome_columns else model._posteriors
    parts: dict[int, list[Any]] = {k: [] for k in columns.tolist()}
    for where, piece in pieces(rows.take(wanted), sizes.sum()):
        for k, distributions in zip(parts, by_column(query(piece, columns), sizes), strict=True):
            parts[k].append(schema.quantities[k].fill(distributions[holes[k, wanted[where]]]))
    return {
        k: _spread(np.concatenate(values), np.flatnonzero(holes[k]), rows.size)
        for k, values in parts.items()
    }


def _replace_outcomes(
    model: Distribution, rows: Rows, holes: Mask, columns: Ints, generator: Generator
) -> Rows:
    """Fill the holes of `columns` in turn, each given the fills so far and the holes that remain.

    The surest goes first, since filling a hole takes away what it said about the others.
    """
    sizes, codes, pending = model._schema.sizes, rows.codes.unpack(), holes[columns]
    for rounds in range(_ROUNDS, 0, -1):
        active = np.flatnonzero(pending.any(axis=0))
        for where, piece in pieces(with_codes(rows, codes).take(active), sizes[columns].sum()):
            at = active[where]
            values, sureness = _proposals(model, piece, columns, generator)
            ranks = np.where(pending[:, at], -sureness, 1.0).argsort(0, kind="stable").argsort(0)
            chosen = ranks < np.ceil(pending[:, at].sum(axis=0) / rounds)
            cells = np.ix_(columns, at)
            codes[cells] = np.where(chosen, values, codes[cells])
            pending[:, at] &= ~chosen
    return with_codes(rows, codes)


def _proposals(
    model: Distribution, rows: Rows, columns: Ints, generator: Generator
) -> tuple[Ints, Floats]:
    """For each column and row, a code that is not the hole's, and the chance of the likeliest."""
    schema, outcomes = model._schema, set(model._schema.outcome_columns)
    parts = by_column(np.nan_to_num(model._leave_one_out(rows, columns)), schema.sizes[columns])
    values, sureness = [], []
    for k, part in zip(columns.tolist(), parts, strict=True):
        chances = part[:, :-1] if k in outcomes else part
        values.append(chances.argmax(axis=1) if generator is None else draw(chances, generator))
        sureness.append(chances.max(axis=1) / np.maximum(chances.sum(axis=1), 1e-300))
    return np.array(values), np.array(sureness)


def _spread(values: Any, positions: Ints, size: int) -> Any:
    """An array of `size` entries, with `values` at `positions`."""
    spread = np.zeros(size, values.dtype)
    spread[positions] = values
    return spread


def _put_back(rows: Rows, positions: Ints, replacements: Rows) -> Rows:
    codes = rows.codes.unpack()
    codes[:, positions] = replacements.codes.unpack()
    if rows.reals is not None:
        rows.reals[:, positions] = replacements.reals
    return with_codes(rows, codes)
