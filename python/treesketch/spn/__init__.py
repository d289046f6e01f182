"""Sum-product networks, after Aden-Ali and Ashtiani: nodes, signatures, certificates, learning."""

from treesketch.spn.fit import fit_spn
from treesketch.spn.model import SPN, parse
from treesketch.spn.nodes import Categorical, Gaussian, Leaf, Node, Product, Sum
from treesketch.spn.pac import SampleSize, learn_by_compression, sample_size
from treesketch.spn.similarity_bounds import (
    certificate,
    same_structure,
    similarity,
    similarity_bound,
)

__all__ = [
    "SPN",
    "Categorical",
    "Gaussian",
    "Leaf",
    "Node",
    "Product",
    "SampleSize",
    "Sum",
    "certificate",
    "fit_spn",
    "learn_by_compression",
    "parse",
    "same_structure",
    "sample_size",
    "similarity",
    "similarity_bound",
]
