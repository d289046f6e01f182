"""Queries as users bring them: on frames with text, with holes as outcomes, and with mistakes."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treesketch as ts
from latent_reference import random_latent_tree
from query_reference import FITS, enumerated


def mixed(data, **options):
    return ts.Mixture([ts.fit_graphical(data, **options), ts.fit_spn(data, **options)])


every_fit = pytest.mark.parametrize("fit", [*FITS.values(), mixed])


@pytest.fixture(scope="module")
def towns():
    town = np.repeat(["Leeds", "York", "Hull", "Bath"], [200, 200, 200, 400])
    size = pd.Categorical(np.resize(["S", "M", "M", "L"], 1000), ["S", "M", "L"], ordered=True)
    return pd.DataFrame(
        {"town": town, "side": np.where(town == "Bath", "south", "north"), "size": size}
    )


@pytest.fixture(scope="module")
def model(towns):
    return ts.fit_graphical(towns)


@every_fit
def test_fills_fit_together(fit, towns):
    for frame in (towns, towns[["side", "size", "town"]]):
        filled = fit(frame).impute({})
        assert (filled["town"] == "Bath") == (filled["side"] == "south")


def test_siblings_under_a_hidden_state_fit_together():
    towns = np.eye(4).reshape(1, 4, 4, 1)
    sides = np.eye(2)[[0, 0, 0, 1]].reshape(1, 4, 2, 1)
    top = np.reshape([0.2, 0.2, 0.2, 0.4], (1, 1, 1, 4))
    for tables in ([top, towns, sides], [top, sides, towns]):
        model = ts.LatentTree([(0, 1), (0, 2)], tables)
        assert np.isfinite(model.log_prob(model.impute(np.full((40, 3), np.nan)))).all()


@pytest.mark.parametrize("states", [1, 3])
def test_most_probable_among_too_many_rows_to_score(states):
    for seed in range(4):
        model = random_latent_tree(np.random.default_rng(seed), [2] * 11 + [3, 3], [states] * 13)
        distribution = enumerated(model)
        for queried in (model, ts.Mixture([model, model])):
            best = tuple(queried.most_probable().values())
            assert distribution[best] == pytest.approx(distribution.max())


def test_no_single_change_improves_the_most_probable_row_of_a_wide_model():
    model = random_latent_tree(np.random.default_rng(0), [3] * 300, [2] * 300)
    best = model.most_probable({7: 1})
    assert best[7] == 1
    assert max(value for k, value in model.surprise(best).items() if k != 7) == 0


@pytest.mark.parametrize("kind", [lambda frame: frame, pl.from_pandas, pa.table])
def test_surprise_comes_in_the_kind_of_table_that_went_in(model, kind):
    rows = pd.DataFrame(
        {"side": ["south", "north"], "town": ["York", "York"], "size": ["M", None]}, index=[7, 3]
    )
    table = kind(rows)
    found = model.surprise(table)
    assert type(found) is type(table)
    assert np.asarray(found["side"])[0] > 4 and np.asarray(found["side"])[1] == 0
    assert np.isnan(np.asarray(found["size"], dtype=float)[1])
    assert model.surprise(rows).index.tolist() == [7, 3]


def test_predict_takes_a_frame_without_its_column(model, towns):
    prediction = model.predict("side", towns.drop(columns="side"))
    assert prediction.labels.tolist() == ["north", "south"]
    assert prediction.mode.tolist() == towns["side"].tolist()
    with pytest.raises(AttributeError, match="'side' holds labels"):
        prediction.quantile(0.5)


def test_an_array_of_values_is_a_set(model, towns):
    expected = model.probability({"town": {"Leeds", "York"}})
    first, keys = towns["town"][:300], {"Leeds": 1, "York": 2}.keys()
    for values in (first, first.unique(), pl.Series(["Leeds", "York"]), keys):
        assert model.probability({"town": values}) == expected
        assert model.predict("side", {"town": values}).mode.tolist() == ["north"]


def test_the_size_of_a_sample_is_judged_by_its_dtype(monkeypatch):
    monkeypatch.setattr("treesketch._util.runtime.memory_size", lambda *_: 2**29)
    model = ts.fit_graphical(np.eye(4, dtype=np.int64))
    with pytest.raises(ValueError, match="n=10000000 rows would take"):
        model.sample(10**7)


def test_a_range_follows_the_order_of_categories(model):
    assert model.probability({"size": ts.between("S", "M")}) == pytest.approx(0.75, abs=0.01)
    both = model.probability({"size": ts.between("M", None)}, {"size": ts.between(None, "M")})
    assert both == pytest.approx(2 / 3, abs=0.01)


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, conditions: model.probability(conditions),
        lambda model, conditions: model.probability({}, conditions),
        lambda model, conditions: model.sample(1, conditions),
        lambda model, conditions: model.marginal("side", conditions),
        lambda model, conditions: model.predict("side", conditions),
        lambda model, conditions: model.most_probable(conditions),
    ],
)
@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        (lambda: {"town": set()}, "'town'.*empty"),
        (lambda: {"size": ts.between("L", "S")}, "'size'.*(reversed|swap)"),
        (lambda: {"town": ts.between("Bath", "York")}, "'town'.*order"),
        (lambda: {"town": {"York", "Rome"}}, "'town'.*'Rome'"),
        (lambda: {"city": {"York"}}, "'city', which is not a column"),
    ],
)
def test_bad_conditions_are_named(model, ask, conditions, message):
    with pytest.raises(ValueError, match=f"(?i){message}"):
        ask(model, conditions())


def test_impossible_conditions_and_rows_are_refused():
    copy = np.eye(3).reshape(3, 1, 3, 1)
    tree = ts.LatentTree([(0, 1), (1, 2)], [np.full((1, 1, 3, 1), 1 / 3), copy, copy])
    for model in (tree, ts.Mixture([tree, tree]), tree.to_ttns()):
        for given in ({0: {0, 1}, 2: 2}, {0: {0, 1}, 2: ts.between(5, 6)}):
            assert model.probability(given) == 0
            for ask in (model.most_probable, lambda g, model=model: model.probability({1: 0}, g)):
                with pytest.raises(ValueError, match="impossible"):
                    ask(given)
        rows = [[0, 0, 0], [1, 1, np.nan], [0, np.nan, 1]]
        for ask in (model.impute, lambda rows, model=model: model.predict(1, rows)):
            with pytest.raises(ValueError, match="row 2 is impossible"):
                ask(rows)


def test_a_rare_condition_is_met_without_rejection():
    width = 200
    coin = np.reshape([[0.98, 0.01, 0.01]] * 3, (3, 1, 3, 1))
    model = ts.LatentTree([(k - 1, k) for k in range(1, width)], [coin[:1]] + [coin] * (width - 1))
    rows = model.sample(2000, {k: {1, 2} for k in range(width)}, seed=0)
    assert rows.min() == 1 and rows.mean() == pytest.approx(1.5, abs=0.01)


@pytest.fixture(scope="module")
def survey():
    """Those who walk have no car, and a tenth of all skip the question about walking."""
    rng = np.random.default_rng(0)
    walks = rng.random(3000) < 0.3
    car = np.where(walks, None, rng.choice(["Fiat", "Ford"], 3000, p=[0.3, 0.7]))
    travel = np.where(rng.random(3000) < 0.1, None, np.where(walks, "foot", "road"))
    miles = np.where(walks, np.nan, rng.gamma(4, 25, 3000))
    return pd.DataFrame({"car": car, "travel": travel, "miles": miles})


@every_fit
def test_holes_as_outcomes(fit, survey):
    model = fit(survey, missing="outcome")
    assert model.probability({"car": None}) == pytest.approx(0.3, abs=0.03)
    assert model.probability({"car": {None, "Fiat"}}) == pytest.approx(0.51, abs=0.03)
    drawn = model.sample(500, {"car": None}, seed=0)
    assert drawn["car"].isna().all() and drawn["miles"].isna().mean() > 0.9
    assert model.predict("car", {"travel": "foot"}).mode.tolist() == [None]
    assert model.most_probable({"travel": "foot"})["miles"] is None
    assert model.most_probable({"miles": None})["miles"] is None
    assert model.sample(5, {"miles": None})["miles"].isna().all()
    np.testing.assert_array_equal(model.surprise(survey).isna(), survey.isna())

    asked = survey["travel"].isna()
    for draw in (False, True):
        filled = model.impute(survey, draw=draw, seed=0)
        assert filled.notna().all(axis=None)
        pd.testing.assert_frame_equal(filled.mask(survey.isna()), survey.mask(survey.isna()))
        assert ((filled["travel"] == "foot") == survey["car"].isna())[asked].mean() > 0.9


def test_a_hole_that_never_occurred_is_refused_as_an_outcome(survey):
    model = ts.fit_graphical(survey.dropna(subset="travel"), missing="outcome")
    for ask in (model.probability, model.most_probable, lambda given: model.sample(1, given)):
        with pytest.raises(ValueError, match="a hole in column 'travel', which had none"):
            ask({"travel": None})


@pytest.mark.parametrize("hole", [None, np.nan, pd.NA, pd.NaT])
def test_every_spelling_of_a_hole_asks_for_one(hole):
    frame = pd.DataFrame({"children": pd.array([0, 1, 2, None] * 50), "town": list("abcd") * 50})
    model = ts.fit_graphical(frame, missing="outcome")
    assert model.probability({"town": "d"}, {"children": hole}) > 0.95
    assert model.probability({"children": [hole, 0]}) == pytest.approx(0.5, abs=0.01)


def test_wrong_kinds_of_argument_are_named(model, towns):
    with pytest.raises(TypeError, match="draw is"):
        model.impute(towns, np.array([0, 1]))
    with pytest.raises(ValueError, match="q is 'median'"):
        model.predict("side").quantile("median")
    with pytest.raises(TypeError, match="members is"):
        ts.Mixture(model)
    with pytest.raises(TypeError, match="weights is 'equal'"):
        ts.Mixture([model], "equal")
    with pytest.raises(TypeError, match="tables is 3"):
        ts.LatentTree([(0, 1)], 3)


def test_a_notebook_can_complete_the_entries_of_a_report(model):
    assert {"rows", "seconds"} <= set(dir(model.report))


def test_tables_print_readably_and_escape_text():
    nasty = "<script>$x$\n"
    frame = pd.DataFrame({nasty: [nasty, "b"] * 30, "n": np.linspace(0, 1, 60)})
    model = ts.fit_graphical(frame)
    prediction = model.predict(nasty, frame)
    for shown in (model, prediction, model.report, ts.model.Report(**{nasty: [nasty]})):
        page = shown._repr_html_()
        assert page.startswith("<table") and "<script" not in page
    assert "&lt;script&gt;" in model._repr_html_()
    lines = repr(prediction).splitlines()
    assert len(lines) == 23 and lines[-1] == "... and 40 more"
    assert repr(model.predict("n")).splitlines()[1].split() == [
        "row",
        "mode",
        "mean",
        "std",
        "5%",
        "95%",
    ]
