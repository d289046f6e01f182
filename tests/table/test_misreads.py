"""Files that pandas misreads, and identifiers, are refused by their true cause."""

import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treesketch as ts
from treesketch.table import read_dataset

ROWS = 600
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "species": RNG.choice(["Adélie", "Gentoo", "Chinstrap"], ROWS),
        "bill": RNG.normal(44, 2, ROWS).round(1),
        "mass": 50 * RNG.integers(60, 120, ROWS),
        "eggs": RNG.integers(3, size=ROWS),
    }
)


def through_csv(frame, before="", after="", **options):
    return pd.read_csv(io.StringIO(before + frame.to_csv(index=False, **options) + after))


def with_cell(column, value):
    frame = TABLE.astype(object)
    frame.loc[5, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (through_csv(with_cell("bill", "#DIV/0!")), "'bill' holds numbers, but also '#DIV/0!'"),
        (with_cell("bill", "39 mm"), "'bill' holds numbers, but also '39 mm'"),
        (through_csv(with_cell("eggs", "two")), "'eggs' holds numbers, but also 'two'"),
        (through_csv(TABLE, after="-,mm,g,\n"), "'bill' holds numbers, but also 'mm'"),
        (through_csv(TABLE, before="Penguins,,,\n"), "holds numbers, but also 'bill'"),
        (through_csv(TABLE, sep=";"), "joined by semicolons"),
        (through_csv(TABLE[:9], sep="\t"), "joined by tabs"),
        (through_csv(TABLE, sep=";", decimal=","), "joined by semicolons"),
        (through_csv(TABLE, decimal=","), r"'bill' holds numbers written as text.*'\d\d,\d'"),
        (TABLE.assign(mass=TABLE.mass.map("{:,}".format)), "'mass' holds numbers written as text"),
        (TABLE.assign(mass=TABLE.mass.map("{} g".format)), "'mass' holds numbers written as text"),
        (through_csv(TABLE, after=f"Total,,{TABLE.mass.sum()},\n"), r"totals.*'mass'.*\[:-1\]"),
        (with_cell("species", "gentoo"), "both 'Gentoo' and 'gentoo'"),
        (with_cell("species", "Gentoo."), "both 'Gentoo' and 'Gentoo.'"),
        (with_cell("species", "<b>Gentoo</b>"), "'<b>Gentoo</b>'"),
        (with_cell("species", "Gentoo\0"), "one label written in two ways"),
        (with_cell("species", unicodedata.normalize("NFD", "Adélie")), r"'Ade\\u0301lie'"),
    ],
)
def test_a_misread_is_named(frame, message):
    with pytest.raises(ValueError, match=message):
        read_dataset(frame)


@pytest.mark.parametrize(
    "labels",
    [
        ["AA"] * 590 + ["Aa"] * 9 + ["aa"],
        [*map(str, range(1, 23)), "X", "Y"] * 25,
        ["yes"] * 300 + ["Yes"] * 300,
        ["A+"] * 300 + ["AB+"] * 299 + ["AB-"],
        [f"{zip_code:05}" for zip_code in range(100)] * 6,
        [f"{number} {letter}" for number in range(50) for letter in "AB"] * 6,
        ["5 kg", "10 kg", "25 kg"] * 200,
    ],
)
def test_labels_that_only_look_odd_are_kept(labels):
    assert read_dataset(TABLE.assign(x=labels)).schema.labels[-1] == tuple(sorted(set(labels)))


def test_categories_overrides_the_checks():
    frame = with_cell("species", "gentoo")
    assert read_dataset(frame, {"species": set(frame.species)}).schema.sizes[0] == 4


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, np.array])
def test_identifiers_are_refused_at_once_with_the_line_that_drops_them(convert):
    data = convert(
        TABLE.assign(
            email=[f"user{k // 2}@example.org" for k in range(ROWS)],
            serial=range(ROWS),
            cabin=[f"C{k}" if k < 100 else None for k in range(ROWS)],
        )
    )
    with pytest.raises(ValueError, match=r"300 distinct.*100 distinct.*identifier") as caught:
        ts.fit_graphical(data)
    line = str(caught.value).partition("Fit ")[2].partition(" instead")[0]
    assert len(ts.fit_graphical(eval(line, {"data": data, "numpy": np})).columns) == 5


def test_a_stray_cell_is_found_among_very_many_numbers():
    cells = [*RNG.random(20_000).astype(str), "n.a."]
    with pytest.raises(ValueError, match=r"holds numbers, but also 'n\.a\.'"):
        read_dataset(pd.DataFrame({"x": cells}))


@pytest.mark.parametrize("fit", [ts.fit_graphical, ts.fit_ttns, ts.fit_latent, ts.fit_spn])
def test_an_empty_column_is_kept_as_always_missing(fit, tmp_path):
    plain = TABLE[["species", "eggs"]]
    frame = pd.read_csv(io.StringIO(plain.to_csv(index=False).replace("\n", ",\n")))
    fit(frame).save(tmp_path / "model")
    model = ts.load(tmp_path / "model")
    assert model.report.columns["Unnamed: 2"] == "always missing"
    for result in (model.sample(5), model.impute(frame)):
        assert result.isna().all().tolist() == [False, False, True]
        assert result.dtypes.equals(frame.dtypes)
    assert model.log_prob(frame).mean() == pytest.approx(
        fit(plain).log_prob(plain).mean(), abs=0.02
    )


def test_constant_and_empty_columns_do_not_borrow_labels():
    constants = pd.DataFrame({"a": "x", "b": "y", "bill": TABLE.bill})
    assert read_dataset(constants).schema.labels[:2] == (("x",), ("y",))
    visits = pd.DataFrame({"a": ["c"], "b": [162]})
    assert read_dataset(visits).schema.labels == read_dataset(visits.to_numpy()).schema.labels
    assert read_dataset(visits).schema.labels == (("c",), (162,))
    votes = pd.DataFrame({"a": ["y", "n"], "b": np.nan})
    assert read_dataset(votes).schema.labels == (("n", "y"), (None,))


def test_a_vast_count_is_named_as_such():
    with pytest.raises(ValueError, match=r"counts add up to 9e\+18.*row 1.*weights="):
        ts.fit_graphical([[0, 1], [1, 0]], counts=[1, 9e18])


def test_a_sample_is_refused_by_its_real_size(monkeypatch):
    monkeypatch.setattr("treesketch._util.runtime.memory_size", lambda: 2**29)
    spins = RNG.integers(2, size=(50, 100))
    assert ts.fit_graphical(spins.astype(np.int8))._schema.row_bytes < 400
    with pytest.raises(ValueError, match="in batches"):
        ts.fit_graphical(spins).sample(500_000)
