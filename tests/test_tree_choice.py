"""The information that default trees are chosen by: beyond chance, and despite holes."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from treesketch.structure.chow_liu import information_beyond_chance, pair_information
from treesketch.table import read_dataset

FITS = [ts.fit, ts.fit_latent, ts.fit_ttns, ts.fit_graphical, ts.fit_spn]


def test_chance_is_the_mean_over_shuffles():
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.zipf(1.2, 2000) % size for size in (2, 6, 40, 300, 400)])

    def read(table):
        return read_dataset(table, 400, None, None)

    shuffled = np.mean([pair_information(read(rng.permuted(rows, axis=0))) for _ in range(40)], 0)
    chance = pair_information(read(rows)) - information_beyond_chance(read(rows))
    pairs = np.triu_indices(5, 1)
    np.testing.assert_allclose(chance[pairs], shuffled[pairs], rtol=0.07, atol=1e-3)


@pytest.mark.parametrize("fit", FITS)
def test_an_unrelated_column_of_many_labels_breaks_no_link(fit):
    rng = np.random.default_rng(0)
    steps = np.where(rng.random((5000, 8)) < 0.4, 0, rng.integers(4, size=(5000, 8)))
    steps[:, 0] = rng.integers(4, size=5000)
    model = fit(np.column_stack([steps.cumsum(axis=1) % 4, rng.integers(1000, size=5000)]))
    assert model.probability({3: 1}, {2: 1}) == pytest.approx(0.55, abs=0.04)


def test_an_unrelated_column_of_many_labels_leaves_numbers_their_cells():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(5000, 1)) + rng.normal(0, 0.6, (5000, 3)))
    zips = pd.Categorical(rng.integers(1500, size=5000))
    alone, beside = (ts.fit_graphical(table) for table in (frame, frame.assign(zip=zips)))
    assert beside.mutual_information(0, 1) > 0.9 * alone.mutual_information(0, 1)


def test_holes_do_not_cost_a_link_between_many_labels():
    rng = np.random.default_rng(0)
    zips = rng.integers(300, size=1500)
    frame = pd.DataFrame({"zip": zips, "city": zips // 2, "state": zips // 30}).astype("category")
    drawn = ts.fit_graphical(frame.mask(rng.random(frame.shape) < 0.2)).sample(1000, seed=0)
    assert (drawn["zip"].astype(int) // 2 == drawn["city"].astype(int)).mean() > 0.95


def chain_with_selective_holes(rng):
    """Column 1 is hidden in 90% of the rows in which column 0 is 1."""
    flips = rng.random((20_000, 8)) < [0.5, 0.1, 0.1, 0.5, 0.3, 0.3, 0.3, 0.3]
    rows = flips.cumsum(axis=1) % 2.0
    rows[(rows[:, 0] == 1) & (rng.random(len(rows)) < 0.9), 1] = np.nan
    return rows


@pytest.mark.parametrize("fit", FITS)
def test_holes_that_follow_a_neighbour_do_not_hide_the_link_to_it(fit):
    model = fit(chain_with_selective_holes(np.random.default_rng(0)))
    assert model.probability({1: 1}, {0: 1}) == pytest.approx(0.9, abs=0.03)
    assert model.probability({1: 1}) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("unrelated", [0, 40])
def test_a_stream_gives_the_information_of_the_same_rows_in_memory(unrelated):
    rng = np.random.default_rng(0)
    rows = np.c_[chain_with_selective_holes(rng), rng.integers(50, size=(20_000, unrelated))]
    held, streamed = (
        information_beyond_chance(read_dataset(table))
        for table in (rows, da.from_array(rows, (7000, -1)))
    )
    assert held[0, 1] == pytest.approx(np.log(2) + 0.9 * np.log(0.9) + 0.1 * np.log(0.1), abs=0.03)
    np.testing.assert_allclose(streamed, held, atol=1e-6)
