"""Reading and writing the paper's signatures (Definitions 8 and 9).

node  = "(" name "," scope ")"                    a leaf
      | "(" node "," scope ")"                    a node with its scope spelled out
      | "(" node {times node} ")"                 a product
      | "(" number node {"+" number node} ")"     a sum
scope = "{" integer {"," integer} "}"             variables, counted from 1
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

from treesketch.spn.network import Kind, Network
from treesketch.spn.nodes import Leaf, Node, Product, Sum

TIMES = "\N{MULTIPLICATION SIGN}"
MAX_WRITTEN_NODES = 10_000_000

_SPACE = re.compile(r"\s*")
_NAME = re.compile(r"[^\W\d]\w*")
_INTEGER = re.compile(r"[0-9]{1,18}")
_NUMBER = re.compile(r"-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def leaf_names(network: Network) -> list[str]:
    """f1, f2, ... for the leaves from the left."""
    return [f"f{number}" for number in range(1, len(network.leaves) + 1)]


def write_signature(network: Network) -> str:
    """The signature, with scopes on the leaves and the root and weights that read back exactly."""
    _check_written_size(network)
    leaf_text = {
        leaf: f"({name},{_scope_text(network.links_of(leaf).tolist())})"
        for leaf, name in zip(network.leaves.tolist(), leaf_names(network), strict=True)
    }
    if 0 in leaf_text:
        return leaf_text[0]
    pieces = ["("]
    pending: list[int | str] = [f",{_scope_text(range(len(network.sizes)))})", 0]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            pieces.append(item)
        elif item in leaf_text:
            pieces.append(leaf_text[item])
        else:
            children = network.links_of(item).tolist()
            if network.kinds[item] == Kind.SUM:
                prefixes = [f"+{weight!r}" for weight in network.parameters_of(item).tolist()]
            else:
                prefixes = [TIMES] * len(children)
            prefixes[0] = "(" + prefixes[0][1:]
            pending.append(")")
            for prefix, child in zip(reversed(prefixes), reversed(children), strict=True):
                pending += [child, prefix]
    return "".join(pieces)


def read_signature(text: str, leaves: Mapping[str, Leaf]) -> Node:
    """The root that `text` describes. An error gives the position of the fault, from 0."""
    if not isinstance(text, str):
        raise TypeError(f"signature must be a str, not a {type(text).__name__}.")
    if not isinstance(leaves, Mapping):
        raise TypeError(f"leaves must map names to leaves, not be a {type(leaves).__name__}.")
    return _Parser(text, leaves).parse()


@dataclass
class _OpenNode:
    """A sum or product whose closing bracket is still ahead."""

    position: int
    weights: list[float] = field(default_factory=list)
    children: list[Node] = field(default_factory=list)


class _Parser:
    """Keeps its own stack of open brackets, so that depth is no limit."""

    def __init__(self, text: str, leaves: Mapping[str, Leaf]) -> None:
        self.text = text
        self.leaves = leaves
        self.open_nodes: list[_OpenNode] = []
        self.position = 0
        self._advance(0)

    def parse(self) -> Node:
        node: Node | None = self._descend_to_leaf()
        while self.open_nodes or node is None:
            node = self._descend_to_leaf() if node is None else self._attach(node)
        if self.position < len(self.text):
            self._fail_expecting("the end")
        return node

    def _descend_to_leaf(self) -> Node:
        while True:
            start = self.position
            self._expect("(", "'('")
            if name := self._match(_NAME):
                leaf = self._leaf(name, start)
                self._expect(",", "','")
                return self._close_with_scope(leaf)
            weight = self._match(_NUMBER)
            self.open_nodes.append(_OpenNode(start, [float(weight)] if weight else []))

    def _attach(self, child: Node) -> Node | None:
        """Add a child to the innermost open node; return that node if it closes here."""
        parent = self.open_nodes[-1]
        parent.children.append(child)
        if parent.weights:
            if self._accept("+"):
                parent.weights.append(
                    float(self._match(_NUMBER) or self._fail_expecting("a weight"))
                )
                return None
            self._expect(")", "'+' or ')'")
        elif len(parent.children) == 1 and self._accept(","):
            self.open_nodes.pop()
            return self._close_with_scope(child)
        elif self._accept(TIMES + "*x"):
            return None
        else:
            self._expect(")", f"'{TIMES}' or ')'")
        self.open_nodes.pop()
        try:
            return (
                Sum(parent.children, parent.weights) if parent.weights else Product(parent.children)
            )
        except ValueError as error:
            self._fail(parent.position, str(error))

    def _leaf(self, name: str, position: int) -> Leaf:
        if name not in self.leaves:
            self._fail(position, f"the leaf {name!r} is unknown; add it to leaves=.")
        leaf = self.leaves[name]
        if not isinstance(leaf, Leaf):
            raise TypeError(
                f"leaves[{name!r}] is a {type(leaf).__name__}; pass a Categorical or Gaussian."
            )
        return leaf

    def _close_with_scope(self, node: Node) -> Node:
        start = self.position
        self._expect("{", "'{'")
        written: list[int] = []
        while not written or self._accept(","):
            written.append(int(self._match(_INTEGER) or self._fail_expecting("a variable")) - 1)
        self._expect("}", "',' or '}'")
        scope = node.variables if isinstance(node, Leaf) else node.scope
        if tuple(sorted(written)) != scope:
            self._fail(
                start,
                f"the scope is written {_scope_text(written)}, but the node covers "
                f"{_scope_text(scope)} (signatures count variables from 1).",
            )
        self._expect(")", "')'")
        return node

    def _advance(self, position: int) -> None:
        space = _SPACE.match(self.text, position)
        self.position = space.end() if space else position

    def _match(self, pattern: re.Pattern[str]) -> str:
        found = pattern.match(self.text, self.position)
        if not found:
            return ""
        self._advance(found.end())
        return found.group()

    def _accept(self, symbols: str) -> bool:
        found = self.position < len(self.text) and self.text[self.position] in symbols
        if found:
            self._advance(self.position + 1)
        return found

    def _expect(self, symbol: str, wanted: str) -> None:
        if not self._accept(symbol):
            self._fail_expecting(wanted)

    def _fail_expecting(self, wanted: str) -> NoReturn:
        ahead = self.text[self.position : self.position + 12]
        self._fail(
            self.position, f"expected {wanted} but found {repr(ahead) if ahead else 'the end'}."
        )

    def _fail(self, position: int, fault: str) -> NoReturn:
        raise ValueError(f"bad signature at position {position}: {fault}") from None


def _scope_text(variables: Iterable[int]) -> str:
    return "{" + ",".join(str(variable + 1) for variable in variables) + "}"


def _check_written_size(network: Network) -> None:
    """A signature is a tree, so it repeats each shared node, possibly exponentially often."""
    limit = max(MAX_WRITTEN_NODES, len(network))
    sizes = [1] * len(network)
    for node in reversed(network.inner_nodes):
        sizes[node] += sum(sizes[child] for child in network.links_of(node).tolist())
        if sizes[node] > limit:
            raise ValueError(
                f"this network shares nodes, and its signature would repeat them as over "
                f"{limit:,} nodes. Use .root to inspect it, or .save() to store it."
            )
