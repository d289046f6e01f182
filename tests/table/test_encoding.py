"""Numeric buffers of every type and layout against NumPy's own sorting."""

import pickle

import numpy as np
import pytest

import treesketch as ts
from treesketch import _core
from treesketch.table import read_dataset

ALPHABETS = [
    [0, 1],
    [-1, 1],
    [1, 2, 3],
    range(21),
    [-128, -127, 5, 127],
    [0, 200, 255],
    range(256),
    range(-5, 300),
    [-(10**12), 7, 2**52],
]
DTYPES = ["?", "u1", "i1", "u2", "i2", ">i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def layouts(array):
    yield array
    yield np.asfortranarray(array)
    yield np.repeat(np.repeat(array, 2, axis=0), 3, axis=1)[::2, ::3]
    yield array[::-1, ::-1].copy()[::-1, ::-1]


@pytest.mark.parametrize("dtype", DTYPES)
def test_codes_are_ranks_among_the_labels(dtype, level):
    rng = np.random.default_rng(0)
    for alphabet, width in zip(ALPHABETS, [37, 16, 3, 17, 33, 20, 2, 18, 5], strict=True):
        with np.errstate(over="ignore"):
            labels = np.array(alphabet).astype(dtype)
        if labels.tolist() != list(alphabet):
            continue
        codes = rng.integers(len(labels), size=(1100, width))
        codes[: len(labels)] = np.arange(len(labels))[:, None]
        array = labels[codes]
        if array.dtype.kind == "f":
            holes = rng.random(codes.shape) < 0.1
            holes[: len(labels)] = False
            array[holes], codes[holes] = np.nan, len(labels)
        for data in layouts(array):
            dataset = read_dataset(data)
            assert set(dataset.schema.labels) == {tuple(alphabet)}
            np.testing.assert_array_equal(dataset.rows.codes.unpack().T, codes)
        if array.dtype.kind != "f":
            decoded = dataset.schema.decode(dataset.rows)
            assert decoded.dtype == array.dtype.newbyteorder("=") or decoded.dtype == array.dtype
            np.testing.assert_array_equal(decoded, array)


def test_a_rare_label_is_found_and_undoes_the_binary_rule():
    data = np.zeros((100_000, 3), np.int8)
    data[::2, 0] = 1
    assert read_dataset(data).schema.labels == ((0, 1),) * 3
    data[77_777, 2] = 9
    assert read_dataset(data).schema.labels == ((0, 1), (0,), (0, 9))


@pytest.mark.parametrize("size", [1, 2, 5, 256, 4096])
def test_packing_and_taking_keep_every_code(size, level):
    rng = np.random.default_rng(size)
    values, picked = rng.integers(size + 1, size=(3, 5000)), rng.integers(5000, size=777)
    codes = _core.Codes(np.full(3, size), values)
    np.testing.assert_array_equal(codes.unpack(), values)
    np.testing.assert_array_equal(codes.take(picked).unpack(), values[:, picked])
    values[1] %= size
    for table in (values, values % size):
        copy = pickle.loads(pickle.dumps(_core.Codes(np.full(3, size), table)))
        np.testing.assert_array_equal(copy.unpack(), table)
        assert copy.has_missing == (table == size).any(axis=1).tolist()


@pytest.mark.parametrize("dtype", ["i1", "i8", "f4", "U1", "O"])
def test_masked_cells_are_missing(dtype):
    data = np.ma.masked_array(
        np.array([[1, 2], [2, 3], [3, 1]]).astype(dtype), [[0, 0], [1, 0], [0, 0]]
    )
    assert read_dataset(data).rows.codes.unpack().tolist() == [[0, 2, 1], [1, 2, 0]]


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (np.zeros((0, 3)), ValueError, "no rows"),
        (np.zeros((3, 0)), ValueError, "at least one column"),
        (np.zeros((2, 2, 2)), ValueError, r"shape \(2, 2, 2\)"),
        ([[0, 1], [0]], ValueError, "differ in length"),
        ([[0, np.inf], [1, 0]], ValueError, "column 1 holds an infinite value"),
        (np.full((3, 2), np.nan), ValueError, "every cell of data is missing"),
        (np.arange(5000).astype(str)[:, None], ValueError, "column 0 has over 4096 distinct"),
        (np.zeros((2, 2), complex), TypeError, "complex"),
        ("table.csv", TypeError, "data is a str"),
    ],
)
def test_bad_tables_are_named(data, error, message):
    with pytest.raises(error, match=message):
        ts.chow_liu(data)
