"""The file format, on tensor networks. The other families test their own arrays."""

import errno
import json
import os
import pickle
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import treesketch as ts

SAVED = Path(__file__).parent / "saved"


def ring_rows(count):
    spins = ts.spins.ising(nx.cycle_graph(6), 1.0).sample(count, seed=0)
    return pd.DataFrame(np.where(spins > 0, "up", "down"), columns=list("abcdef"))


def star_rows():
    rng = np.random.default_rng(0)
    return rng.integers(2, size=(300, 1)) ^ (rng.random((300, 7)) < [0, *[0.2] * 6])


MODELS = {
    "default": lambda: ts.fit_ttns(ring_rows(3000)),
    "signed": lambda: ts.fit_ttns(ring_rows(3000), rank=2),
    "tree model": lambda: ts.fit_ttns(star_rows()),
    "exact": lambda: ts.spins.clock(nx.cycle_graph(4), 3, 0.5),
    "truncated": lambda: ts.fit_ttns(ring_rows(3000)).truncate(2),
}


@pytest.fixture
def path(tmp_path):
    MODELS["signed"]().save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, header=None, **arrays):
    with np.load(path) as archive:
        members = dict(archive)
    text = json.dumps(json.loads(members["header"].tobytes()) | (header or {}))
    members["header"] = np.frombuffer(text.encode(), np.uint8)
    for name, change in arrays.items():
        members[name] = change(members[name])
    np.savez(path, **{name: array for name, array in members.items() if array is not None})


@pytest.mark.parametrize("name", MODELS)
def test_saving_and_pickling_keep_every_answer(name, tmp_path):
    model = MODELS[name]()
    model.save(tmp_path / "no suffix")
    rows = model.sample(200, seed=1)
    for copy in (ts.load(tmp_path / "no suffix"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.log_prob(rows), model.log_prob(rows))
        np.testing.assert_array_equal(copy.evaluate(rows), model.evaluate(rows))
        np.testing.assert_array_equal(copy.sample(200, seed=1), rows)
        assert str(copy.report) == str(model.report)
        assert copy.ranks == model.ranks


def test_a_version_1_network_opens():
    """The file holds fit_ttns(ring_rows(3000)), which is the ring to sampling error."""
    model = ts.load(SAVED / "ttns.npz")
    assert model.categories == dict.fromkeys("abcdef", ("down", "up"))
    assert model.report.ranks["b", "a"] == model.ranks["a", "b"]
    truth = ts.spins.ising(nx.cycle_graph(6), 1.0).to_dense()
    np.testing.assert_allclose(model.marginal(list("abcdef")), truth, atol=0.02)
    assert model.log_prob(["up", "up", "down", None, "up", "up"]) == pytest.approx(-4.0649932)


def test_a_failed_save_leaves_the_old_file_and_no_litter(path, monkeypatch):
    before = path.read_bytes()

    def full_disk(_):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        MODELS["exact"]().save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_label_with_no_saved_form_is_refused_before_writing(path):
    before = path.read_bytes()
    with pytest.raises(TypeError, match="frozenset"):
        ts.fit_ttns(pd.DataFrame({"a": [frozenset(), frozenset("x")] * 3})).save(path)
    assert path.read_bytes() == before


def test_a_cut_or_altered_file_is_refused_or_unchanged(path):
    whole, rows = path.read_bytes(), ring_rows(20)
    expected = ts.load(path).log_prob(rows)
    rng = np.random.default_rng(0)
    for length in [0, *rng.integers(len(whole), size=40)]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="damaged"):
            ts.load(path)
    refused = 0
    for position in rng.integers(len(whole), size=300):
        altered = bytearray(whole)
        altered[position] ^= 1 << rng.integers(8)
        path.write_bytes(altered)
        try:
            np.testing.assert_array_equal(ts.load(path).log_prob(rows), expected)
        except ValueError as error:
            refused += "cannot load" in str(error)
    assert refused > 200


@pytest.mark.parametrize(
    "change",
    [
        {"parents": lambda parents: np.zeros_like(parents)},
        {"parents": lambda parents: parents + 99},
        {"parents": lambda parents: parents.astype(float)},
        {"ranks": lambda ranks: ranks * 2**20},
        {"ranks": lambda ranks: -ranks},
        {"cores": lambda cores: cores[:-1]},
        {"cores": lambda cores: cores * np.nan},
        {"cores": lambda cores: None},
        {"guard": lambda guard: 2 * guard},
        {"guard": lambda guard: None},
        {"floor": lambda floor: -floor},
        {"header": {"columns": list("aacdef")}},
        {"header": {"labels": [["up", "up"]] * 6}},
        {"header": {"labels": [None] * 6}},
        {"header": {"table": "os.system"}},
        {"header": {"format": "other"}},
    ],
)
def test_an_inconsistent_file_is_refused(path, change):
    rewrite(path, **change)
    with pytest.raises(ValueError, match=r"cannot load .*model\.npz: it is damaged"):
        ts.load(path)


@pytest.mark.parametrize("header", [{"version": 3}, {"kind": "later"}])
def test_a_newer_file_asks_for_an_upgrade(path, header):
    rewrite(path, header)
    with pytest.raises(ValueError, match="Upgrade treesketch"):
        ts.load(path)


class Trap:
    def __init__(self, witness):
        self.witness = witness

    def __reduce__(self):
        return Path.touch, (self.witness,)


def test_loading_runs_no_code(path):
    witness = path.with_name("witness")
    rewrite(path, cores=lambda _: np.array([Trap(witness)], dtype=object))
    pickled = path.with_name("pickled")
    pickled.write_bytes(pickle.dumps(Trap(witness)))
    for file in (path, pickled):
        with pytest.raises(ValueError, match="cannot load"):
            ts.load(file)
    assert not witness.exists()


def test_a_folder_that_cannot_be_written_is_named_by_the_path_given(path, monkeypatch):
    def refuse(draft, _):
        raise PermissionError(errno.EACCES, "Permission denied", str(draft))

    monkeypatch.setattr(Path, "open", refuse)  # Root would write to any folder.
    with pytest.raises(PermissionError, match=r"Permission denied: '.*/model\.npz'$"):
        MODELS["exact"]().save(path)


def test_a_file_from_a_big_endian_machine_opens(path):
    rows = ring_rows(20)
    expected = ts.load(path).log_prob(rows)
    with np.load(path) as archive:
        swapped = {name: a.astype(a.dtype.newbyteorder(">")) for name, a in archive.items()}
    np.savez(path, **swapped)
    np.testing.assert_array_equal(ts.load(path).log_prob(rows), expected)


@pytest.mark.parametrize(
    "change",
    [
        {"step": -1},
        {"origin": 7},
        {"unit": {"kind": "duration"}},
        {"unit": {"kind": "colour"}},
        {"tails": [[1, 0, 0], [1, 1, 1]]},
        {"starts": "not base64"},
        {"masses": "eJwDAAAAAAE="},  # An empty array.
        {"kind": "labels"},
    ],
)
def test_inconsistent_cells_are_refused(path, change):
    ts.fit_graphical(np.random.default_rng(0).random((99, 2)).round(2)).save(path)
    with np.load(path) as archive:
        (_, first), second = json.loads(archive["header"].tobytes())["numbers"]
    rewrite(path, {"numbers": [[0, first | change], second]})
    with pytest.raises(ValueError, match="it is damaged"):
        ts.load(path)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"model\.npz: there is no folder .*absent"):
        ts.fit_graphical(star_rows()).save(tmp_path / "absent" / "model.npz")
