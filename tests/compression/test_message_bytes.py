import dataclasses
import pickle
import subprocess
import sys
import zlib
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import treesketch as ts
from factored_reference import random_factored_tree
from latent_reference import random_latent_tree
from spn.networks import figure_1, random_root
from treesketch.spn import Categorical, Product

SAVED = Path(__file__).parents[1] / "saved"


def mixture():
    rng = np.random.default_rng(0)
    return ts.Mixture([random_latent_tree(rng, [2, 3, 2], [2, 2, 3]) for _ in range(2)], [1, 2])


def spins():
    return ts.spins.ising(nx.star_graph(3), 0.5)


def factored():
    return random_factored_tree(np.random.default_rng(0), [2, 3, 2], [0, 3], hidden=1)


def nested():
    network = ts.SPN(
        Product([Categorical(k, [1 - 1e-9, *[1e-9 / n] * n]) for k, n in enumerate([1, 2, 1])])
    )
    return ts.Mixture([mixture(), factored().to_ttns(), network], [3, 2, 1])


@pytest.fixture(params=["figure 1", "mixed", "nested", "factored", "spins"])
def message(request):
    builders = {
        "figure 1": figure_1,
        "mixed": lambda: ts.SPN(random_root(np.random.default_rng(1), [0, 3, 0, 2])),
        "nested": nested,
        "factored": factored,
        "spins": spins,
    }
    return ts.compress(builders[request.param](), 0.1)


def test_another_process_decodes_the_same_model():
    frame = pd.DataFrame({"sky": ["blue", "grey"] * 50, "heat": np.linspace(0, 1, 100) ** 2})
    message = ts.compress(ts.fit_spn(frame), 0.05)
    script = (
        "import sys, treesketch as ts;"
        "model = ts.Message.from_bytes(sys.stdin.buffer.read()).decode();"
        "print(model.log_prob({'sky': 'grey', 'heat': 0.3})[0])"
    )
    run = subprocess.run([sys.executable, "-c", script], input=bytes(message), capture_output=True)
    assert float(run.stdout) == message.decode().log_prob({"sky": "grey", "heat": 0.3})[0]


def test_bytes_and_pickles_round_trip(message):
    for twin in ts.Message.from_bytes(message.to_bytes()), pickle.loads(pickle.dumps(message)):
        assert (twin.bits, twin.bound, twin.epsilon) == (message.bits, message.bound, 0.1)
        assert twin.to_bytes() == message.to_bytes()
        np.testing.assert_array_equal(twin.points, message.points)
        np.testing.assert_array_equal(
            twin.decode().sample(9, seed=0), message.decode().sample(9, seed=0)
        )


@pytest.mark.parametrize(
    ("name", "model"),
    [
        *[("spn", figure_1), ("mixture", mixture), ("ttns", spins)],
        *[("spn_v2", figure_1), ("mixture_v2", nested), ("ttns_v2", spins)],
    ],
)
def test_saved_messages_of_each_version_decode(name, model):
    message = pickle.loads(
        pickle.dumps(ts.Message.from_bytes((SAVED / f"{name}.message").read_bytes()))
    )
    assert ts.total_variation(model(), message.decode()).low <= message.bound <= 0.1


def test_any_cut_or_flipped_bit_is_caught(message):
    data = message.to_bytes()
    for position in range(len(data)):
        flipped = bytearray(data)
        flipped[position] ^= 1 << position % 8
        for damaged in flipped, data[:position]:
            with pytest.raises(ValueError, match="cannot read the message"):
                ts.Message.from_bytes(damaged)


def decodes_or_is_refused(data):
    try:
        model = ts.Message.from_bytes(data).decode()
    except ValueError as error:
        assert "cannot read the message" in str(error)
        return False
    assert np.isfinite(model.log_prob(model.sample(5, seed=0))).all()
    return True


def test_mangled_contents_under_a_right_checksum_give_a_model_or_an_error(message):
    rng, envelope, data = np.random.default_rng(0), message._envelope, message.to_bytes()
    outcomes = []
    for _ in range(150):
        body = bytearray(data[9:])
        body[rng.integers(len(body))] = rng.integers(256)
        outcomes.append(
            decodes_or_is_refused(data[:5] + zlib.crc32(body).to_bytes(4, "little") + body)
        )

        parts = [part for part in envelope.walk() if part.structure]
        part = parts[rng.integers(len(parts))]
        structure = {name: array.astype(np.int64) for name, array in part.structure.items()}
        array = structure[rng.choice(list(structure))]
        array[rng.integers(len(array))] = rng.choice([-1, 0, 1, 2, 3, 7, 2**31 - 1])
        changes = [
            {"structure": structure},
            {"bits": part.bits - 1},
            {"resolution": 3},
            {"kind": "?"},
        ]
        change = changes[rng.choice(4, p=[0.85, 0.05, 0.05, 0.05])]
        outcomes.append(decodes_or_is_refused(dataclasses.replace(part, **change).to_bytes()))
    assert any(outcomes)
    assert not all(outcomes)


def test_wrong_kinds_of_argument():
    with pytest.raises(TypeError, match="pass an SPN"):
        ts.compress(figure_1().root, 0.1)
    with pytest.raises(TypeError, match="bytes"):
        ts.Message.from_bytes("TSKM")
