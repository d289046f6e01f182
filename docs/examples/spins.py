"""Recover an Ising model with loops from its samples, and compare the fit with the truth.

python docs/examples/spins.py [picture.png]
"""

import sys

import networkx as nx
from matplotlib.figure import Figure

import treesketch as ts

ladder = nx.ladder_graph(10)  # Two rails of ten spins, joined by rungs: not a tree.
zigzag = nx.path_graph([k // 2 + 10 * (k % 2) for k in ladder])  # Few edges cross any cut of it.
truth = ts.spins.ising(ladder, beta=0.5, tree=zigzag)
train, test = truth.sample(50_000, seed=0), truth.sample(50_000, seed=1)

models = {"tree graphical model": ts.fit_graphical(train), "tensor network": ts.fit_ttns(train)}
for name, model in models.items():
    divergence = (truth.log_prob(test) - model.log_prob(test)).mean()
    print(f"{name:<21} KL divergence from the truth {divergence:.4f} nats")

network = models["tensor network"]
for name, model in (("truth", truth), ("fit", network)):
    up = model.marginal([5], given={0: 1, 10: 1})[1]
    print(f"P(spin 5 is up | the first rung is up), {name}: {up:.3f}")

figure = Figure(figsize=(7.5, 5.5), layout="constrained")
axes = figure.subplot_mosaic([["tree", "tree"], list(models)], height_ratios=[2, 3])
ts.plot.tree(network, positions={k: (k % 10, k // 10) for k in ladder}, ax=axes["tree"])
for name, model in models.items():
    ts.plot.correlations(model, test, ax=axes[name]).set_title(name)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "spins.png", dpi=90)
