"""Data frames in and out."""

import datetime
import decimal
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treesketch as ts


def table(rows=400):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=rows)
    return pd.DataFrame(
        {
            "colour": np.array(["red", "green", "blue"])[codes],
            "size": pd.Categorical.from_codes(
                (codes + rng.integers(2, size=rows)) % 3, ["S", "M", "L"], ordered=True
            ),
            "wet": rng.random(rows) < 0.2 + 0.3 * codes,
            "legs": (2 * codes + 2 * rng.integers(2, size=rows)).astype("int16"),
            "score": rng.integers(1, 4, size=rows).astype(float),
        }
    )


def as_polars(frame):
    return pl.from_pandas(frame).with_columns(
        pl.col("size").cast(pl.String).cast(pl.Enum(["S", "M", "L"]))
    )


KINDS = {"pandas": lambda frame: frame, "polars": as_polars, "arrow": pa.Table.from_pandas}


def types_of(frame):
    if isinstance(frame, pa.Table):
        return frame.schema.types
    return list(frame.dtypes)


def with_holes(frame):
    holes = np.random.default_rng(1).random(frame.shape) < 0.15
    return frame.astype({"wet": "boolean", "legs": "Int16"}).mask(holes), holes


@pytest.mark.parametrize("fit", [ts.fit_ttns, ts.fit_graphical])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_gives_the_same_model_and_gets_its_own_back(kind, fit, tmp_path):
    frame, holes = with_holes(table())
    data = KINDS[kind](frame)
    fit(data).save(tmp_path / "model")
    model = ts.load(tmp_path / "model")
    assert model.categories == {
        "colour": ("blue", "green", "red"),
        "size": ("S", "M", "L"),
        "wet": (False, True),
        "legs": (0, 2, 4, 6),
        "score": (1.0, 2.0, 3.0),
    }
    assert [type(labels[0]) for labels in model.categories.values()] == [str, str, bool, int, float]
    expected = fit(frame).log_prob(frame)
    np.testing.assert_allclose(model.log_prob(data), expected)
    shuffled = KINDS[kind](frame[frame.columns[::-1]].assign(note=1.5))
    np.testing.assert_allclose(model.log_prob(shuffled), expected)
    np.testing.assert_allclose(model.log_prob(frame.to_numpy()), expected)
    np.testing.assert_allclose(model.log_prob(frame.iloc[5]), expected[5:6])

    for result in (model.sample(20, seed=0), model.sample(0), model.impute(data)):
        assert type(result) is type(data)
        assert types_of(result) == types_of(data)
    filled = model.impute(data)
    filled = filled if kind == "pandas" else filled.to_pandas()
    assert not filled.isna().any(axis=None)
    assert (filled.to_numpy()[~holes] == frame.to_numpy()[~holes]).all()


def test_impute_keeps_the_index_the_other_columns_and_the_input():
    model = ts.fit_ttns(table())
    frame = with_holes(table(30))[0].set_axis(list("abc") * 10).assign(note=np.nan)
    before = frame.copy()
    filled = model.impute(frame)
    pd.testing.assert_frame_equal(frame, before)
    assert filled.index.equals(frame.index)
    assert filled.isna().sum().to_dict() == dict.fromkeys(model.columns, 0) | {"note": 30}
    assert model.impute({"colour": "blue"})["wet"] is True


LABELS = [
    ["a", "ü", "$x$"],
    [1, "one", 2.0],
    [(0, 1), (1, 0)],
    [b"a", b"\xff"],
    [2**70, -1],
    [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
    [decimal.Decimal("0.1"), decimal.Decimal("0.2")],
    pd.to_datetime(["2020-01-01", "2021-06-01"]),
    pd.to_datetime(["2020-01-01", "2021-06-01"]).tz_localize("Europe/Paris"),
    pd.to_timedelta([1, 2], "D"),
    pd.period_range("2020", periods=2, freq="M"),
    pd.cut([0.1, 0.5, 0.9], 3),
    pd.cut([-1, 1], [-np.inf, 0, np.inf]),
    pd.Categorical([0.5, 1.5]),
]


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: repr(labels[0]))
def test_labels_of_any_kind_are_saved_and_sampled(labels, tmp_path):
    column = pd.concat([pd.Series(labels)] * 20, ignore_index=True)
    frame = pd.DataFrame({("odd", 1): column, 7: column[::-1].reset_index(drop=True)})
    model = ts.fit_ttns(frame)
    model.save(tmp_path / "model")
    loaded = ts.load(tmp_path / "model")
    assert loaded.categories == model.categories
    sample = loaded.sample(50, seed=0)
    assert list(sample.dtypes) == list(frame.dtypes)
    np.testing.assert_array_equal(loaded.log_prob(sample), model.log_prob(sample))
    assert set(sample[7]) == set(column)


def test_polars_and_arrow_labels_beyond_numbers_and_strings():
    days = [datetime.date(2020, 1, 1 + k % 3) if k % 7 else None for k in range(60)]
    columns = {
        "day": days,
        "big": [2**60 + k % 2 if k % 5 else None for k in range(60)],
        "word": ["b", "a", None] * 20,
    }
    polars = pl.DataFrame(columns).with_columns(pl.col("word").cast(pl.Categorical))
    chunked = pa.concat_tables([pa.table(columns).slice(0, 25), pa.table(columns).slice(25)])
    for data in (polars, chunked):
        model = ts.fit_graphical(data)
        assert model.categories == {
            "day": tuple(sorted(set(days) - {None})),
            "big": (2**60, 2**60 + 1),
            "word": ("a", "b"),
        }
        assert types_of(model.sample(5)) == types_of(data)


def test_declared_categories_keep_their_order_and_get_some_probability():
    model = ts.fit_ttns(
        table(), categories={"colour": ["red", "pink", "green", "blue"], "score": [0.5, 1, 2, 3]}
    )
    assert model.categories["colour"] == ("red", "pink", "green", "blue")
    assert 0 < model.marginal("colour")[1] < 0.02
    assert 0 < np.exp(model.log_prob(table(5).assign(score=0.5))).max() < 0.02


def test_an_unknown_label_names_the_column_the_value_and_the_remedies():
    model, rows = ts.fit_ttns(table()), table(4).assign(colour="mauve")
    with pytest.raises(
        ValueError,
        match=r"'colour'.*'mauve'.*'blue', 'green', 'red'.*categories=.*unknown='missing'",
    ):
        model.log_prob(rows)
    np.testing.assert_array_equal(
        model.log_prob(rows, unknown="missing"), model.log_prob(rows.assign(colour=None))
    )
    with pytest.raises(ValueError, match="no column named 'wet'"):
        model.log_prob(rows.drop(columns="wet"))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (
            table().assign(id=[f"u{k}" for k in range(400)]),
            "column 'id' has 400 distinct.*identifier",
        ),
        (table().assign(word=["a", "a "] * 200), "column 'word' holds both 'a' and 'a '"),
        (table().assign(word=[1, "1"] * 200), "column 'word' holds both"),
        (table().rename(columns={"wet": "size"}), "several columns named 'size'"),
        (pd.read_csv(io.StringIO("a;b\n" + "".join(f"{k};x\n" for k in range(99)))), "separator"),
    ],
)
def test_a_column_that_cannot_be_meant_is_refused_by_name(frame, message):
    with pytest.raises(ValueError, match=message):
        ts.fit_ttns(frame)


def test_an_unknown_label_in_given_suggests_only_options_that_exist():
    with pytest.raises(ValueError, match=r"'mauve'.*categories= when fitting, or leave it out"):
        ts.fit_graphical(table()).sample(1, given={"colour": "mauve"})


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.Table.from_pandas])
def test_impute_keeps_the_order_of_a_columns_own_categories(convert):
    model, holed = ts.fit_graphical(table()), table(20)
    holed.loc[::2, "colour"] = None
    heat = pd.CategoricalDtype(["red", "amber", "green", "blue"], ordered=True)
    filled = model.impute(convert(holed.astype({"colour": heat})))
    colours = (filled if isinstance(filled, pd.DataFrame) else filled.to_pandas())["colour"]
    assert colours.dtype == heat
    assert colours.tolist() == model.impute(holed)["colour"].tolist()
