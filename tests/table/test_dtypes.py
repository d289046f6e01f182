"""Columns of each dtype and library, through a fit, a saved file, samples and imputation."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treesketch as ts

ROWS = 400
RNG = np.random.default_rng(0)
AMOUNTS = np.where(RNG.random(ROWS) < 0.3, 0, RNG.integers(1, 120, ROWS))
HOLES = RNG.random(ROWS) < 0.15
DAYS = np.datetime64("2021-01-01") + 3 * AMOUNTS
NANOS = 1_700_000_000 * 10**9 + 100 * AMOUNTS
CENTS = [Decimal(int(amount) * 5).scaleb(-2) for amount in AMOUNTS]
TIMES = [dt.time(amount // 5, 12 * (amount % 5)) for amount in AMOUNTS]
WORDS = np.array(["low", "mid", "high"])[AMOUNTS % 3].tolist()
PARIS = pd.Series(DAYS).dt.tz_localize("Europe/Paris")
# The two passes through 02:30 on the night that Paris's clocks went back.
REPEATED = np.datetime64("2021-10-31T00:30", "us") + AMOUNTS % 2 * np.timedelta64(1, "h")

PANDAS = {
    "int8": pd.Series(AMOUNTS + 8, dtype="Int8"),
    "uint64": pd.Series(AMOUNTS.astype("u8") + np.uint64(2**63 + 5), dtype="UInt64"),
    "int64": pd.Series(AMOUNTS + 1_700_000_000_000_000_001, dtype="Int64"),
    "cents": pd.Series(AMOUNTS / 20),
    "float32": pd.Series(AMOUNTS / 10, dtype="float32"),
    "float16": pd.Series(AMOUNTS / 4, dtype="float16"),
    "Float64": pd.Series(AMOUNTS / 4, dtype="Float64"),
    "boolean": pd.Series(AMOUNTS > 50, dtype="boolean"),
    "days": pd.Series(DAYS),
    "zoned days": PARIS,
    "dateutil days": PARIS.dt.tz_convert("dateutil/Europe/Paris"),
    "offset days": pd.Series(DAYS).dt.tz_localize(dt.timezone(dt.timedelta(hours=-3.5))),
    "nanoseconds": pd.Series(NANOS.view("M8[ns]")),
    "durations": pd.Series(AMOUNTS.astype("m8[m]")),
    "date objects": pd.Series(DAYS.tolist()),
    "time objects": pd.Series(TIMES),
    "decimal objects": pd.Series(CENTS),
    "number objects": pd.Series(AMOUNTS.tolist(), dtype=object),
    "word objects": pd.Series(WORDS, dtype=object),
    "python strings": pd.Series(WORDS, dtype="string[python]"),
    "arrow strings": pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string())),
    "arrow decimals": pd.Series(CENTS, dtype=pd.ArrowDtype(pa.decimal128(5, 2))),
    "arrow order": pd.Series(
        WORDS, dtype=pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string(), True))
    ),
    "zoned intervals": pd.cut(PARIS, 4),
}
POLARS = {
    "UInt8": pl.Series(AMOUNTS + 136, dtype=pl.UInt8),
    "Int64": pl.Series(AMOUNTS + 2**61),
    "UInt128": pl.Series([2**100 + amount for amount in AMOUNTS.tolist()], dtype=pl.UInt128),
    "Float32": pl.Series(AMOUNTS / 10, dtype=pl.Float32),
    "Boolean": pl.Series(AMOUNTS > 50),
    "Decimal": pl.Series(CENTS, dtype=pl.Decimal(6, 3)),
    "long Decimal": pl.Series([10**25 + cents for cents in CENTS], dtype=pl.Decimal(30, 2)),
    "Date": pl.Series(DAYS),
    "Time": pl.Series(TIMES),
    "zoned days": pl.Series(DAYS).cast(pl.Datetime("ms")).dt.replace_time_zone("Europe/Paris"),
    "nanoseconds": pl.Series(NANOS).cast(pl.Datetime("ns")),
    "Duration": pl.Series(100 * AMOUNTS).cast(pl.Duration("ns")),
    "two durations": pl.Series(100 * (AMOUNTS % 2)).cast(pl.Duration("ns")),
    "repeated hour": pl.Series(REPEATED).cast(pl.Datetime("us", "Europe/Paris")),
    "Categorical": pl.Series(WORDS, dtype=pl.Categorical),
}
ARROW = {
    "int16": pa.array(AMOUNTS, pa.int16()),
    "float": pa.array(AMOUNTS / 10, pa.float32()),
    "bool": pa.array(AMOUNTS > 50),
    "decimal": pa.array(CENTS, pa.decimal128(3, 2)),
    "long decimal": pa.array([10**25 + cents for cents in CENTS], pa.decimal128(30, 2)),
    "date32": pa.array(DAYS),
    "date64": pa.array(DAYS).cast(pa.date64()),
    "time32": pa.array(TIMES, pa.time32("s")),
    "zoned days": pa.array(PARIS).cast(pa.timestamp("s", "Europe/Paris")),
    "duration": pa.array(100 * AMOUNTS, pa.duration("ns")),
    "repeated hour": pa.array(REPEATED).cast(pa.timestamp("us", "Europe/Paris")),
    "string_view": pa.array(WORDS, pa.string_view()),
}
NUMPY = {
    "float32": (AMOUNTS / 10).astype("f4"),
    "big-endian": (AMOUNTS / 4).astype(">f8"),
    "int64": AMOUNTS + 2**61,
    "days": DAYS,
    "months": np.datetime64("2000-01") + AMOUNTS,
    "nanoseconds": NANOS.view("M8[ns]"),
    "durations": AMOUNTS.astype("m8[s]"),
    "decimals": np.array(CENTS),
    "StringDType": np.array(WORDS, np.dtypes.StringDType()),
}
GROUP = (AMOUNTS > 60).astype(int)


class Pandas:
    def __init__(self, column):
        self.whole = pd.DataFrame({"x": column, "group": GROUP})
        self.holed = self.whole.copy()
        self.holed.loc[HOLES, "x"] = None

    def cells(self, frame):
        return [None if pd.isna(cell) else cell for cell in frame.x]

    def dtypes(self, frame):
        return list(frame.dtypes)


class Polars:
    def __init__(self, column):
        self.whole = pl.DataFrame({"x": column, "group": GROUP})
        self.holed = self.whole.with_columns(pl.when(pl.Series(~HOLES)).then("x"))

    def cells(self, frame):
        is_fine = getattr(frame["x"].dtype, "time_unit", None) in ("ns", "us")
        return (frame["x"].to_physical() if is_fine else frame["x"]).to_list()

    def dtypes(self, frame):
        return frame.dtypes


class Arrow:
    def __init__(self, column):
        self.whole = pa.table({"x": column, "group": GROUP})
        cells = [
            pa.scalar(None, column.type) if hole else x
            for x, hole in zip(column, HOLES, strict=True)
        ]
        self.holed = pa.table({"x": pa.array(cells, column.type), "group": GROUP})

    def cells(self, frame):
        is_fine = getattr(frame["x"].type, "unit", None) in ("ns", "us")
        return (frame["x"].cast("int64") if is_fine else frame["x"]).to_pylist()

    def dtypes(self, frame):
        return frame.schema.types


class NumPy:
    def __init__(self, column):
        self.whole = np.stack([column, column], axis=1).astype(column.dtype)
        self.holed = np.ma.masked_array(self.whole, HOLES[:, None] & [True, False])

    def cells(self, array):
        return array[:, 0].tolist()

    def dtypes(self, array):
        return array.dtype.newbyteorder("=") if array.dtype.kind == "f" else array.dtype


CASES = [
    pytest.param((library, column), id=f"{library.__name__} {name}")
    for library, columns in [(Pandas, PANDAS), (Polars, POLARS), (Arrow, ARROW), (NumPy, NUMPY)]
    for name, column in columns.items()
]


@pytest.fixture(params=CASES)
def table(request):
    library, column = request.param
    return library(column)


def assert_valid(cells, seen):
    """On the step of the seen values, and not negative if they are not."""
    values = sorted(set(seen))
    if len(values) < 10:
        assert set(cells) <= set(values)
    elif isinstance(values[0], dt.time):
        assert all(cell.minute % 12 == cell.second == 0 for cell in cells)
    elif getattr(values[0], "tzinfo", None):
        assert {cell.time() for cell in cells} == {dt.time()}
    elif isinstance(values[0], dt.date) and values[0].day == values[1].day == 1:
        assert {cell.day for cell in cells} == {1}
    else:
        steps = np.array([float((cell - values[0]) / (values[1] - values[0])) for cell in cells])
        assert_allclose(steps, steps.round(), atol=1e-3)
        assert steps.min() >= 0


def test_samples_are_valid_and_of_the_same_dtypes(table, tmp_path):
    fitted = ts.fit_graphical(
        table.holed if type(table) is not NumPy else table.whole,
        continuous=True if type(table) is NumPy else None,
    )
    fitted.save(tmp_path / "model")
    model = ts.load(tmp_path / "model")
    assert model.categories == fitted.categories
    sample = model.sample(3000, seed=0)
    assert table.dtypes(sample) == table.dtypes(model.sample(0)) == table.dtypes(table.whole)
    cells, seen = table.cells(sample), table.cells(table.whole)
    assert cells == table.cells(fitted.sample(3000, seed=0))
    assert_valid(cells, seen)
    commonest = max(set(seen), key=seen.count)
    assert cells.count(commonest) / 3000 == pytest.approx(seen.count(commonest) / ROWS, abs=0.05)
    assert len(model.categories[model.columns[0]]) >= min(len(set(seen)), 2)
    scores = model.log_prob(sample)
    assert np.isfinite(scores).all()
    assert_array_equal(scores, fitted.log_prob(sample))
    assert_allclose([model.log_prob(sample[i : i + 1])[0] for i in range(8)], scores[:8])


def test_impute_fills_valid_values_and_changes_no_known_cell(table):
    model = ts.fit_graphical(table.whole)
    filled = model.impute(table.holed)
    assert table.dtypes(filled) == table.dtypes(table.whole)
    cells, seen = (np.array(table.cells(each), object) for each in (filled, table.whole))
    assert (cells == seen)[~HOLES].all()
    assert_valid(cells[HOLES].tolist(), seen.tolist())
    assert_allclose(
        model.log_prob(table.holed[:40]),
        [model.log_prob(table.holed[i : i + 1])[0] for i in range(40)],
    )


def test_holes_as_an_outcome_come_back_in_samples(table):
    model = ts.fit_graphical(table.holed, missing="outcome")
    assert model.categories[model.columns[0]][-1] is None
    sample = model.sample(3000, seed=0)
    if type(table) is not NumPy:
        assert table.dtypes(sample) == table.dtypes(table.holed)
    assert pd.isna(table.cells(sample)).mean() == pytest.approx(HOLES.mean(), abs=0.03)


@pytest.mark.parametrize("name", ["zoned days", "cents", "durations", "decimal objects"])
def test_a_model_scores_the_same_values_from_any_library(name):
    frame = Pandas(PANDAS[name]).holed
    model = ts.fit_graphical(frame)
    scores = model.log_prob(frame)
    arrow = pa.Table.from_pandas(frame)
    for rows in (
        arrow,
        pl.from_arrow(arrow),
        frame.astype(object),
        frame.convert_dtypes(dtype_backend="pyarrow"),
    ):
        assert_allclose(model.log_prob(rows), scores)
    assert_allclose([model.log_prob(row)[0] for row in frame[:20].to_dict("records")], scores[:20])


def test_a_date_may_be_given_in_any_form():
    model = ts.fit_graphical(pd.DataFrame({"x": PARIS}))
    forms = ["2021-01-04", dt.date(2021, 1, 4), pd.Timestamp("2021-01-03 23:00", tz="UTC")]
    assert len({model.log_prob({"x": form})[0] for form in forms}) == 1
    with pytest.raises(ValueError, match="'soon', which is not a date with a time zone"):
        model.log_prob({"x": "soon"})
    with pytest.raises(ValueError, match="not a date without a time zone"):
        ts.fit_graphical(pd.DataFrame({"x": DAYS})).log_prob(pd.DataFrame({"x": PARIS}))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_column_of_nothing_is_filled_in_the_fitted_dtype(kind):
    frame = pd.DataFrame({"x": PARIS, "group": GROUP})
    filled = ts.fit_graphical(kind(frame)).impute(kind(frame.assign(x=None)))
    assert pa.table(filled).schema.types == pa.table(kind(frame)).schema.types


def test_decimal_labels_match_equal_floats():
    halves = pd.DataFrame({"x": AMOUNTS % 4 / 2})
    model = ts.fit_latent(halves, valid=halves.map(Decimal), continuous=False)
    assert_array_equal(model.log_prob(halves), model.log_prob(halves.map(Decimal)))


def test_a_record_batch_is_matched_by_name():
    table = pa.table({"a": AMOUNTS % 3, "b": AMOUNTS % 2})
    model = ts.fit_graphical(table)
    assert_array_equal(
        model.log_prob(table.select(["b", "a"]).to_batches()[0]), model.log_prob(table)
    )


def test_dictionary_chunks_may_hold_nulls_and_more_labels_than_their_indices():
    def chunk(prefix):
        labels = pa.array([None, *(f"{prefix}{k}" for k in range(99))])
        return pa.DictionaryArray.from_arrays(pa.array(np.arange(400) % 100, pa.int8()), labels)

    table = pa.table({"x": pa.chunked_array([chunk("a"), chunk("b")])})
    model = ts.fit_graphical(table)
    assert len(model.categories["x"]) == 198
    assert set(model.sample(9000, seed=0)["x"].to_pylist()) == set(model.categories["x"])
    assert None not in model.impute(table)["x"].to_pylist()


def test_columns_may_be_named_false_and_true():
    frame = pd.DataFrame({False: AMOUNTS % 3, True: np.where(HOLES, None, WORDS)})
    model = ts.fit_graphical(frame)
    assert_array_equal(model.log_prob(frame.iloc[:, ::-1]), model.log_prob(frame))
    assert model.impute(frame).iloc[:, 1].tolist() == WORDS
    assert model.sample(2).columns.tolist() == [False, True]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_an_array():
    array = np.stack([AMOUNTS % 3, AMOUNTS / 4], axis=1)
    assert_array_equal(
        ts.fit_graphical(np.matrix(array)).log_prob(np.matrix(array)),
        ts.fit_graphical(array).log_prob(array),
    )


def test_a_polars_categorical_is_read_by_its_own_labels_alone():
    elsewhere = pl.Series(np.arange(20_000).astype(str), dtype=pl.Categorical)
    frame = pl.DataFrame({"x": pl.Series(["new", "newer", None] * 9, dtype=pl.Categorical)})
    assert ts.table.source.read_source(frame).parts[0].dictionary == ("new", "newer")
    assert len(elsewhere) == 20_000


def test_an_old_polars_is_named(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.19.0")
    with pytest.raises(ImportError, match=r"1\.19\.0; upgrade it to 1\.20"):
        ts.fit_graphical(pl.DataFrame({"x": WORDS}))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, "array", "mapping"])
def test_impute_leaves_unseen_labels_as_they_are(kind):
    model = ts.fit_graphical(pd.DataFrame({"word": WORDS, "rest": AMOUNTS % 3}))
    columns = {"word": ["new", None, "low"], "rest": [None, 1, 77]}
    wanted = [["new", int(np.bincount(AMOUNTS % 3).argmax())], ["mid", 1], ["low", 77]]
    if kind == "mapping":
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        filled = [list(model.impute(row, unknown="missing").values()) for row in rows]
    elif kind == "array":
        filled = model.impute(np.array([*columns.values()], object).T, unknown="missing").tolist()
    else:
        frame = model.impute(kind(columns), unknown="missing")
        filled = [list(row.values()) for row in pa.table(frame).to_pylist()]
    assert filled == wanted
