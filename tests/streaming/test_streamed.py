"""A table in blocks gives what the same table gives in memory."""

import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import treesketch as ts
from treesketch.table import InMemory, blocks, coarsened, number_sample, read_dataset
from treesketch.table.streamed import Streamed

PATH = nx.path_graph(8)
FITS = {
    "graphical": ts.fit_graphical,
    "markov": lambda data, **options: ts.fit_ttns(
        data, PATH, sketch=ts.sketches.Markov(2), rank=3, **options
    ),
    "perturbative": lambda data, **options: ts.fit_ttns(
        data, PATH, sketch=ts.sketches.Perturbative(6, 0.5), rank=2, **options
    ),
    "auto at a rank": lambda data, **options: ts.fit_ttns(data, rank=3, **options),
    "default": ts.fit_ttns,
    "spn": ts.fit_spn,
}

pytestmark = pytest.mark.filterwarnings("ignore::treesketch.RankWarning")


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """Turns an array into a memory map that is read 512 rows at a time."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)

    def save(array):
        np.save(tmp_path / "rows.npy", array)
        return np.load(tmp_path / "rows.npy", mmap_mode="r")

    return save


@pytest.fixture
def frame(chain):
    """Sorted by a column, so that early partitions lack labels; one has no 'note' at all."""
    rows = chain[np.argsort(chain[:, 0], kind="stable")]
    note = np.array(["low", "mid", None], dtype=object)[rows[:, 3]]
    note[:700] = None
    return pd.DataFrame(
        {
            "word": np.array(["c", "b", "a"])[rows[:, 0]],
            "number": 10 * rows[:, 1].astype(int),
            "holes": np.where(rows[:, 2] == 2, np.nan, rows[:, 4]),
            "note": pd.array(note, dtype="string"),
            "flag": rows[:, 5] > 0,
        }
    )


def assert_same_dataset(streamed, whole):
    assert not isinstance(streamed, InMemory)
    assert streamed.schema.labels == whole.schema.labels
    assert streamed.size == whole.size
    assert streamed.mass == pytest.approx(whole.mass, rel=1e-12)
    for size in (7, 500, whole.size):
        got, wanted = (each.sample(size, np.random.default_rng(1)) for each in (streamed, whole))
        assert_array_equal(got.codes.unpack(), wanted.codes.unpack())
        for mine, theirs in zip(got[1:], wanted[1:], strict=True):
            assert (mine is None) == (theirs is None)
            if mine is not None:
                assert_allclose(mine, theirs, rtol=1e-12)


def counted(array, chunk):
    """A Dask array, and a list that grows by one each time a block is read."""
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    return da.from_array(array, (chunk, -1)).map_blocks(read, meta=array[:0]), reads


@pytest.mark.parametrize("fit", FITS)
def test_fits_match_those_in_memory(fit, chain, mapped, cache):
    wanted = FITS[fit](chain).log_prob(chain)
    for table in (mapped(chain), da.from_array(chain, (700, -1))):
        assert_allclose(FITS[fit](table).log_prob(table), wanted, atol=1e-7)


def test_chow_liu_matches(chain, cache):
    wanted, got = ts.chow_liu(chain), ts.chow_liu(da.from_array(chain, (700, 3)))
    assert list(got.edges) == list(wanted.edges)
    for *edge, information in wanted.edges(data="mutual_information"):
        assert got.edges[edge]["mutual_information"] == pytest.approx(information)


def test_latent_fit_passes_over_all_rows(chain, monkeypatch):
    monkeypatch.setattr("treesketch.model.held_out._SAMPLE_ROWS", (1024, 1024))
    valid = chain[2500:].copy()
    valid[0, 0] = 7
    wanted = ts.fit_latent(chain[:2500], states=2, valid=valid)
    got = ts.fit_latent(da.from_array(chain[:2500], (700, -1)), states=2, valid=da.asarray(valid))
    assert got.categories[0] == (0, 1, 2, 7)
    assert_allclose(got.log_prob(chain), wanted.log_prob(chain), atol=1e-3)


def test_default_fit_with_missing_cells_is_as_good(chain):
    holes = np.where(np.random.default_rng(2).random(chain.shape) < 0.2, np.nan, chain)
    wanted = ts.fit_ttns(holes).log_prob(chain).mean()
    got = ts.fit_ttns(da.from_array(holes, (100, -1))).log_prob(chain).mean()
    assert got == pytest.approx(wanted, abs=0.02)


@pytest.mark.parametrize("scheduler", ["synchronous", "threads", "processes"])
def test_every_scheduler_gives_the_same_bits(scheduler, chain):
    table, weights = da.from_array(chain, (300, -1)), np.linspace(1, 2, len(chain))
    wanted = FITS["markov"](table, weights=weights).cores
    with dask.config.set(scheduler=scheduler, num_workers=2, **{"multiprocessing.context": "fork"}):
        got = FITS["markov"](table, weights=weights).cores
    for mine, theirs in zip(got, wanted, strict=True):
        assert_array_equal(mine, theirs)


def test_number_columns_travel_to_other_processes():
    table = np.random.default_rng(0).normal(size=(2000, 3)).cumsum(axis=1)
    wanted = ts.fit_graphical(table).log_prob(table)
    with dask.config.set(
        scheduler="processes", num_workers=2, **{"multiprocessing.context": "fork"}
    ):
        blocks = da.from_array(table, (700, -1))
        assert_allclose(ts.fit_graphical(blocks).log_prob(blocks), wanted)


def test_labels_may_be_absent_from_early_partitions(frame, cache):
    assert_same_dataset(read_dataset(dd.from_pandas(frame, 6)), read_dataset(frame))


def test_parquet_with_empty_partitions_and_unknown_categories(frame, cache, tmp_path):
    dd.from_pandas(frame, 6).to_parquet(tmp_path / "table")
    table = dd.read_parquet(tmp_path / "table")
    table = table[table.word != "c"].astype({"word": "category"})
    assert not table.word.cat.known
    whole = frame[frame.word != "c"].astype({"word": pd.CategoricalDtype(["b", "a"])})
    assert_same_dataset(read_dataset(table), read_dataset(whole))
    model = ts.fit_graphical(table)
    assert_allclose(model.log_prob(table), ts.fit_graphical(whole).log_prob(whole))
    assert list(model.sample(3).columns) == list(frame.columns)


def test_a_frame_is_scored_by_name_and_may_be_held_out(frame):
    table = dd.from_pandas(frame, 3)
    model = ts.fit_latent(frame[:500], states=1, valid=table[frame.columns[::-1]])
    assert model.categories["word"] == ("a", "b", "c")
    assert_allclose(model.log_prob(table[frame.columns[::-1]]), model.log_prob(frame))
    assert not model.impute(table).isna().any(axis=None)


def test_array_of_unknown_length(chain, cache):
    table = da.from_array(chain, (700, 3))
    kept = chain[:, 0] > 0
    weights = np.arange(1.0, 1 + len(chain))
    streamed = read_dataset(table[table[:, 0] > 0], weights=da.asarray(weights)[da.asarray(kept)])
    assert_same_dataset(streamed, read_dataset(chain[kept], weights=weights[kept]))


def test_a_column_may_turn_out_to_hold_numbers(chain, mapped, cache):
    rows = chain[:, :3].astype(float)
    rows[2000:, 1] += 0.5
    assert_same_dataset(read_dataset(da.from_array(rows, (700, -1))), read_dataset(rows))
    assert read_dataset(mapped(rows)).schema == read_dataset(rows).schema


@pytest.mark.parametrize("missing", ["unobserved", "outcome"])
@pytest.mark.parametrize("most", [1000, 3000])
def test_numbers_get_the_cells_that_they_get_in_memory(frame, cache, missing, most, monkeypatch):
    monkeypatch.setattr(number_sample, "_SAMPLE_ROWS", most)
    monkeypatch.setattr(number_sample, "_FEWEST_SAMPLE_ROWS", most)
    rng = np.random.default_rng(0)
    zips = rng.choice(10**5, 200, replace=False)[rng.zipf(1.2, 3000) % 200]
    frame = frame.assign(
        price=np.where(frame.note.isna(), np.nan, rng.lognormal(size=3000).round(2)),
        day=pd.Timestamp("2020", tz="Europe/Paris")
        + pd.to_timedelta(rng.integers(900, size=3000), "D"),
        zip=zips,
        region=(zips % 7).astype(str),
        half=np.where(np.arange(3000) > 2995, 1.5, 0.5),
        n=rng.integers(3, size=3000),
        w=rng.random(3000),
    )
    streamed, whole = (
        read_dataset(rows.drop(columns=["n", "w"]), None, rows.n, rows.w, missing=missing)
        for rows in (dd.from_pandas(frame, 6), frame)
    )
    assert_same_dataset(streamed, whole)
    assert streamed.schema.numbers == whole.schema.numbers
    assert [whole.schema.summary()[name][:5] for name in ("price", "zip", "half")] == [
        "numbe",
        "codes",
        "label",
    ]
    assert_same_dataset(coarsened(streamed, 8), coarsened(whole, 8))


@pytest.mark.parametrize(
    "rearranged",
    [
        lambda rows: rows.shuffle("key"),
        lambda rows: rows.set_index("key").reset_index(),
        lambda rows: rows.merge(
            dd.from_pandas(pd.DataFrame({"key": range(50)}), 3), broadcast=False
        ),
    ],
)
def test_counts_stay_with_their_rows_after_a_shuffle(rearranged, cache):
    rng = np.random.default_rng(0)
    coin = rng.integers(2, size=4000)
    frame = pd.DataFrame({"coin": coin, "key": rng.integers(50, size=4000), "n": 1 + 7 * coin})
    rows = rearranged(dd.from_pandas(frame, 8))
    model = ts.fit_graphical(rows[["coin"]], counts=rows["n"], smoothing=0)
    assert model.marginal("coin")[1] == pytest.approx(np.average(coin, weights=frame.n))
    with pytest.raises(ValueError, match=r"no fixed order.*counts=frame\[column\]"):
        ts.fit_graphical(rows[["coin"]], counts=frame.n.to_numpy())


def test_counts_from_a_column_of_many_small_parquet_files(frame, tmp_path):
    frame = frame.assign(n=np.arange(3000) % 4)
    dd.from_pandas(frame, 12).to_parquet(tmp_path / "visits")
    visits = dd.read_parquet(tmp_path / "visits")
    streamed = read_dataset(visits.drop(columns="n"), counts=visits["n"])
    assert_same_dataset(streamed, read_dataset(frame.drop(columns="n"), counts=frame.n))


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_a_sparse_matrix_is_never_dense_as_a_whole(form, monkeypatch):
    dense = (np.random.default_rng(0).random((20_000, 30)) < 0.02).astype(float)
    wanted = ts.fit_graphical(dense).log_prob(dense)
    assert_allclose(ts.fit_graphical(form(dense)).log_prob(form(dense)), wanted)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1)
    matrix = form(dense)
    tracemalloc.start()
    scores = ts.fit_graphical(matrix).log_prob(matrix)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(scores, wanted)
    assert peak < dense.nbytes / 2


@pytest.mark.parametrize("given", [["counts"], ["weights"], ["counts", "weights"]])
def test_counts_and_weights(given, frame, chain, mapped, cache):
    rng = np.random.default_rng(3)
    values = {"counts": rng.integers(3, size=3000), "weights": rng.random(3000) * 1e200}
    values["counts"][frame.word == "c"] = 0  # Whole blocks, and a label, never occur.
    values["weights"][1500:2100] = 0
    options = {name: values[name] for name in given}
    lazy = {name: da.from_array(values[name], 450) for name in given}
    joined = dd.from_pandas(frame.assign(**options), 6)
    table, columns = joined[list(frame.columns)], {name: joined[name] for name in given}
    for form in (options, lazy, columns):
        assert_same_dataset(read_dataset(table, **form), read_dataset(frame, **options))
    whole = read_dataset(chain, **options)
    assert_same_dataset(read_dataset(da.from_array(chain, (700, -1)), **columns), whole)
    if cache == "read again":
        assert_same_dataset(read_dataset(mapped(chain), **lazy), whole)


def test_passes_over_the_source(chain, cache):
    table, reads = counted(chain, 1000)
    ts.fit_ttns(table)
    assert len(reads) == 3 if cache == "held" else len(reads) <= 3 * 6
    reads.clear()
    FITS["markov"](table, categories=3)
    assert len(reads) == 3


def test_a_memory_map_that_packs_small_is_read_whole(chain, mapped, cache):
    assert isinstance(read_dataset(mapped(chain)), InMemory if cache == "held" else Streamed)
    assert_same_dataset(read_dataset(mapped(chain.astype(">i2"))), read_dataset(chain))


def test_scoring_a_memory_map_copies_only_a_block(chain, mapped):
    model, table = ts.fit_graphical(chain), mapped(np.tile(chain, (30, 1)).astype(">i8"))
    tracemalloc.start()
    scores = model.log_prob(table)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(scores, np.tile(model.log_prob(chain), 30))
    assert peak < table.nbytes / 2


def test_progress_bars(chain, mapped, monkeypatch, capsys):
    monkeypatch.setenv("TREESKETCH_CACHE_MB", "0")
    for table in (mapped(chain), da.from_array(chain, (512, -1))):
        ts.fit_graphical(table)
        assert capsys.readouterr().err == ""
        ts.fit_graphical(table, progress=True)
        shown = capsys.readouterr().err
        assert "Reading: 100%" in shown and "Summing: 100%" in shown and "6/6" in shown


def test_bad_input(chain, cache):
    table = da.from_array(chain, (700, -1))
    for data, options, message in [
        (table[:0], {}, "no rows"),
        (table[:, 0], {}, "not a table"),
        (table, {"categories": 2}, "column 0 has the value 2"),
        (da.where(table == 2, np.inf, table), {}, "infinite"),
        (table, {"weights": np.ones(5)}, "each of 3000 rows"),
        (table, {"weights": np.zeros(3000)}, "weight of 0"),
        (table, {"counts": da.full(3000, -1)}, "non-negative"),
        (da.arange(3000, chunks=40).astype("U4")[:, None], {}, "identifier"),
    ]:
        with pytest.raises(ValueError, match=message):
            ts.fit_graphical(data, **options)
    model = ts.fit_graphical(chain)
    with pytest.raises(ValueError, match="has not seen"):
        model.log_prob(table + 1)
    assert_allclose(
        model.log_prob(table + 1, unknown="missing"), model.log_prob(chain + 1, unknown="missing")
    )


def test_a_bad_budget_is_named(chain, monkeypatch):
    monkeypatch.setenv("TREESKETCH_CACHE_MB", "2GB")
    with pytest.raises(ValueError, match="TREESKETCH_CACHE_MB is '2GB'"):
        ts.chow_liu(da.asarray(chain))
