import re

import numpy as np
import pytest

import treesketch as ts
from spn.networks import FIGURE_1, FIGURE_1_LEAVES, figure_1, hidden_markov_chain, random_root


def test_figure_1_prints_as_in_the_paper():
    assert figure_1().signature() == FIGURE_1
    assert figure_1().leaves == FIGURE_1_LEAVES


def test_inner_scopes_spaces_and_other_times_signs_are_read():
    text = """((0.7 ((((4e-1 (f1, {1}) + .6 (f2,{1})), {1}) * (f3,{2})), {2, 1})
             + 0.3 ((f4,{1})x(f5,{2}))), {1,2})"""
    assert ts.spn.parse(text, leaves=FIGURE_1_LEAVES).signature() == FIGURE_1


@pytest.mark.parametrize("seed", range(40))
def test_a_signature_reads_back_exactly(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([0, 2, 3], rng.integers(1, 5))
    model = ts.SPN(random_root(rng, sizes, zeros=True, sharing=0.3 * (seed % 2)))
    again = ts.spn.parse(model.signature(), leaves=model.leaves)
    assert again.signature() == model.signature()
    assert ts.spn.similarity(model, again) == (0, 0)


@pytest.mark.parametrize(
    ("text", "position", "complaint"),
    [
        ("", 0, "expected '\\(' but found the end"),
        ("(f1,{1}", 7, "expected '\\)'"),
        ("(f1,{1}))", 8, "expected the end"),
        ("(f9,{1})", 0, "'f9' is unknown"),
        ("(f1,{0})", 4, "count variables from 1"),
        ("(f1,{1,1})", 4, "covers \\{1\\}"),
        ("(f1,{})", 5, "expected a variable"),
        ("(0.4(f1,{1})+(f2,{1}))", 13, "expected a weight"),
        ("(0.4(f1,{1})×(f3,{2}))", 12, "expected '\\+'"),
        ("((f3,{2})×(0.4(f1,{1})+0.5(f2,{1})))", 10, "sum to 0.9"),
        ("((f1,{1})×(f2,{1}))", 0, "disjoint"),
        ("(0.5(f1,{1})+0.5(f3,{2}))", 0, "share one scope"),
        ("(1e999(f1,{1}))", 0, "finite"),
    ],
)
def test_a_bad_signature_gets_its_position(text, position, complaint):
    with pytest.raises(ValueError, match=f"position {position}: .*{complaint}"):
        ts.spn.parse(text, leaves=FIGURE_1_LEAVES)


def test_a_mangled_signature_is_a_valid_model_or_a_positioned_error():
    rng = np.random.default_rng(0)
    alphabet = list("(){},+×*x.-e0123456789f ²٣\0")
    for _ in range(3000):
        text = list(FIGURE_1)
        for _ in range(rng.integers(1, 4)):
            start = rng.integers(len(text))
            text[start : start + rng.integers(3)] = rng.choice(alphabet, rng.integers(3))
        try:
            model = ts.spn.parse("".join(text), leaves=FIGURE_1_LEAVES)
        except ValueError as error:
            assert int(re.search(r"position (\d+)", str(error))[1]) <= len("".join(text))
        else:
            assert model.path_weights()[[0, 1, 3]].sum() == pytest.approx(1)


def test_an_exponentially_long_signature_is_refused():
    with pytest.raises(ValueError, match="shares nodes"):
        ts.SPN(hidden_markov_chain(60)).signature()
