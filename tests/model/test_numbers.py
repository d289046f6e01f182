"""Queries on number columns, against sums and integrals of exp(log_prob)."""

import functools

import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from query_reference import FITS
from treesketch.model.fitting import fitting
from treesketch.model.resolution import fine_cells
from treesketch.spn import Categorical, Gaussian, Product, Sum


def frame(whole):
    """A number that depends on a label. A fifth of the whole numbers are 0."""
    rng = np.random.default_rng(0)
    group = rng.integers(3, size=4000)
    x = rng.normal(40 + 25 * group, 12)
    if whole:
        x = np.where(rng.random(4000) < 0.2, 0, np.abs(x)).astype(int)
    return pd.DataFrame({"g": group, "x": x, "c": rng.random(4000) < 0.2 + 0.3 * (x > 60)})


def unlike_cells(data):
    """A mixture of a fitted tree with random ones, each with other cells."""
    members, rng = [ts.fit_graphical(data)], np.random.default_rng(0)
    for most in (7, 12, 128):
        with fitting(data) as fit:
            schema = fine_cells(fit, most).schema
        shapes = [(1, 1, 3, 1), (3, 1, schema.sizes[1], 1), (schema.sizes[1], 1, 2, 1)]
        tables = [rng.dirichlet(np.full(shape[2], 5), shape[0]).reshape(shape) for shape in shapes]
        tree = ts.LatentTree([(0, 1), (1, 2)], tables)
        members.append(ts.LatentTree._of(schema, tree._layout, tree._values))
    return ts.Mixture([members[1], ts.Mixture(members[2:]), members[0]], [1, 1, 2])


def gaussians(shift=0.0):
    products = [
        Product([Categorical(0, g), Gaussian(1, mean + shift, spread), Categorical(2, c)])
        for g, mean, spread, c in [
            ([0.7, 0.2, 0.1], 40, 100, [0.8, 0.2]),
            ([0.1, 0.3, 0.6], 80, 225, [0.4, 0.6]),
        ]
    ]
    return ts.SPN(Sum(products, [0.45, 0.55]))


BUILDERS = {
    f"{name}, {'whole' if whole else 'real'}": functools.partial(
        lambda fit, whole: fit(frame(whole)), fit, whole
    )
    for name, fit in (FITS | {"unlike cells": unlike_cells}).items()
    for whole in (True, False)
} | {
    "gaussians": gaussians,
    "mixed gaussians": lambda: ts.Mixture([gaussians(), gaussians(15)]),
    "gaussians and cells": lambda: ts.Mixture(
        [ts.fit_graphical(frame(whole=False).to_numpy(float)), gaussians(15)]
    ),
}


class Grid:
    """`mass[g, i, c]` is the model's probability of the i-th small interval of x."""

    def __init__(self, model, whole, slack):
        self.model, self.whole, self.slack = model, whole, slack
        self.g, self.x, self.c = model.columns
        self.step = 1.0 if whole else 0.01
        self.values = np.arange(-300, 500, self.step) + (0 if whole else self.step / 2)
        g, x, c = np.meshgrid(range(3), self.values, range(2), indexing="ij")
        self.mass = np.exp(model.log_prob(self.table(g, x, c))).reshape(x.shape) * self.step
        # The far tails lie off the grid, and a cell's edge may lie inside an interval.
        self.error = 1e-3

    def table(self, g, x, c):
        g, x, c = (np.ravel(cells) for cells in np.broadcast_arrays(g, x, c))
        return pd.DataFrame({self.g: g, self.x: x, self.c: c})

    def within(self, low, high):
        return (self.values >= low) & (self.values <= high)


@functools.cache
def built(name):
    # Where Gaussians mix with cells, modes and surprise come from a grid of quantiles.
    slack = 0.03 if name == "gaussians and cells" else 0.001
    return Grid(BUILDERS[name](), name.endswith("whole"), slack)


@pytest.fixture(params=BUILDERS)
def grid(request):
    return built(request.param)


def test_the_scores_integrate_to_one(grid):
    assert grid.mass.sum() == pytest.approx(1, abs=grid.error)


def test_probabilities_of_ranges(grid):
    model, mass, x = grid.model, grid.mass, grid.x
    given = mass[:, grid.within(33, 71)]
    found = model.probability({x: ts.between(33, 71), grid.g: {0, 2}})
    assert found == pytest.approx(given[[0, 2]].sum(), abs=grid.error)
    found = model.probability({x: ts.between(50, None)}, {x: ts.between(33, 71), grid.g: 1})
    assert found == pytest.approx(
        mass[1, grid.within(50, 71)].sum() / given[1].sum(), abs=grid.error
    )
    found = model.marginal([grid.c, grid.g], {x: ts.between(33, 71)})
    np.testing.assert_allclose(found, given.sum(1).T / given.sum(), atol=grid.error)
    assert model.probability({x: ts.between(0, 10)}, {x: ts.between(20, 30)}) == 0
    assert model.probability({x: ts.between(0, 60)}, {x: 52}) == pytest.approx(1)
    expected = mass[:, grid.values == 52].sum() if grid.whole else 0
    assert model.probability({x: 52}) == pytest.approx(expected, rel=1e-6)


def test_a_narrow_range_is_sampled_within_its_ends(grid):
    for count in (1000, 3000):
        drawn = pd.DataFrame(grid.model.sample(count, {grid.x: ts.between(55, 61)}, seed=0))
        inside = grid.within(55, 61)
        chances = grid.mass[:, inside].sum(axis=(0, 2))
        below = (drawn[grid.x].to_numpy()[:, None] <= grid.values[inside]).mean(axis=0)
        assert drawn[grid.x].between(55, 61).all()
        np.testing.assert_allclose(below, chances.cumsum() / chances.sum(), atol=2 / count**0.5)
        fixed = pd.DataFrame(grid.model.sample(count, {grid.x: 52}, seed=0))
        assert (fixed[grid.x] == 52).all()


def test_predicted_and_imputed_numbers(grid):
    rows = grid.table([0, 2], np.nan, [0, 1])
    chances = grid.mass[[0, 2], :, [0, 1]]
    chances /= chances.sum(axis=1, keepdims=True)
    prediction, means = grid.model.predict(grid.x, rows), chances @ grid.values
    np.testing.assert_allclose(prediction.mean, means, atol=0.3)
    np.testing.assert_allclose(prediction.probabilities.sum(axis=1), 1)
    assert prediction.probabilities.shape[1] == len(prediction.labels)
    spreads = np.sqrt(chances @ grid.values**2 - means**2)
    np.testing.assert_allclose(prediction.std, spreads, rtol=0.1)
    for q, found in zip([0.3, 0.9], prediction.quantile([0.3, 0.9]).T, strict=True):
        np.testing.assert_allclose(found, grid.values[(chances.cumsum(1) < q).sum(1)], atol=0.1)
    at_mode = np.exp(grid.model.log_prob(grid.table([0, 2], prediction.mode, [0, 1])))
    assert (
        at_mode * grid.step >= (1 - grid.slack) * grid.mass[[0, 2], :, [0, 1]].max(axis=1)
    ).all()
    expected = np.round(prediction.mean) if grid.whole else prediction.mean
    np.testing.assert_allclose(grid.model.impute(rows)[grid.x], expected, atol=1e-6)


def test_drawn_numbers_follow_the_conditional(grid):
    drawn = grid.model.impute(grid.table(np.full(4000, 2), np.nan, 1), draw=True, seed=0)[grid.x]
    below = np.searchsorted(np.sort(drawn), grid.values, side="right") / 4000
    chances = grid.mass[2, :, 1]
    np.testing.assert_allclose(below, chances.cumsum() / chances.sum(), atol=0.03)


def test_an_imputed_number_fits_the_imputed_labels(grid):
    filled = grid.model.impute(grid.table(np.nan, np.nan, 1))
    assert filled[grid.g][0] == grid.mass[:, :, 1].sum(axis=1).argmax()
    assert filled[grid.x][0] == pytest.approx(grid.model.predict(grid.x, filled).mean[0], abs=0.5)


def test_surprise_is_the_mass_of_values_no_likelier(grid):
    picks = np.searchsorted(grid.values, [5, 21, 38, 47, 66, 90])
    found = grid.model.surprise(grid.table(0, grid.values[picks], 1))
    chances = grid.mass[0, :, 1] / grid.mass[0, :, 1].sum()
    expected = [chances[chances <= chances[i] * (1 + 1e-9)].sum() for i in picks]
    np.testing.assert_allclose(np.exp(-found[grid.x]), expected, atol=5e-3 + grid.slack)
    far = grid.model.surprise(grid.table(0, [200, 300, 400], 1))[grid.x]
    assert far.is_monotonic_increasing and far[0] > 6 and far.nunique() == 3


def test_the_most_probable_row_scores_highest(grid):
    for low, high in [(-300, 500), (70, 75)]:
        best = grid.model.most_probable({grid.x: ts.between(low, high)})
        assert low <= best[grid.x] <= high
        highest = grid.mass[:, grid.within(low, high)].max() / grid.step
        assert np.exp(grid.model.log_prob(best))[0] >= (1 - grid.slack) * highest


def test_mutual_information_with_a_number(grid):
    joint = grid.mass.sum(axis=2)
    joint = joint[:, joint.min(axis=0) > 1e-30]
    expected = (joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum()
    for pair in ([grid.g, grid.x], [grid.x, grid.g]):
        assert grid.model.mutual_information(*pair) == pytest.approx(expected, abs=5e-3)


def test_a_far_value_gives_every_query_one_answer(grid):
    model, given = grid.model, {grid.x: 10**9}
    (expected,) = model.posteriors(given)[grid.g]
    np.testing.assert_allclose(model.marginal([grid.g], given), expected)
    np.testing.assert_allclose(model.marginal([grid.g, grid.c], given).sum(axis=1), expected)
    assert model.probability({grid.g: {0, 1}}, given) == pytest.approx(expected[:2].sum())


def test_saved_models_keep_their_numbers(grid, tmp_path):
    grid.model.save(tmp_path / "model.npz")
    rows = grid.table([0, 1, 2], [-5, 50, 1000], 1)
    np.testing.assert_array_equal(
        ts.load(tmp_path / "model.npz").log_prob(rows), grid.model.log_prob(rows)
    )


def test_a_mixture_scores_values_as_its_members_do():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    data = pd.DataFrame(
        {
            "x": x,
            "y": np.round(x + rng.normal(size=1500), 2),
            "n": rng.poisson(200 + 30 * np.tanh(x)),
        }
    )
    members = [ts.fit_spn(data), ts.fit_graphical(data), ts.fit_latent(data, states=2)]
    assert list(members[0].categories) == ["n"]
    mixture, rows = ts.Mixture(members, [2, 1, 1]), data[:50].mask(rng.random((50, 3)) < 0.3)
    expected = mixture.weights @ [np.exp(member.log_prob(rows)) for member in members]
    np.testing.assert_allclose(np.exp(mixture.log_prob(rows)), expected, rtol=1e-9)
    event = {"y": ts.between(-0.5, 0.25), "n": ts.between(190, 207)}
    expected = mixture.weights @ [member.probability(event) for member in members]
    assert mixture.probability(event) == pytest.approx(expected, rel=1e-9)
    drawn = mixture.sample(2000, event, seed=0)
    assert drawn["y"].between(-0.5, 0.25).all() and drawn["n"].between(190, 207).all()
    assert drawn.dtypes.equals(data.dtypes) and drawn["y"].equals(drawn["y"].round(2))
    assert mixture.impute(rows).notna().all(axis=None)
    np.testing.assert_array_equal(mixture.surprise(rows).isna(), rows.isna())
    assert -0.5 <= mixture.most_probable(event)["y"] <= 0.25


def test_mutual_information_of_two_gaussian_columns():
    model = ts.SPN(Gaussian([0, 1], [0, 0], [[1, 0.6], [0.6, 1]]))
    assert model.mutual_information(0, 1) == pytest.approx(-0.5 * np.log(1 - 0.36), abs=5e-3)
    with pytest.raises(ValueError, match=r"column 0 is real-valued.*predict"):
        model.marginal([0])


def test_dates_are_predicted_as_dates():
    days = np.random.default_rng(0).integers(730, size=2000)
    data = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    model = ts.fit_graphical(data.assign(late=days > 365))
    prediction = model.predict("day", {"late": True})
    assert abs(prediction.mean[0] - np.datetime64("2021-07-02")) < np.timedelta64(15, "D")
    spring = ts.between(pd.Timestamp("2020-03-01"), pd.Timestamp("2020-05-12"))
    assert model.probability({"day": spring}) == pytest.approx(0.1, abs=0.02)
    assert spring.low <= model.most_probable({"day": spring})["day"] <= spring.high


@pytest.mark.parametrize("fit", [ts.fit, ts.fit_latent, ts.fit_spn])
def test_a_wild_cell_moves_no_imputed_number(fit):
    rng = np.random.default_rng(0)
    group = rng.integers(2, size=4000)
    frame = pd.DataFrame({"group": group, "x": np.append(1e8, rng.normal(4 * group[1:]))})
    filled = fit(frame).impute(pd.DataFrame({"group": [0, 1], "x": np.nan}))
    np.testing.assert_allclose(filled["x"], [0, 4], atol=0.15)
