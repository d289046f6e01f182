"""Compress a latent tree, and see what each extra bit buys.

python docs/examples/compression.py picture.png
"""

import sys

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

import treesketch as ts

# A ring of 16 spins: few enough states for the true distance to be summed exactly.
spins = ts.spins.ising(nx.cycle_graph(16), beta=0.6).sample(20_000, seed=0)
model = ts.fit_latent(spins, states=4)
parameters = sum(table.size for table in model.tables)

epsilons = np.geomspace(0.3, 1e-4, 12)
bits, certificates, distances = [], [], []
for epsilon in epsilons:
    sent = ts.compress(model, epsilon).to_bytes()
    received = ts.Message.from_bytes(sent)  # The receiver needs nothing but the bytes.
    bits.append(received.bits / parameters)
    certificates.append(received.bound)
    distances.append(ts.total_variation(model, received.decode()).value)

figure = Figure(figsize=(6, 4), layout="constrained")
axes = figure.subplots()
axes.semilogy(bits, epsilons, "_", color="0.3", markersize=14, label="ε asked for")
axes.semilogy(bits, certificates, "o-", markersize=4, label="certificate")
axes.semilogy(bits, distances, "o-", markersize=4, label="exact distance")
axes.set(
    title=f"A latent tree of {parameters:,} parameters, compressed",
    xlabel="bits per parameter (float64 takes 64)",
    ylabel="total variation from the original",
)
axes.legend(frameon=False)
figure.savefig(sys.argv[1], dpi=100)
