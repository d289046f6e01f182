"""A sum-product network as a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from treesketch import _core
from treesketch._util.arguments import real_number
from treesketch._util.ragged import Floats, Ints
from treesketch.model import Model
from treesketch.model.distribution import Statistic
from treesketch.model.report import Report
from treesketch.spn.filling import fill
from treesketch.spn.mode import mode_with_gaussians
from treesketch.spn.network import Network, mixture_of, reals_of
from treesketch.spn.nodes import Leaf, Node
from treesketch.spn.signature import leaf_names, read_signature, write_signature
from treesketch.spn.state import check_parameters, read_structure, structure_state
from treesketch.storage import State, stored
from treesketch.table import Rows, Schema

#: What `_real_summary` can give, in the order of `Summary` in cpp/spn/compiled.hpp.
SUMMARIES = ("mean", "std", "mode", "quantile", "cdf", "surprise")


class SPN(Model, kind="spn"):
    """A sum-product network: the distribution of the nodes under `root`.

    Variable k is column k, and category i of a leaf is label i of that column.

    Parameters
    ----------
    root : Node
        The top node. Its variables must be 0 to n - 1.

    Raises
    ------
    TypeError
        If `root` is not a node.
    ValueError
        If a variable is skipped, or has too many categories.

    Examples
    --------
    >>> from treesketch.spn import Categorical, Gaussian, Product
    >>> model = SPN(Product([Categorical(0, [0.25, 0.75]), Gaussian(1, 0, 1)]))
    >>> np.exp(model.log_prob([1, np.nan]))
    array([0.75])
    """

    # Only a model from `_restricted` has these: a range for each Gaussian column, and the log of
    # the network's mass within them.
    _ranges: Sequence[tuple[float, float]] = ()
    _log_mass = 0.0

    def __init__(self, root: Node) -> None:
        if not isinstance(root, Node):
            raise TypeError(
                f"root is a {type(root).__name__}; pass a Categorical, Gaussian, Sum or Product "
                "from treesketch.spn, or read a signature with treesketch.spn.parse."
            )
        for expected, variable in enumerate(root.scope):
            if variable != expected:
                raise ValueError(
                    f"no leaf has variable {expected}; number the variables from 0, without gaps."
                )
        self._network, self._nodes = Network.from_root(root)
        sizes = self._network.sizes.tolist()
        if max(sizes) > _core.MAX_CATEGORIES:
            raise ValueError(
                f"variable {np.argmax(sizes)} has {max(sizes)} categories; merge some, since the "
                f"limit is {_core.MAX_CATEGORIES}."
            )
        super().__init__(Schema.of_sizes(size or None for size in sizes))

    @classmethod
    def _of_network(cls, network: Network, schema: Schema, report: Report | None = None) -> Self:
        """For a network known to be valid. Its node objects are made only if they are asked for."""
        model = cls.__new__(cls)
        Model.__init__(model, schema, report)
        model._network = network
        return model

    @cached_property
    def _nodes(self) -> list[Node]:
        return self._network.to_nodes()

    @cached_property
    def _circuit(self) -> _core.CompiledSpn:
        return self._network.compile(ranges=self._ranges)

    @cached_property
    def _complete_row_circuit(self) -> _core.CompiledSpn:
        return self._network.compile(ranges=self._ranges, complete_rows=True)

    @property
    def root(self) -> Node:
        """The top node."""
        return self._nodes[0]

    @property
    def n(self) -> int:
        """The number of variables."""
        return len(self.columns)

    @property
    def e(self) -> int:
        """The number of leaves. A shared one counts once."""
        return len(self._network.leaves)

    @property
    def k(self) -> int:
        """The number of mixing weights."""
        return self._network.weight_count

    @property
    def leaves(self) -> dict[str, Leaf]:
        """The leaves from the left, by their names in `signature()`."""
        leaves = [node for node in self._nodes if isinstance(node, Leaf)]
        return dict(zip(leaf_names(self._network), leaves, strict=True))

    def signature(self) -> str:
        """Write the network in the paper's notation.

        Returns
        -------
        str
            Text that `treesketch.spn.parse` reads back, given `leaves`.

        Raises
        ------
        ValueError
            If shared nodes would repeat as over ten million.
        """
        return write_signature(self._network)

    def path_weights(self) -> Floats:
        """The chance that a draw uses each leaf (Definition 19).

        Returns
        -------
        numpy.ndarray
            For each of `leaves`, the product of the weights above it, summed over its paths.
        """
        return self._network.path_weights()[self._network.leaves]

    def negligible_leaves(self, epsilon: float) -> list[str]:
        """The leaves that a compression to within `epsilon` may leave out.

        Parameters
        ----------
        epsilon : float
            The total variation ε that is allowed.

        Returns
        -------
        list of str
            The names of the leaves whose path weight is below ε/(3e).

        Raises
        ------
        ValueError
            If `epsilon` is not positive.
        """
        names = leaf_names(self._network)
        negligible = self._network.negligible(real_number("epsilon", epsilon, 0))
        return [names[leaf] for leaf in np.flatnonzero(negligible)]

    def __repr__(self) -> str:
        return f"<SPN of {self.n} variables, {self.e} leaves and {self.k} mixing weights>"

    def _log_prob(self, rows: Rows) -> Floats:
        circuit = self._circuit if rows.codes.any_missing else self._complete_row_circuit
        return circuit.log_prob(rows.codes, reals_of(rows)) - self._log_mass

    def _posteriors(self, rows: Rows, columns: Ints) -> Floats:
        return self._circuit.posteriors(rows.codes, reals_of(rows), columns)

    def _leave_one_out(self, rows: Rows, columns: Ints) -> Floats:
        return self._circuit.leave_one_out(rows.codes, reals_of(rows), columns)

    def _real_summary(
        self, rows: Rows, columns: Ints, statistic: Statistic, q: float = 0.5
    ) -> Floats:
        if statistic == "mean" and len(columns) == 1:
            reals = reals_of(rows).copy()
            place = np.searchsorted(self._schema.encoder.real_columns, columns)
            reals[place] = np.nan
            return self._real_means(rows._replace(reals=reals))[place].T
        summary = SUMMARIES.index(statistic)
        return self._circuit.summarise_reals(rows.codes, reals_of(rows), columns, summary, q)

    def _real_means(self, rows: Rows) -> Floats:
        """`rows.reals`, with each hole at its mean given the row's known cells."""
        return self._circuit.real_means(rows.codes, reals_of(rows))

    def _complete(self, rows: Rows, seed: int) -> Rows:
        codes, reals = self._circuit.complete(rows.codes, reals_of(rows), seed, False)
        return Rows(codes, reals=None if rows.reals is None else reals)

    def _fill(self, rows: Rows, columns: Ints) -> Rows:
        return fill(self._circuit, self._log_prob, rows, columns)

    def _mode(self, row: Rows) -> Rows:
        if row.reals is None:
            return super()._mode(row)
        return mode_with_gaussians(self, self._circuit, row)

    @cached_property
    def _may_be_zero(self) -> bool:
        """A Gaussian's density underflows at a cell that is far enough out."""
        return bool(self._schema.encoder.real_columns) or not self._network.parameters.all()

    def _restricted(
        self, weights: Mapping[int, Floats], ranges: Mapping[int, tuple[float, float]]
    ) -> tuple[Model, float]:
        network, log_total = self._network.reweighted(weights)
        model = self._of_network(network, self._schema)
        if ranges or self._ranges:
            columns, unbounded = self._schema.encoder.real_columns, (-np.inf, np.inf)
            pairs = zip(
                self._ranges or [unbounded] * len(columns),
                (ranges.get(k, unbounded) for k in columns),
                strict=True,
            )
            model._ranges = [(max(old[0], new[0]), min(old[1], new[1])) for old, new in pairs]
            model._log_mass = float(model._log_prob(self._schema.blank(1))[0])
        return model, log_total + model._log_mass - self._log_mass

    @classmethod
    def _mixed(cls, members: Sequence[SPN], weights: Floats) -> Self:
        """A sum over networks that share one schema."""
        networks = [member._network for member in members]
        return cls._of_network(mixture_of(networks, weights), members[0]._schema)

    def _state(self) -> State:
        return structure_state(self._network) | {"parameters": self._network.parameters}

    @classmethod
    def _from_state(cls, schema: Schema, state: State, report: Report) -> Self:
        structure = read_structure(schema, state)
        network = structure.with_parameters(stored(state, "parameters", np.float64))
        check_parameters(network)
        return cls._of_network(network, schema, report)


def parse(signature: str, leaves: Mapping[str, Leaf]) -> SPN:
    """Read a network from the paper's notation.

    Parameters
    ----------
    signature : str
        Text such as `SPN.signature` writes. Its scopes count variables from 1.
    leaves : mapping of str to Leaf
        The leaf for each name in the signature.

    Returns
    -------
    SPN
        The network.

    Raises
    ------
    TypeError
        If `signature` is not text, or `leaves` does not map names to leaves.
    ValueError
        If the signature is malformed or does not fit the leaves. The message gives the
        position.

    Examples
    --------
    >>> from treesketch.spn import Gaussian
    >>> parse("(0.4(a,{1})+0.6(b,{1}))", {"a": Gaussian(0, -1, 1), "b": Gaussian(0, 1, 1)})
    <SPN of 1 variables, 2 leaves and 2 mixing weights>
    """
    return SPN(read_signature(signature, leaves))


def network_of(name: str, model: object) -> Network:
    """The flat form of an argument that must be an `SPN`."""
    if not isinstance(model, SPN):
        raise TypeError(
            f"{name} is a {type(model).__name__}; pass a treesketch.SPN (wrap a node as SPN(node))."
        )
    return model._network
