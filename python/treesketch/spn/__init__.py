"""Sum-product networks, after Aden-Ali and Ashtiani: nodes, signatures, certificates, learning."""

from treesketch.spn.compare import certificate, same_structure, similarity, similarity_bound
from treesketch.spn.fit import fit_spn
from treesketch.spn.model import SPN, parse
from treesketch.spn.nodes import Categorical, Gaussian, Leaf, Node, Product, Sum

__all__ = [
    "SPN",
    "Categorical",
    "Gaussian",
    "Leaf",
    "Node",
    "Product",
    "Sum",
    "certificate",
    "fit_spn",
    "parse",
    "same_structure",
    "similarity",
    "similarity_bound",
]
