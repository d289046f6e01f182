"""A number column's own distribution, against sums, integrals and its own draws."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from treesketch._util.runtime import using_threads
from treesketch.storage import read_schema, schema_header
from treesketch.table import CellMap, between, coarsened, finest, read_dataset
from treesketch.table.number_sample import rows_to_sample
from treesketch.table.parts import Part

RNG = np.random.default_rng(0)
WHOLE = {
    "ages": RNG.poisson(40, 3000),
    "spiky": np.where(RNG.random(3000) < 0.9, 0, RNG.integers(100, 5000, 3000)),
    "tens": 3 + 10 * RNG.integers(-60, 60, 500),
    "sentinel": np.where(RNG.random(2000) < 0.1, -999, RNG.integers(1000, size=2000)),
    "few": RNG.choice([1, 2, 5], 100),
    "three rows": np.array([4, 9, 30]),
    "constant": np.full(20, 7),
}
REAL = {
    "normal": RNG.normal(size=3000),
    "skewed": RNG.lognormal(size=500),
    "zeros": np.maximum(RNG.normal(size=2000), 0),
    "two bumps": RNG.normal(size=1000) + 50 * RNG.integers(2, size=1000),
}


class Column:
    """One column, with the probability of each cell taken from its rows."""

    def __init__(self, values, most=256, **options):
        data = pd.DataFrame({"x": values})
        self.dataset = coarsened(read_dataset(data, **{"continuous": True} | options), most)
        self.schema, self.numbers = self.dataset.schema, self.dataset.schema.numbers[0]
        codes = self.dataset.rows.codes.unpack()[0]
        self.cells = np.bincount(codes, minlength=self.numbers.size) / len(codes)

    def score(self, values):
        rows = self.schema.encode(self.schema.read(pd.DataFrame({"x": values})))
        return rows.scored(np.log(self.cells)[rows.codes.unpack()[0]])

    def probability(self, *conditions):
        return self.cells @ self.schema.condition(0, *conditions).weights

    def draw(self, size, condition=None):
        rng, found = np.random.default_rng(1), self.schema.condition(0, condition)
        chances = self.cells * found.weights
        cells = rng.choice(len(chances), size, p=chances / chances.sum())
        return self.numbers.grid.part(found.within.draw(cells, rng)).values


@pytest.mark.parametrize("most", [256, 8])
@pytest.mark.parametrize("name", WHOLE)
def test_whole_numbers_agree_with_enumeration(name, most):
    column, grid = Column(WHOLE[name], most), np.arange(-60_000, 60_000)
    chances = np.exp(column.score(grid))
    assert chances.sum() == pytest.approx(1, abs=1e-8)
    assert chances.min() > 0
    for low, high in [(2, 40), (-5, 4), (37.5, 1000), (None, 3), (60, None)]:
        inside = (grid >= (low or -np.inf)) & (grid <= (high or np.inf))
        assert column.probability(between(low, high)) == pytest.approx(
            chances[inside].sum(), abs=1e-9
        )
    assert column.probability({3, 5, 43}) == pytest.approx(
        chances[np.isin(grid, [3, 5, 43])].sum(), abs=1e-9
    )
    assert column.probability(between(0, 40), between(5, 90)) == column.probability(between(5, 40))

    numbers, cells = column.numbers, column.cells[None]
    mean = chances @ grid
    spread = np.sqrt(chances @ (grid - mean) ** 2)
    assert numbers.mean(cells)[0] == pytest.approx(mean, abs=1e-3 * spread + 1e-6)
    assert numbers.std(cells)[0] == pytest.approx(spread, rel=0.01, abs=1e-3)
    assert chances[numbers.mode(cells)[0] - grid[0]] == pytest.approx(chances.max())
    for q in (0.213, 0.487, 0.771):
        assert numbers.quantile(cells, q)[0] == grid[np.searchsorted(chances.cumsum(), q)]

    values = np.append(WHOLE[name][:20], WHOLE[name].max() + 2 * numbers.grid.step)
    own = np.exp(column.score(values))
    wanted = [chances[chances <= each * (1 + 1e-9)].sum() for each in own]
    found = numbers.chance_no_likelier(Part(values), cells.repeat(len(values), axis=0))
    assert_allclose(found, wanted, rtol=0.02, atol=1e-8)

    drawn = np.sort(column.draw(20_000))
    assert np.abs(np.searchsorted(drawn, grid, "right") / 20_000 - chances.cumsum()).max() < 0.015


@pytest.mark.parametrize("digits", [None, 2])
@pytest.mark.parametrize("name", REAL)
def test_fractions_have_a_density_that_integrates_to_one(name, digits):
    values = REAL[name] if digits is None else REAL[name].round(digits)
    column = Column(values, 16)
    width = 0.01 if digits else 2e-4
    grid = (np.arange(-int(100 / width), int(200 / width)) + (0 if digits else 0.5)) * width
    masses = np.exp(column.score(grid)) * width
    frequent = np.exp(column.score([0.0]))[0] if name == "zeros" and not digits else 0
    assert masses.sum() + frequent == pytest.approx(1, abs=1e-3)
    inside = (grid > 0.195) & (grid < 1.505)
    assert column.probability(between(0.195, 1.505)) == pytest.approx(
        masses[inside].sum(), abs=1e-3
    )
    assert column.schema.condition(0, 0.37).is_point == (digits is None)
    drawn = column.draw(5000, between(0.195, 1.505))
    assert drawn.min() >= 0.195 and drawn.max() <= 1.505
    assert drawn.mean() == pytest.approx(np.average(grid[inside], weights=masses[inside]), abs=0.02)


@pytest.mark.parametrize("values", [*WHOLE.values(), *REAL.values()])
def test_farther_out_scores_lower_and_stays_finite(values):
    column = Column(values)
    step = column.numbers.grid.step or 0.01
    distances = step * np.array([1, 2, 3, 10, 1e3, 1e6, 1e12, 1e30, 1e200])
    for outward in (values.max() + distances, values.min() - distances):
        scores = column.score(outward)
        assert np.isfinite(scores).all() and (np.diff(scores) < 0).all()


@pytest.mark.parametrize("values", [WHOLE["ages"], REAL["normal"], REAL["skewed"].round(2)])
@pytest.mark.parametrize("ends", [(500, 510), (None, -40), (10**9, None)])
def test_a_range_far_in_a_tail_can_be_drawn_from(values, ends):
    drawn = Column(values).draw(1000, between(*ends))
    assert (ends[0] or -np.inf) <= drawn.min() < drawn.max() <= (ends[1] or np.inf)


def test_a_wild_cell_a_unit_and_an_offset_harm_nothing_else():
    values = REAL["two bumps"].round(2)
    plain = Column(values)
    scores = plain.score(values)
    for wild in (1e8, -1e300, 1e6 / 3):
        column = Column(np.append(values, wild))
        assert column.score(values).mean() == pytest.approx(scores.mean(), abs=0.02)
        assert column.numbers.mean(column.cells[None])[0] == pytest.approx(values.mean(), abs=0.3)
        assert_array_equal(column.draw(1000), column.draw(1000).round(2))
    for scale, offset in [(1e-9, 0), (1000, 0), (1, 1e9)]:
        moved = values * scale + offset if scale < 1000 else np.rint(values * scale)
        # Whole numbers score a probability, and here it lies on every tenth one.
        shift = np.log(scale if scale < 1000 else scale / 10)
        assert_allclose(Column(moved).score(moved) + shift, scores, atol=1e-5)


def test_integers_beyond_a_float_stay_exact():
    small = WHOLE["sentinel"]
    assert_allclose(Column(small + 2**61).score(small + 2**61), Column(small).score(small))
    assert_array_equal(Column(small + 2**61).draw(500) - 2**61, Column(small).draw(500))
    extremes = RNG.choice([-(2**63) + 1, 0, 2**63 - 1, 2**62 + 1], 200)
    assert set(Column(extremes).draw(500)) == set(extremes)


def test_frequent_values_keep_their_share_and_rare_ones_are_not_copied():
    values = np.concatenate([REAL["skewed"], np.zeros(400), np.full(100, 0.1 + 0.2)])
    drawn = Column(values, 8).draw(50_000)
    assert (drawn == 0).mean() == pytest.approx(0.4, abs=0.01)
    assert (drawn == 0.1 + 0.2).mean() == pytest.approx(0.1, abs=0.01)
    assert not np.isin(drawn, REAL["skewed"]).any()
    assert drawn.min() == 0
    salaries = np.append(1000 * RNG.integers(20, 70, 2000), 83_417)
    assert (Column(salaries).draw(200_000) == 83_417).sum() < 3


def test_few_draws_fall_in_a_wide_gap():
    drawn = Column(WHOLE["sentinel"], 4).draw(100_000)
    assert ((drawn > -999) & (drawn < -20)).mean() < 1e-3


def test_a_valley_gets_cells_of_its_own():
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) + 3.5 * rng.choice([-1, 1], 20_000)
    cuts = [label.high for label in Column(values, 16).schema.labels[0][:-1]]
    # With equal masses, only one cut would lie within 2.3 of the middle.
    assert (np.abs(cuts) < 2).sum() >= 3


def test_smoothing_within_cells_beats_the_counts():
    rng = np.random.default_rng(3)
    column, unseen = Column(rng.normal(size=20_000), 32), rng.normal(size=200_000)
    truth = -(unseen**2) / 2 - np.log(2 * np.pi) / 2
    assert (truth - column.score(unseen)).mean() < 0.003  # 256 free pieces would lose 0.0064.


def test_chance_repeats_are_smoothed_and_true_spikes_are_kept():
    rng = np.random.default_rng(0)
    prices, unseen = (rng.lognormal(1, 0.6, size).round(2) for size in (3000, 100_000))
    truth = -((np.log(unseen) - 1) ** 2) / 0.72 - np.log(unseen * 0.6 * np.sqrt(2 * np.pi))
    assert (truth - Column(prices, 16).score(unseen)).mean() < 0.02
    prices[::4] = prices[::4].round(1)
    tenths = Column(prices, 16).draw(50_000) * 10
    assert np.isclose(tenths, tenths.round()).mean() == pytest.approx(0.325, abs=0.05)


def test_counts_equal_repetition():
    values, counts = REAL["skewed"].round(1), RNG.integers(4, size=500)
    repeated = read_dataset(np.repeat(values, counts)[:, None])
    assert read_dataset(values[:, None], counts=counts).schema == repeated.schema


def test_cells_of_any_two_resolutions_have_a_common_refinement():
    data = pd.DataFrame({"x": REAL["normal"], "n": WHOLE["ages"], "word": list("abc") * 1000})
    data = data.mask(RNG.random(data.shape) < 0.1)
    for missing in ("unobserved", "outcome"):
        whole = read_dataset(data, missing=missing)
        datasets = [coarsened(whole, most) for most in (7, 20)]
        fine = finest([dataset.schema for dataset in datasets])
        rows = fine.encode(fine.read(data))
        for dataset in datasets:
            cells = CellMap(fine, dataset.schema)
            coarse = cells.coarsen(rows)
            for wanted in (dataset.rows, dataset.schema.encode(fine.read(data))):
                assert_array_equal(coarse.codes.unpack(), wanted.codes.unpack())
                assert_allclose(coarse.log_within, wanted.log_within, atol=1e-9)
    refined = cells.refine(coarse, fine.blank(len(data)), RNG)
    assert_array_equal(cells.coarsen(refined).codes.unpack(), coarse.codes.unpack())
    with pytest.raises(ValueError, match="cells of column 'x'"):
        finest([fine, read_dataset(data[9:], missing="outcome").schema])


def test_a_label_is_the_condition_for_its_cell():
    for values, most in itertools.product(
        [WHOLE["spiky"], REAL["zeros"], REAL["skewed"].round(2)], [256, 6]
    ):
        schema = Column(values, most).schema
        weights = np.array([schema.condition(0, label).weights for label in schema.labels[0]])
        assert_allclose(weights, np.eye(len(weights)), atol=0.1)


def test_what_each_column_becomes():
    rng = np.random.default_rng(0)
    zips = rng.choice(10**5, 400, replace=False)[rng.integers(400, size=4000)]
    frame = pd.DataFrame(
        {
            "word": rng.choice(list("abc"), 4000),
            "two": rng.choice([0.5, 1.5], 4000),
            "small": rng.integers(1, 6, 4000),
            "age": rng.integers(18, 90, 4000),
            "zip": zips,
            "region": (zips % 9).astype(str),
            "price": rng.random(4000).round(2),
            "blank": np.nan,
        }
    )
    assert read_dataset(frame).schema.summary() == {
        "word": "labels (3)",
        "two": "labels (2)",
        "small": "labels (5)",
        "age": "numbers (72 cells, step 1)",
        "zip": f"codes ({len(set(zips))})",
        "region": "labels (9)",
        "price": "numbers (101 cells, step 0.01)",
        "blank": "always missing",
    }

    def numbers(data, **options):
        schema = read_dataset(data, **options).schema
        return [schema.columns[k] for k in schema.quantities]

    assert numbers(frame, continuous=["small", "two"]) == ["two", "small", "age", "price"]
    assert numbers(frame, continuous=True) == ["two", "small", "age", "price"]
    assert numbers(frame, continuous=False) == []
    assert numbers(frame, categories={"age": range(100)}) == ["price"]
    array = np.stack([frame.age, np.arange(4000), frame.price], axis=1)
    assert numbers(array) == [1, 2]
    with pytest.raises(
        ValueError, match=r"column 'word' has the value .[abc]., which is not a number"
    ):
        read_dataset(frame, continuous="word")
    with pytest.raises(ValueError, match="missing is 'drop'"):
        read_dataset(frame, missing="drop")


def test_a_column_that_the_sample_misses_still_gets_cells():
    values = np.full((400_000, 1), np.nan)
    unsampled = np.setdiff1d(np.arange(900), rows_to_sample(*values.shape))
    values[unsampled, 0] = RNG.normal(size=len(unsampled))
    assert read_dataset(values).schema.ordered_sizes[0] > 50


def test_shades_of_grey_get_a_cell_each():
    pixels = np.where(RNG.random((3000, 3)) < [0, 0.99, 1], 0, RNG.integers(256, size=(3000, 3)))
    schema = read_dataset(pixels.astype(np.uint8), continuous=True).schema
    assert schema.sizes.tolist() == [len(set(column)) for column in pixels.T]
    assert schema.labels[0] == tuple(range(256))
    assert schema.ordered_sizes.tolist() == schema.sizes.tolist()


def test_small_whole_numbers_are_labels_that_take_any_number():
    column = Column(WHOLE["few"], continuous=None)
    assert column.schema.labels == ((1, 2, 5),) and column.dataset.rows.log_within is None
    grid = np.arange(-1000, 1000)
    chances = np.exp(column.score(grid))
    assert_array_equal(column.score([1, 2, 5]), np.log(column.cells))
    assert chances.min() > 0 and chances[~np.isin(grid, [1, 2, 5])].sum() < 1e-7
    assert column.score([40]) > column.score([400])
    assert column.probability(between(2, 7)) == pytest.approx(column.cells[1:].sum())


@pytest.mark.parametrize(
    ("k", "condition", "message"),
    [
        (0, set(), "'x' is empty"),
        (0, between(2, 1), "reversed"),
        (0, "tall", "'tall', which is not a number"),
        (0, between(np.nan, 1), "None for an open end"),
        (0, np.inf, "infinite"),
        (0, [1, None], "missing='outcome'"),
        (1, between("a", "b"), "no order"),
        (1, {"a", "z"}, "'z', which the model has not seen"),
        (2, between("L", "S"), "reversed"),
    ],
)
def test_bad_conditions_are_named(k, condition, message):
    sizes = pd.Categorical(list("SML") * 10, list("SML"), ordered=True)
    frame = pd.DataFrame({"x": RNG.random(30), "word": list("abc") * 10, "size": sizes})
    schema = read_dataset(frame).schema
    assert schema.condition(2, between("M", None)).weights.tolist() == [0, 1, 1]
    with pytest.raises(ValueError, match=message):
        schema.condition(k, condition)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f4", "f8"])
def test_cells_are_those_of_a_plain_search(dtype, level):
    values = np.abs(RNG.normal(size=(1100, 19)) * 50).astype(dtype)
    for array in (values, np.asfortranarray(values), values[::-1, ::2]):
        dataset = read_dataset(array, continuous=range(1, array.shape[1]))
        for k, numbers in dataset.schema.quantities.items():
            highs = [getattr(label, "high", label) for label in numbers.labels[:-1]]
            wanted = np.searchsorted(np.array(highs, float), array[:, k].astype(float))
            assert_array_equal(dataset.rows.codes.unpack()[k], wanted)


def made_up_column(rng):
    """Of any size, shape, scale and step, with frequent values and wild ones."""
    size = int(rng.choice([1, 2, 3, 5, 12, 40, 300, 3000]))
    shapes = [rng.normal, rng.exponential, rng.standard_cauchy, rng.uniform, rng.lognormal]
    values = shapes[rng.integers(5)](size=size) * rng.choice([-1, 1, 1, 30, 1e4])
    if rng.random() < 0.6:
        values = values.round(rng.integers(-1, 4))
    for _ in range(rng.integers(3)):
        chosen = rng.random(size) < rng.choice([0.002, 0.05, 0.5, 0.97])
        values[chosen] = rng.choice([0, -999, 1e9, values[0], 1 / 3])
    if rng.random() < 0.3:
        return np.rint(values.clip(-4e9, 4e9)).astype(int) * rng.choice([1, 7, 2 * 10**9])
    values = values * rng.choice([1, 1, 1, 1e-12, 1e-200, 1e20, 1e200]) + rng.choice([0, 0, 1e6])
    return values.astype(np.float32) if np.abs(values).max() < 1e30 and size % 2 else values


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(8))
def test_any_column_gives_a_sound_distribution(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        values = made_up_column(rng)
        weights = rng.lognormal(sigma=3, size=len(values)) if rng.random() < 0.3 else None
        column = Column(values, rng.choice([2, 8, 256]), weights=weights)
        schema, rows, cells = column.schema, column.dataset.rows, column.cells[None]
        assert read_schema(json.loads(json.dumps(schema_header(schema)))) == schema
        assert np.isfinite(column.score(values)).all()
        assert_allclose(column.numbers.within.weights, 1)
        drawn = schema.decode(rows, rng).x
        assert drawn.dtype == values.dtype and np.isfinite(column.score(drawn)).all()
        assert drawn.min() >= 0 or values.min() < 0
        assert_array_equal(
            column.numbers.cells(column.numbers.within.draw(rows.codes.unpack()[0], rng)),
            rows.codes.unpack()[0],
        )
        middle = np.sort(values)[len(values) // 2].item()
        below, above = (
            column.probability(each) for each in (between(None, middle), between(middle))
        )
        assert below + above >= 1 - 1e-6
        quantiles = [column.numbers.quantile(cells, q)[0] for q in (0, 0.3, 0.9, 1)]
        assert quantiles == sorted(quantiles)
        assert np.isfinite([column.numbers.mean(cells), column.numbers.std(cells)]).all()
        chances = column.numbers.chance_no_likelier(
            Part(values[:9]), cells.repeat(min(len(values), 9), axis=0)
        )
        assert ((chances > 0) & (chances <= 1)).all()


def test_threads_change_neither_scores_nor_draws():
    table = RNG.normal(size=(40_000, 20))

    def run(threads):
        with using_threads(threads):
            dataset = read_dataset(table)
            drawn = dataset.schema.decode(dataset.rows, np.random.default_rng(0))
            return dataset.rows.log_within, coarsened(dataset, 8).rows.log_within, drawn

    for one, several in zip(run(1), run(3), strict=True):
        assert_array_equal(one, several)
