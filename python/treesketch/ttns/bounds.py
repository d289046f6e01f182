"""How many rows guarantee a given error (Tang et al., section 7)."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from treesketch._util.arguments import Seed, fit_generator, real_number
from treesketch._util.edge_map import EdgeMap
from treesketch._util.ragged import Floats
from treesketch.sketches import Markov, Sketch
from treesketch.sketches.base import PaperSketch
from treesketch.structure.tree import Tree
from treesketch.table import Column
from treesketch.ttns.exact import NodeSketch, exact_sketches, mapped, slice_norms
from treesketch.ttns.model import as_network

Norm = Literal["scaled", "max", "total_variation"]

# Below these shares of the whole, a part of the model or a singular value is taken for rounding.
_MODEL_ROUNDING = 1e-10
_SKETCH_ROUNDING = 1e-14


class NodeConstants(NamedTuple):
    """The constants of Theorem 29 at one node."""

    least_singular_value: float  #: c_Z
    inverse_system_norm: float  #: c_A
    sketch_core_norm: float  #: c_S
    core_norm: float  #: 1 / c_G, in the chosen norm


@dataclass(frozen=True)
class SampleSize:
    """The bound of Theorem 30, and what it is made of. L is 1, by the sketch's scaling.

    Attributes
    ----------
    rows : float
        N; inf if it is past the float range.
    log10_rows : float
        Its logarithm, which never overflows.
    corollary_rows : float or None
        Corollary 31's slightly larger N, for ``Markov()`` only.
    zeta : float
        The least ζ_k of equation 53.
    weakest_column : column
        The column that has it.
    xi : float
        The ξ of equation 53.
    sketch_size : int
        The rows and columns of the largest Z_k together, ln + m.
    log10_scale : float
        Of the product of the cores' norms, by which equation 55 divides the error.
    ranks : mapping from edge to int
        The model's least ranks, at which the fit is to be made.
    constants : mapping
        Each column's constants of Theorem 29.
    """

    rows: float
    log10_rows: float
    corollary_rows: float | None
    zeta: float
    weakest_column: Column
    xi: float
    sketch_size: int
    log10_scale: float
    ranks: EdgeMap[int] = field(repr=False)
    constants: dict[Column, NodeConstants] = field(repr=False)


def sample_size(
    model: Any,
    sketch: Sketch,
    epsilon: float,
    delta: float,
    *,
    norm: Norm = "scaled",
    root: Column = None,
    seed: Seed = None,
) -> SampleSize:
    """Bound the rows of `model` that a signed fit needs for a given error (Theorem 30).

    The guarantee is for the raw tensor of ``fit_ttns(rows, model.tree, sketch=sketch, rank=ranks)``
    with the same `root` and `seed`. It is very loose: use it to compare sketches, not to plan a
    survey. Nothing is sampled, and the time is linear in the number of columns.

    Parameters
    ----------
    model : TTNS or LatentTree
        The true distribution.
    sketch : Sketch
        One of `treesketch.sketches` that is fixed in advance.
    epsilon : float
        The error, between 0 and 1.
    delta : float
        The probability with which the error may be larger.
    norm : {"scaled", "max", "total_variation"}, default "scaled"
        The error is the largest over all entries for "max"; that over the product of the cores'
        norms for "scaled" (equation 55); or half their sum for "total_variation" (section 7.4).
    root : column, optional
        The node that the tree hangs from, by default the first column.
    seed : int or numpy.random.Generator, optional
        The source of a perturbative sketch's noise.

    Returns
    -------
    SampleSize
        The number of rows, and the constants that it is made of.

    Raises
    ------
    ValueError
        If the sketch sees too little to recover the model from any number of rows.

    Examples
    --------
    >>> from treesketch import spins
    >>> bound = sample_size(spins.ising([(0, 1), (1, 2)], 0.5), Markov(), 0.1, 0.05)
    >>> bound.ranks, round(bound.log10_rows)
    ({(0, 1): 2, (1, 2): 2}, 10)
    """
    network = as_network("model", model)
    if not isinstance(sketch, PaperSketch):
        raise (ValueError if isinstance(sketch, Sketch) else TypeError)(
            f"sketch is {sketch!r}; the theorem needs one that is fixed before the data are seen, "
            "such as treesketch.sketches.Markov()."
        )
    if norm not in get_args(Norm):
        raise ValueError(f"norm is {norm!r}; pass one of {get_args(Norm)}.")
    epsilon, delta = real_number("epsilon", epsilon, 0, 1), real_number("delta", delta, 0, 1)
    columns, sizes = network._node_schema.columns, network._node_schema.sizes
    tree = Tree.of_graph(network.tree, network._schema, root)
    ranks = network.truncate(tolerance=_MODEL_ROUNDING).ranks
    summed = norm == "total_variation"

    solver = _ExactSolver(tree, columns, ranks, summed)
    found, shapes = {}, []
    for exact in exact_sketches(network, tree, sketch, fit_generator(seed)):
        found[exact.node] = solver.constants(exact)
        shapes.append((math.prod(exact.tensor.shape[1:-1]), exact.tensor.shape[-1]))
    constants = {column: found[k] for k, column in enumerate(columns)}
    c_z, c_a, c_s, core_norms = np.array(list(constants.values())).T

    # Equation 53. A sum over x_k of slices' norms can be n_k times the unfolding's norm.
    c_g = (sizes if summed else 1) / core_norms
    xi = min(1.0, float((0.5 / (c_a * (c_s + c_g))).min()))
    most_children = int(np.bincount(tree.parents[tree.children], minlength=1).max())
    log_zeta = math.log(c_z.min()) + math.log(xi) - math.log(6 * max(1, most_children))

    log_scale = float(np.log(core_norms).sum())
    log_epsilon = math.log(2 * epsilon if summed else epsilon)
    if norm != "scaled":
        log_epsilon = min(0.0, log_epsilon - log_scale)
    n, (below, above) = int(sizes.max()), np.max(shapes, axis=0).tolist()
    log_rows, log_corollary = (
        _log_rows(tree.size, log_zeta + log_epsilon, size, delta)
        for size in (below * n + above, 2 * n ** (most_children + 1))
    )
    return SampleSize(
        rows=_whole(log_rows),
        log10_rows=log_rows / math.log(10),
        corollary_rows=_whole(log_corollary) if sketch == Markov() else None,
        zeta=math.exp(log_zeta),
        weakest_column=columns[int(c_z.argmin())],
        xi=xi,
        sketch_size=below * n + above,
        log10_scale=log_scale / math.log(10),
        ranks=ranks,
        constants=constants,
    )


def _log_rows(width: int, log_accuracy: float, sketch_size: int, delta: float) -> float:
    """Theorem 30's N at L = 1, where the accuracy is ζε."""
    numerator = 18 * width**2 + 4 * math.exp(log_accuracy) * width
    confidence = math.log(sketch_size * width) - math.log(delta)
    return math.log(numerator * confidence) - 2 * log_accuracy


def _whole(logarithm: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.ceil(np.exp(logarithm)))


class _ExactSolver:
    """Algorithm 1 on exact sketches, children first, keeping only the norms that it meets."""

    def __init__(
        self, tree: Tree, columns: tuple[Column, ...], ranks: EdgeMap[int], summed: bool
    ) -> None:
        self._tree, self._columns, self._ranks, self._summed = tree, columns, ranks, summed
        # For each edge w → k: the pseudo-inverse of A_{w→k}, its norm, and the norm of s_w.
        self._edges: dict[int, tuple[Floats, float, float]] = {}

    def constants(self, exact: NodeSketch) -> NodeConstants:
        k, children, basis, sketch_core = exact
        least = 1.0
        if sketch_core is not None:
            u, values, _ = self._leading(basis.reshape(-1, basis.shape[-1]), k)
            least, basis = float(values[-1]), u.reshape(*basis.shape[:-1], -1)
            step = sketch_core.reshape(len(u), -1).T
            left, values, right = self._leading(step @ u, k)  # Equation 26.
            norm = float(np.linalg.matrix_norm(step, ord=2))
            self._edges[k] = (right.T / values) @ left.T, 1 / float(values[-1]), norm
        edges = [self._edges.pop(w) for w in children]
        norms = slice_norms(mapped(basis, [inverse for inverse, _, _ in edges]))
        return NodeConstants(
            least,
            math.prod((norm for _, norm, _ in edges), start=1.0),
            math.prod((norm for _, _, norm in edges), start=1.0),
            float(norms.sum() if self._summed else norms.max()),
        )

    def _leading(self, matrix: Floats, node: int) -> tuple[Floats, Floats, Floats]:
        """The SVD at the model's rank above `node`, which Theorem 9 needs the sketch to keep."""
        edge = self._columns[node], self._columns[self._tree.parents[node]]
        rank = self._ranks[edge]
        u, values, vt = np.linalg.svd(matrix, full_matrices=False)
        kept = int((values > _SKETCH_ROUNDING * values[0]).sum())
        if kept < rank:
            raise ValueError(
                f"model has rank {rank} on the edge {edge!r}, but the sketch keeps only {kept} "
                "above rounding, so no number of rows recovers it. Use a sketch that sees more, "
                "or truncate the model."
            )
        return u[:, :rank], values[:rank], vt[:rank]
