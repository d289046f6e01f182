"""Each way of counting, on tables shaped so that it is the one chosen, against NumPy."""

import numpy as np
import pytest

from treesketch._util.ragged import Ragged
from treesketch._util.runtime import using_threads
from treesketch.structure.chow_liu import pair_information
from treesketch.structure.counting import CountRequest, single_columns
from treesketch.table import read_dataset


def skewed_table(rows, sizes, holes):
    """Low values are the commonest, and every third column has missing cells if `holes`."""
    rng = np.random.default_rng(rows)
    data = (rng.random((rows, len(sizes))) ** 2 * sizes).astype(int).astype(np.float32)
    data[:, 1] = sizes[1] - 1  # a value that every row has, which fills a counter
    if holes:
        data[:, ::3][rng.random(data[:, ::3].shape) < 0.2] = np.nan
    return data


def joint_counts(data, sizes, a, b, weights):
    seen = ~np.isnan(data[:, a] + data[:, b])
    cells = (data[seen, a] * sizes[b] + data[seen, b]).astype(int)
    counts = np.bincount(cells, None if weights is None else weights[seen], sizes[a] * sizes[b])
    return counts.reshape(sizes[a], sizes[b])


SHAPES = {
    "sorted rows": (17_000, [2] * 290 + [3] * 10, True),
    "listed rows": (5_000, [16] * 70 + [2, 1, 40], False),
    "listed rows past 16 bits": (70_000, [12] * 60, False),
    "histograms": (9_000, [300, 3, 2, 2, 100, 5, 1, 256], False),
    "weighted histograms": (9_000, [300, 3, 2, 2, 100, 5, 1, 256], True),
}


@pytest.mark.parametrize("holes", [False, True])
@pytest.mark.parametrize("first_right", [0, 1], ids=["symmetric", "oblong"])
@pytest.mark.parametrize("shape", SHAPES)
def test_tiles_of_pair_counts(shape, first_right, holes, level):
    rows, sizes, weighted = SHAPES[shape]
    data, width, rng = skewed_table(rows, sizes, holes), len(sizes), np.random.default_rng(0)
    weights = rng.random(rows) if weighted else None
    dataset = read_dataset(data, dict(enumerate(sizes)), weights=weights)
    starts = np.cumsum([0, *sizes])
    request = CountRequest(single_columns(width), np.array([[0, width, first_right, width]]))
    table = request(dataset.rows).reshape(starts[-1], -1)
    ends = [(1, 1), (0, width - 1), (width - 1, 1), (width - 1, width - 1)]
    for a, b in [*ends, *rng.integers([0, 1], width, size=(40, 2))]:
        left = starts[b] - starts[first_right]
        np.testing.assert_allclose(
            table[starts[a] : starts[a + 1], left : left + sizes[b]],
            joint_counts(data, sizes, a, b, dataset.rows.weights),
            rtol=1e-10,
        )


@pytest.mark.parametrize("holes", [False, True])
def test_a_group_of_more_joint_values_than_16_bits_hold(holes, level):
    sizes = [300, 3, 300]
    data = skewed_table(3_000, sizes, holes)
    rows = read_dataset(data, dict(enumerate(sizes))).rows
    groups = Ragged.of_lists([[0, 2], [1]])
    table = CountRequest(groups, np.array([[0, 1, 1, 2]]))(rows).reshape(300, 300, 3)
    np.testing.assert_array_equal(table[..., 2], joint_counts(data, sizes, 0, 2, None))
    assert not table[..., :2].any()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("sizes", [[2] * 600, [16] * 130 + [3, 200]], ids=["binary", "wide"])
def test_information_across_tiles_on_any_number_of_threads(sizes, weighted, level):
    data, rng = skewed_table(1_000, sizes, holes=False), np.random.default_rng(0)
    weights = rng.random(len(data)) if weighted else None
    dataset = read_dataset(data, dict(enumerate(sizes)), weights=weights)
    information = pair_information(dataset)
    with using_threads(3):
        np.testing.assert_array_equal(pair_information(dataset), information)
    np.testing.assert_array_equal(information, information.T)
    for a, b in (rng.choice(len(sizes), 2, replace=False) for _ in range(50)):
        joint = joint_counts(data, sizes, a, b, weights)
        joint = joint / joint.sum()
        apart, seen = np.outer(joint.sum(axis=1), joint.sum(axis=0)), joint > 0
        expected = joint[seen] @ np.log(joint[seen] / apart[seen])
        assert information[a, b] == pytest.approx(expected, rel=1e-6, abs=1e-12)
