import copy
import pickle

import numpy as np
import pytest

import treesketch as ts
from spn.networks import figure_1
from treesketch.spn import Categorical, Gaussian, Product, Sum

COIN = Categorical(0, [0.5, 0.5])


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda: Categorical(0, [0.5, 0.6]), "sum to 1.1"),
        (lambda: Categorical(0, [1.5, -0.5]), "negative"),
        (lambda: Categorical(0, [np.nan, 1]), "finite"),
        (lambda: Categorical(0, []), "non-empty"),
        (lambda: Categorical(-1, [1]), "variable is -1"),
        (lambda: Categorical(10**12, [1]), "from 0 to"),
        (lambda: Gaussian([0, 0], [0, 0], np.eye(2)), "only once"),
        (lambda: Gaussian([0, 1], [0], np.eye(2)), "shape"),
        (lambda: Gaussian(0, 0, 0), "positive definite"),
        (lambda: Gaussian([0, 1], [0, 0], [[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda: Gaussian([0, 1], [0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: Sum([], []), "empty"),
        (lambda: Sum([COIN, COIN], [1]), "as many weights"),
        (lambda: Sum([COIN, Categorical(1, [1])], [0.5, 0.5]), "share one scope"),
        (lambda: Sum([COIN, Gaussian(0, 0, 1)], [0.5, 0.5]), "variable 0 is categorical.*real"),
        (lambda: Sum([COIN, Categorical(0, [1, 0, 0])], [0.5, 0.5]), "with 2.*with 3"),
        (lambda: Product([COIN, Gaussian([0, 1], [0, 0], np.eye(2))]), "repeats variable 0"),
        (lambda: ts.SPN(Product([COIN, Categorical(2, [1])])), "variable 1"),
        (lambda: ts.SPN(Categorical(0, np.full(5000, 1 / 5000))), "5000"),
    ],
)
def test_a_bad_value_is_refused_with_its_cause(build, complaint):
    with pytest.raises(ValueError, match=complaint):
        build()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Categorical("a", [1]),
        lambda: Categorical(0.5, [1]),
        lambda: Categorical(0, ["1"]),
        lambda: Product(COIN),
        lambda: Product([COIN, "leaf"]),
        lambda: ts.SPN("(f1,{1})"),
    ],
)
def test_a_wrong_kind_is_a_type_error(build):
    with pytest.raises(TypeError):
        build()


def test_nodes_are_immutable_and_do_not_alias_their_arguments():
    distribution = np.array([0.5, 0.5])
    leaf = Categorical(0, distribution)
    distribution[0] = 9
    assert leaf.probabilities[0] == 0.5
    with pytest.raises(AttributeError):
        leaf.variable = 1
    with pytest.raises(ValueError, match="read-only"):
        leaf.probabilities[0] = 1


def test_copies_keep_shared_nodes_shared():
    other = Categorical(1, [0.2, 0.8])
    root = Sum([Product([COIN, other]), Product([other, COIN])], [0.3, 0.7])
    for twin in pickle.loads(pickle.dumps(root)), copy.deepcopy(root):
        assert twin.children[0].children[0] is twin.children[1].children[1]
        assert twin.scope == (0, 1)
        assert ts.SPN(twin).signature() == ts.SPN(root).signature()


def test_the_counts_and_path_weights_of_figure_1():
    model = figure_1()
    assert (model.n, model.e, model.k) == (2, 5, 4)
    np.testing.assert_allclose(model.path_weights(), [0.28, 0.42, 0.7, 0.3, 0.3])
    assert model.negligible_leaves(0.1) == []
    assert figure_1(0.999).negligible_leaves(0.1) == ["f4", "f5"]
