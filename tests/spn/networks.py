"""Networks to test on, and slow, obvious answers to hold the library against."""

import itertools

import numpy as np

import treesketch as ts
from treesketch.spn import Categorical, Gaussian, Product, Sum

FIGURE_1 = "((0.7((0.4(f1,{1})+0.6(f2,{1}))×(f3,{2}))+0.3((f4,{1})×(f5,{2}))),{1,2})"
FIGURE_1_LEAVES = {
    "f1": Gaussian(0, -2, 1),
    "f2": Gaussian(0, 2, 0.25),
    "f3": Gaussian(1, 0, 1),
    "f4": Gaussian(0, 0, 4),
    "f5": Gaussian(1, 3, 1),
}


def figure_1(first_weight=0.7):
    text = FIGURE_1.replace("0.7(", f"{first_weight}(").replace("0.3(", f"{1 - first_weight:.3f}(")
    return ts.spn.parse(text, leaves=FIGURE_1_LEAVES)


def random_distribution(rng, size, zeros=False):
    distribution = rng.dirichlet(np.full(size, rng.choice([0.3, 1, 5]))) + 1e-12
    if zeros and size > 1 and rng.random() < 0.3:
        distribution[rng.integers(size)] = rng.choice([0, 1e-6])
    return distribution / distribution.sum()


def random_gaussian(rng, variables):
    root = rng.normal(size=(len(variables), len(variables)))
    covariance = root @ root.T + 0.3 * np.eye(len(variables))
    return Gaussian(variables, rng.normal(0, 2, len(variables)), covariance)


def random_root(rng, sizes, depth=3, zeros=False, sharing=0.0):
    """A random network on variables with these numbers of categories; 0 is a real variable."""
    built = {}

    def node(scope, depth):
        if (scope, depth) not in built or rng.random() >= sharing:
            built[scope, depth] = fresh_node(scope, depth)
        return built[scope, depth]

    def fresh_node(scope, depth):
        if depth > 0 and rng.random() < 0.6:
            count = rng.integers(1, 4)
            children = [node(scope, depth - 1) for _ in range(count)]
            return Sum(children, random_distribution(rng, count, zeros))
        if not any(sizes[v] for v in scope) and (len(scope) == 1 or rng.random() < 0.5):
            return random_gaussian(rng, scope)
        if len(scope) == 1:
            return Categorical(scope[0], random_distribution(rng, sizes[scope[0]], zeros))
        cut = rng.integers(1, len(scope))
        order = rng.permutation(scope).tolist()
        return Product([node(tuple(sorted(part)), depth) for part in (order[:cut], order[cut:])])

    return node(tuple(range(len(sizes))), depth)


def perturbed(node, rng, amount):
    """A tree of the same structure, with every parameter moved."""

    def moved(distribution):
        return (1 - amount) * distribution + amount * random_distribution(rng, len(distribution))

    if isinstance(node, Categorical):
        return Categorical(node.variable, moved(node.probabilities))
    if isinstance(node, Gaussian):
        other = random_gaussian(rng, node.variables)
        mean = node.mean + amount * other.mean
        return Gaussian(node.variables, mean, node.covariance + amount * other.covariance)
    children = [perturbed(child, rng, amount) for child in node.children]
    return Sum(children, moved(node.weights)) if isinstance(node, Sum) else Product(children)


def density(node, rows):
    """The definition, with NaN cells left out."""
    if isinstance(node, Categorical):
        cells = rows[:, node.variable]
        return np.where(np.isnan(cells), 1, node.probabilities[np.nan_to_num(cells).astype(int)])
    if isinstance(node, Gaussian):
        return _normal_density(node, rows[:, node.variables])
    parts = [density(child, rows) for child in node.children]
    return node.weights @ parts if isinstance(node, Sum) else np.prod(parts, axis=0)


def _normal_density(leaf, cells):
    """A missing coordinate becomes an independent one, at a point where its density is 1."""
    seen = ~np.isnan(cells)
    both = seen[:, :, None] & seen[:, None, :]
    covariances = np.where(both, leaf.covariance, np.eye(len(leaf.mean)) / (2 * np.pi))
    offsets = np.where(seen, cells - leaf.mean, 0)
    exponents = np.einsum("ri,rij,rj->r", offsets, np.linalg.inv(covariances), offsets) / -2
    return np.exp(exponents) / np.sqrt(np.linalg.det(2 * np.pi * covariances))


def all_rows(sizes):
    return np.array(list(itertools.product(*map(range, sizes))), float)


def exact_distance(a, b, sizes):
    rows = all_rows(sizes)
    return np.abs(density(a, rows) - density(b, rows)).sum() / 2


def with_holes(rows, rng, share=0.3):
    return np.where(rng.random(rows.shape) < share, np.nan, rows)


def deep_chain(depth):
    """Sums and products in turn, each product adding a fair coin."""
    node = Categorical(0, [0.5, 0.5])
    for variable in range(1, depth // 2 + 1):
        node = Sum([Product([node, Categorical(variable, [0.5, 0.5])])], [1.0])
    return node


def hidden_markov_chain(length, stay=0.9, right=0.8):
    """Two states that share their successors: 2^length paths through few nodes."""
    following = []
    for variable in reversed(range(length)):
        states = [
            Product([Categorical(variable, [p, 1 - p]), *following[state : state + 1]])
            for state, p in enumerate([right, 1 - right])
        ]
        following = [Sum(states, [stay, 1 - stay]), Sum(states, [1 - stay, stay])]
    return Sum(states, [0.5, 0.5])
