import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treesketch as ts
from spn.networks import all_rows, density, hidden_markov_chain, random_root, with_holes
from treesketch import _core
from treesketch.spn import Gaussian, Product, Sum


@pytest.fixture(scope="module")
def chain_rows():
    return ts.SPN(hidden_markov_chain(10)).sample(4000, seed=0)


def mixed_frame(rows, seed):
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=rows)
    frame = pd.DataFrame(
        {
            "species": np.array(["fir", "oak", "yew"])[kind],
            "height": rng.normal(10 * kind, 1),
            "flowers": (kind == 1) ^ (rng.random(rows) < 0.05),
            "age": np.rint(rng.normal(300 * kind, 20)),
        }
    )
    return frame.assign(
        **{name: frame[name].mask(rng.random(rows) < 0.1) for name in ("species", "height")}
    )


@pytest.mark.parametrize("holes", [0, 0.2])
@pytest.mark.parametrize("seed", range(6))
def test_random_networks_are_recovered(seed, holes):
    rng, sizes = np.random.default_rng(seed), [2, 3, 2, 14]
    truth = ts.SPN(random_root(rng, sizes, depth=4))
    data = with_holes(truth.sample(30_000, seed=0), rng, holes)
    model = ts.fit_spn(data, categories=dict(enumerate(sizes)))
    assert density(model.root, all_rows(sizes)).sum() == pytest.approx(1)
    assert ts.total_variation(truth, model).value < 0.05


@pytest.mark.parametrize("size", [2, 3])
def test_a_markov_chain_is_cut_at_its_middle(size):
    rng = np.random.default_rng(0)
    moves = (rng.random((30_000, 15)) < 0.2) * rng.integers(1, size, size=(30_000, 15))
    data = (rng.integers(size, size=(30_000, 1)) + moves.cumsum(axis=1)) % size
    model = ts.fit_spn(data[:20_000], trees=1)
    sides = {factor.scope for factor in model.root.children[0].children}
    assert sides == {tuple(range(7)), (7,), tuple(range(8, 15))}
    entropy = np.log(size) - 14 * (0.8 * np.log(0.8) + 0.2 * np.log(0.2 / (size - 1)))
    assert model.log_prob(data[20_000:]).mean() > -entropy - 0.1


def test_independent_groups_become_factors():
    coins = np.random.default_rng(0).integers(2, size=(2000, 3))
    root = ts.fit_spn(coins[:, [0, 1, 0, 2, 1]], trees=1).root
    assert isinstance(root, Product)
    assert sorted(child.scope for child in root.children) == [(0, 2), (1, 4), (3,)]


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas, pa.Table.from_pandas])
def test_labels_reals_and_holes_together(convert):
    train, test = convert(mixed_frame(1500, 0)), convert(mixed_frame(1000, 1))
    model = ts.fit_spn(train)
    assert model.report.real_columns == ["height", "age"]
    assert type(model.sample(3)) is type(train)
    # The distribution that made the rows scores about -7.0.
    assert model.log_prob(test).mean() > -7.25
    assert model.marginal(["species"], given={"height": 19.5})[2] > 0.95
    assert model.impute({"species": "oak"})["height"] == pytest.approx(10, abs=0.5)


def test_jointly_normal_columns_become_one_leaf_and_curved_ones_do_not():
    rng = np.random.default_rng(0)
    data = rng.normal(size=(5000, 6)) @ rng.normal(size=(6, 6))
    np.testing.assert_allclose(ts.fit_spn(data).root.covariance, np.cov(data.T), atol=0.05)
    data[:, 0] += data[:, 1] ** 2
    assert ts.fit_spn(data).k > 0


def test_a_lone_real_column_may_be_a_mixture():
    rng = np.random.default_rng(0)
    assert ts.fit_spn(rng.normal(8 * rng.integers(2, size=(5000, 1)))).e == 2
    assert ts.fit_spn(rng.normal(size=(5000, 1))).e == 1


def test_a_gaussian_on_a_spike_is_no_narrower_than_rounding():
    rng = np.random.default_rng(0)
    amounts = np.where(rng.random(5000) < 0.8, 0, np.rint(rng.normal(5000, 300, 5000)))
    model = ts.fit_spn(
        amounts[:, None], ts.SPN(Sum([Gaussian(0, 0, 1), Gaussian(0, 1, 1)], [0.5, 0.5]))
    )
    assert np.exp(model.log_prob([0])[0]) == pytest.approx(1.1, abs=0.15)


@pytest.mark.parametrize(
    "data", [[[0, 1, 2]], [[0], [1], [1]], [[7, 0], [7, 1]] * 20, [[np.nan, 1], [0, np.nan]] * 20]
)
def test_one_row_one_column_a_constant_column_and_no_complete_row(data):
    model = ts.fit_spn(np.array(data))
    assert model.marginal(model.columns).sum() == pytest.approx(1)
    assert np.isfinite(model.log_prob(data)).all()


@pytest.mark.parametrize(
    "column", [[0.5] * 20, [0.0] * 20, [np.nan] * 20, [1e12 + 0.5] * 19 + [1e12]]
)
def test_degenerate_real_columns(column):
    data = np.c_[column, np.arange(20) / 7, np.arange(20) / 7]
    assert np.isfinite(ts.fit_spn(data, continuous=True).log_prob(data)).all()


def test_a_declared_category_that_never_occurs_is_possible(chain_rows):
    model = ts.fit_spn(chain_rows, categories=3)
    assert 0 < model.marginal([4])[2] < 0.01
    with pytest.raises(ValueError, match="column 0 has the value 5"):
        model.log_prob([5] * 10)


def test_labels_are_not_indices(chain_rows):
    plain, shifted = ts.fit_spn(chain_rows), ts.fit_spn(chain_rows + 1)
    np.testing.assert_array_equal(plain.log_prob(chain_rows), shifted.log_prob(chain_rows + 1))
    assert set(np.unique(shifted.sample(50))) == {1, 2}


def test_counts_equal_repetition_and_weights_have_no_scale(chain_rows):
    rows, counts = np.unique(chain_rows, axis=0, return_counts=True)
    repeated = ts.fit_spn(rows.repeat(counts, axis=0)).log_prob(rows)
    np.testing.assert_allclose(ts.fit_spn(rows, counts=counts).log_prob(rows), repeated, 1e-7)
    weights = np.where(chain_rows[:, 0], 3.0, 1.0)
    light, heavy = (ts.fit_spn(chain_rows, weights=scale * weights) for scale in (1, 1024))
    assert light.signature() == heavy.signature()
    assert light.marginal([0])[1] == pytest.approx(0.75, abs=0.02)


def test_one_seed_gives_one_model_on_any_threads_and_instructions(chain_rows):
    data = np.tile(with_holes(chain_rows, np.random.default_rng(0), 0.1), (5, 3))
    alone = ts.fit_spn(data, threads=1)
    assert ts.fit_spn(data, threads=3).signature() == alone.signature()
    assert ts.fit_spn(data, seed=1).signature() != alone.signature()
    active = _core.active_level()
    for level in _core.supported_levels():
        _core.use_level(level)
        scores = ts.fit_spn(data).log_prob(data[:100])
        _core.use_level(active)
        np.testing.assert_allclose(scores, alone.log_prob(data[:100]), 1e-9)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"trees": 0}, ValueError),
        ({"smoothing": -1}, ValueError),
        ({"iterations": 1.5}, TypeError),
        ({"warm_start": True}, ValueError),
        ({"structure": "(f1,{1})"}, TypeError),
    ],
)
def test_bad_options_are_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        ts.fit_spn(np.zeros((4, 1)), **options)


def test_values_beyond_the_range_of_variances_are_refused():
    with pytest.raises(ValueError, match=r"column 0.*Rescale"):
        ts.fit_spn(np.array([[0.5], [1e200]]), ts.SPN(Gaussian(0, 0, 1)))


def test_continuous_false_keeps_many_numbers_as_labels():
    data = np.random.default_rng(0).integers(80, size=(600, 2))
    assert ts.fit_spn(data).report.real_columns == [0, 1]
    assert len(ts.fit_spn(data, continuous=False).categories[0]) == 80


def test_a_warm_start_refuses_reordered_labels():
    frame, reordered = mixed_frame(200, 0), {"species": ["yew", "oak", "fir"]}
    with pytest.raises(ValueError, match="reorders the labels of column 'species'"):
        ts.fit_spn(frame, ts.fit_spn(frame), warm_start=True, categories=reordered)


def test_text_given_for_a_real_column_is_refused_by_its_name():
    with pytest.raises(ValueError, match="column 'height' has the value 'tall'"):
        ts.fit_spn(mixed_frame(200, 0)).marginal("species", given={"height": "tall"})
