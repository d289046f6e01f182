import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from spn.networks import all_rows, density, random_root

SAVED = Path(__file__).parents[1] / "saved" / "spn.npz"


def test_labels_types_and_the_report_come_back(tmp_path):
    rng = np.random.default_rng(0)
    wet = rng.random(200) < 0.4
    frame = pd.DataFrame(
        {
            "sky": np.where(wet, "grey", "blue"),
            "wet": wet,
            "hour": 9 + 3 * wet,
            "heat": rng.normal(wet),
        }
    )
    model = ts.fit_spn(frame)
    model.save(tmp_path / "model.npz")
    for twin in ts.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert twin.signature() == model.signature()
        assert dict(twin.report) == dict(model.report)
        np.testing.assert_array_equal(twin.log_prob(frame), model.log_prob(frame))
        pd.testing.assert_series_equal(twin.sample(5).dtypes, frame.dtypes)


def test_the_file_of_the_first_release_opens():
    model = ts.load(SAVED)
    row = {"sky": "grey", "wet": True, "heat": 1.5, "wind": 0.5}
    assert model.log_prob(row) == pytest.approx([-3.60950239])


def load_changed(source, path, name, change):
    with np.load(source) as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {name: change(arrays[name])})
    return ts.load(path)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("kinds", lambda kinds: kinds + 4, "unknown kind"),
        ("kinds", lambda kinds: kinds[:-1], "differ in length"),
        ("kinds", lambda kinds: kinds.astype(float), "wrong type"),
        ("link_counts", lambda counts: -counts, "miscounted"),
        ("links", np.zeros_like, "after its parent"),
        ("links", lambda links: links + 2**30, "after its parent"),
        ("parameter_counts", lambda counts: counts + 1, "wrong number of parameters"),
        ("parameters", lambda values: values[1:], "miscounted"),
        ("parameters", lambda values: 2 * values, "sum to 1"),
        ("parameters", lambda values: values * np.nan, "not finite"),
    ],
)
def test_an_inconsistent_file_gets_its_cause(name, change, cause, tmp_path):
    with pytest.raises(ValueError, match=f"cannot load.*{cause}"):
        load_changed(SAVED, tmp_path / "bad.npz", name, change)


def test_a_file_with_one_link_changed_is_refused_or_is_a_distribution(tmp_path):
    rng, sizes, outcomes = np.random.default_rng(0), [2, 2, 2], set()

    def one_changed(links):
        links[rng.integers(len(links))] = rng.integers(rng.choice([3, links.max() + 1]))
        return links

    for _ in range(120):
        ts.SPN(random_root(rng, sizes, sharing=0.7)).save(tmp_path / "good.npz")
        try:
            model = load_changed(tmp_path / "good.npz", tmp_path / "bad.npz", "links", one_changed)
        except ValueError:
            outcomes.add("refused")
        else:
            outcomes.add("loaded")
            assert density(model.root, all_rows(sizes)).sum() == pytest.approx(1)
    assert outcomes == {"refused", "loaded"}
