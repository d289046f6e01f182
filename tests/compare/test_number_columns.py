"""`total_variation` and `select` between models whose cells differ."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from factored_reference import joint_of, random_factored_tree
from treesketch.spn import Gaussian

KINDS = {
    "whole": lambda x: x,
    "huge": lambda x: x + 2**61,
    "cents": lambda x: x / 100,
    "decimal": lambda x: [Decimal(int(cents)).scaleb(-2) for cents in x],
    "dates": lambda x: pd.Timestamp("2020-01-01", tz="Europe/Paris") + pd.to_timedelta(x, "min"),
}


def table(seed, kind="whole", shift=0, size=600):
    rng = np.random.default_rng(seed)
    group = rng.integers(2, size=size)
    values = rng.normal(500 + shift + 30 * group, 20).astype(int)
    return pd.DataFrame({"group": np.array(["a", "b"])[group], "x": KINDS[kind](values)})


def added_up(a, b, kind="whole"):
    """Half the sum of |a - b| over every value from 0 to 1,999, by the public scores."""
    values = np.tile(np.arange(2000), 2)
    rows = pd.DataFrame({"group": np.repeat(["a", "b"], 2000), "x": KINDS[kind](values)})
    step = 0.01 if kind in ("cents", "decimal") else 1
    return step * np.abs(np.exp(a.log_prob(rows)) - np.exp(b.log_prob(rows))).sum() / 2


def test_nested_cells_are_added_up_exactly():
    a, b = ts.fit_graphical(table(0, size=4000)), ts.fit_latent(table(0, size=4000), states=32)
    assert a.categories != b.categories
    distance = ts.total_variation(a, ts.Mixture([a, b]))
    assert distance.exact
    assert distance.value == pytest.approx(added_up(a, b) / 2, abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_unrelated_cells_go_through_values(kind):
    a, b = ts.fit_graphical(table(0, kind)), ts.fit_ttns(table(1, kind, 10)[["x", "group"]])
    distance = ts.total_variation(a, b, samples=20_000)
    assert not distance.exact
    assert distance.low < added_up(a, b, kind) < distance.high < distance.low + 0.02


def test_cells_against_a_gaussian_leaf():
    values = np.random.default_rng(0).normal(size=(2000, 1)).round(1)
    a, b = ts.fit_graphical(values), ts.SPN(Gaussian(0, 0.5, 1))
    grid = np.arange(-8, 8, 0.001)[:, None]
    expected = np.abs(np.exp(a.log_prob(grid)) - np.exp(b.log_prob(grid))).sum() * 0.001 / 2
    for pair in (a, b), (b, a):
        distance = ts.total_variation(*pair, samples=20_000)
        assert distance.low < expected < distance.high


def test_a_frequent_value_is_not_a_density():
    values = np.random.default_rng(0).normal(size=(4000, 1))
    spiked = np.where(np.arange(4000)[:, None] % 2, values, 0.0)
    distance = ts.total_variation(ts.fit_graphical(spiked), ts.SPN(Gaussian(0, 0, 1)))
    assert distance.value == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("kind", ["whole", "cents", "dates"])
def test_holes_as_outcomes_of_one_model(kind):
    whole, holed = table(0, kind, size=3000), table(1, kind, size=3000).convert_dtypes()
    holed.loc[::2, "x"] = None
    a, b = (ts.fit_graphical(frame, missing="outcome") for frame in (whole, holed))
    assert ts.total_variation(a, b, samples=5000).value == pytest.approx(0.5, abs=0.03)
    assert ts.select([a, b], holed, samples=2000) is b


def test_select_among_unrelated_cells():
    models = [ts.fit_graphical(table(seed, shift=20 * seed)) for seed in range(3)]
    assert ts.select(models, table(9, shift=20), samples=2000) is models[1]
    with pytest.raises(ValueError, match="missing"):
        ts.select(models, table(9).assign(x=np.nan))


def test_numbers_of_different_kinds_are_refused():
    a, b = (ts.fit_graphical(table(0, kind)) for kind in ("whole", "dates"))
    with pytest.raises(
        ValueError, match="'x' is made of whole numbers in one model and made of da"
    ):
        ts.total_variation(a, b)


def test_hidden_nodes():
    rng = np.random.default_rng(0)
    a, b = (random_factored_tree(rng, [2, 3, 4], [0, 3], hidden=count) for count in (1, 2))
    expected = np.abs(joint_of(a) - joint_of(b)).sum() / 2
    assert ts.total_variation(a, b).value == pytest.approx(expected, abs=1e-6)
