"""`Sketcher`: the paper's fit from chunks."""

import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import treesketch as ts
from treesketch.sketches import Auto, Markov, Neighborhoods, Perturbative

PATH = nx.path_graph(8)
SKETCHES = [Markov(), Markov(2), Neighborhoods({3: [1, 2, 3, 4, 5]}), Perturbative(6, 0.5)]

pytestmark = pytest.mark.filterwarnings("ignore::treesketch.RankWarning")


def fresh(sketch=SKETCHES[1]):
    return ts.Sketcher(PATH, sketch, 3)


def assert_same(model, other):
    assert_allclose(model.to_dense(), other.to_dense(), atol=1e-11)


@pytest.mark.parametrize("sketch", SKETCHES, ids=repr)
def test_chunks_and_merges_equal_one_fit(sketch, chain):
    wanted = ts.fit_ttns(chain, PATH, sketch=sketch, rank=3)
    chunked, merged = fresh(sketch), fresh(sketch)
    for chunk in np.split(chain, [0, 1, 700, 700, 2000]):
        chunked.update(chunk)
        merged.merge(pickle.loads(pickle.dumps(fresh(sketch).update(chunk))))
    for sketcher in (chunked, merged):
        assert sketcher.rows == len(chain)
        assert_same(sketcher.solve(rank=3), wanted)
        assert_allclose(sketcher.solve(rank=3).log_prob(chain), wanted.log_prob(chain), atol=1e-7)


def test_two_columns_give_their_frequencies(chain):
    sketcher = ts.Sketcher([(0, 1)], Markov(), 3).update(chain[:99, 2:4]).update(chain[99:, 2:4])
    frequencies = np.bincount(3 * chain[:, 2] + chain[:, 3]).reshape(3, 3) / len(chain)
    assert_allclose(sketcher.solve(rank=3).to_dense(), frequencies)


def test_solving_again_changes_nothing(chain):
    sketcher = fresh().update(chain[:2000])
    first = sketcher.solve(rank=2)
    dense = first.to_dense()
    for options in ({"rank": 1}, {"rank": 4}, {"threshold": 0.01}, {"rank": 2}):
        wanted = ts.fit_ttns(chain[:2000], PATH, sketch=Markov(2), **options)
        assert_same(sketcher.solve(**options), wanted)
    assert_same(sketcher.update(chain[2000:]).solve(rank=2), fresh().update(chain).solve(rank=2))
    assert_array_equal(first.to_dense(), dense)


def test_whitening_finds_what_the_tree_model_misses(chain):
    model = fresh().update(chain[:2500]).solve()
    baseline = ts.fit_graphical(chain[:2500], PATH)
    assert model.log_prob(chain[2500:]).mean() > baseline.log_prob(chain[2500:]).mean() + 0.1


def test_merging_leaves_the_other_alone(chain):
    other = fresh().update(chain[:1000])
    fresh().merge(other).update(chain[1000:]).merge(fresh())
    assert_same(other.solve(rank=2), fresh().update(chain[:1000]).solve(rank=2))


@pytest.mark.parametrize(
    ("other", "part"),
    [
        (ts.Sketcher(nx.path_graph(7), Perturbative(6), 3), "columns"),
        (ts.Sketcher(PATH, Perturbative(6), 4), "categories"),
        (ts.Sketcher(nx.path_graph([1, 0, *range(2, 8)]), Perturbative(6), 3), "tree or root"),
        (ts.Sketcher(PATH, Perturbative(6), 3, root=4), "tree or root"),
        (ts.Sketcher(PATH, Perturbative(6), 3, seed=1), "sketch or seed"),
        (ts.Sketcher(PATH, Perturbative(6, 0.3), 3), "sketch or seed"),
        (ts.Sketcher(PATH, Perturbative(7), 3), "sketch or seed"),
        (ts.Sketcher(PATH, Markov(), 3), "sketch or seed"),
    ],
)
def test_unlike_sketchers_do_not_merge(other, part):
    mine = fresh(Perturbative(6))
    for first, second in ((mine, other), (other, mine)):
        with pytest.raises(ValueError, match=part):
            first.merge(second)


def test_a_rejected_chunk_leaves_the_state_whole(chain):
    sketcher = fresh().update(chain)
    before = pickle.dumps(sketcher)
    late = chain.copy()
    late[-1, -1] = 3
    for rows, options, message in [
        (late, {}, "column 7 has the value 3"),
        (chain[:, :5], {}, "5 columns"),
        (chain, {"counts": [1]}, "counts has the shape"),
        (chain, {"weights": np.full(3000, np.nan)}, "weights is nan"),
        (chain, {"weights": np.full(3000, 1e308)}, "too large"),
    ]:
        with pytest.raises(ValueError, match=message):
            sketcher.update(rows, **options)
        assert pickle.dumps(sketcher) == before


def test_frames_are_matched_by_name(chain):
    names, labels = list("abcdefgh"), ["x", "y", "z"]
    frame = pd.DataFrame(np.array(labels)[chain], columns=names)
    sketcher = ts.Sketcher(nx.path_graph(names), Markov(2), dict.fromkeys(names, labels))
    model = sketcher.update(frame[:900]).update(frame[900:][names[::-1]]).solve(rank=3)
    assert_same(model, fresh().update(chain).solve(rank=3))
    assert model.sample(5).dtypes.equals(frame.dtypes)


def test_counts_repeat_rows_and_weights_compare_across_chunks(chain):
    counts = np.random.default_rng(0).integers(3, size=len(chain))
    counted = fresh().update(chain, counts=counts)
    assert counted.rows == counts.sum()
    assert_same(counted.solve(rank=3), fresh().update(chain.repeat(counts, axis=0)).solve(rank=3))

    weights = np.repeat([1.0, 5.0], 1500)
    weighted = fresh().update(chain[:1500]).update(chain[1500:], weights=weights[1500:])
    assert weighted.rows == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    wanted = ts.fit_ttns(chain, PATH, sketch=Markov(2), rank=3, weights=weights)
    assert_allclose(weighted.solve(rank=3).log_prob(chain), wanted.log_prob(chain), atol=1e-7)
    for scale in (1e-200, 1e200):
        assert_same(fresh().update(chain, weights=scale * weights).solve(rank=3), wanted)


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="use fit_ttns"):
        ts.Sketcher(PATH, Auto(), 2)
    with pytest.raises(TypeError, match="sketch is 'markov'"):
        ts.Sketcher(PATH, "markov", 2)
    with pytest.raises(ValueError, match="call update first"):
        fresh().solve(rank=2)
    with pytest.raises(TypeError, match="pass a Sketcher"):
        fresh().merge([1])
    assert repr(fresh()) == f"Sketcher({Markov(2)!r}, 8 columns, 0 rows)"


def test_a_numbered_tree_takes_every_chunk_of_a_named_frame(chain):
    frame = pd.DataFrame(chain, columns=list("abcdefgh"))
    model = fresh().update(frame[:500]).update(frame[500:]).solve(rank=3)
    assert_same(model, fresh().update(chain).solve(rank=3))
    assert_array_equal(model.log_prob(frame[:9]), model.log_prob(chain[:9]))
    assert model.sample(2).dtype.kind == "i"


def test_a_misspelt_column_is_noticed_after_an_array():
    sketcher = ts.Sketcher([("a", "b"), ("b", "c")], Markov(), 2).update([[0, 1, 0]])
    with pytest.raises(ValueError, match="no column named 'c'"):
        sketcher.update(pd.DataFrame({"C": [0], "a": [0], "b": [1]}))
