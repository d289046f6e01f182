"""fit_latent beside cirkit's hidden Chow-Liu tree and pyAgrum's greedy network, on one thread.

    python bench/latent_peers.py DATA [--sets nltcs plants dna]

Needs libcirkit, torch and pyagrum. cirkit trains until `valid` stops improving; its time is that to
its best epoch, without the time spent on scoring. Ours is the whole call. All are processor time.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyagrum
import torch
from cirkit.pipeline import PipelineContext
from cirkit.templates.data_modalities import tabular_data

import treesketch as ts
from treesketch._util.ragged import Array

STATES = 16
BATCH = 256
PATIENCE = 3
MOST_EPOCHS = 100


def run_treesketch(train: Array, valid: Array, test: Array, **options: Any) -> tuple[float, float]:
    start = time.process_time()
    model = ts.fit_latent(train, valid=valid, threads=1, **options)
    seconds = time.process_time() - start
    return -model.log_prob(test).mean(), seconds


def run_cirkit(*splits: Array) -> tuple[float, float]:
    torch.manual_seed(0)
    train, valid, test = (torch.from_numpy(rows.astype(np.int64)) for rows in splits)
    start = time.process_time()
    symbolic = tabular_data(
        "chow-liu-tree",
        data=train,
        input_layers={"name": "categorical", "args": {"num_categories": 2}},
        num_input_units=STATES,
        sum_product_layer="cp",
        num_sum_units=STATES,
    )
    context = PipelineContext(backend="torch", semiring="lse-sum", fold=True, optimize=True)
    circuit = context.compile(symbolic)
    optimiser = torch.optim.Adam(circuit.parameters(), lr=0.05)
    seconds = time.process_time() - start

    epochs = []
    while len(epochs) < MOST_EPOCHS and (not epochs or min(epochs) in epochs[-PATIENCE:]):
        start = time.process_time()
        for batch in train[torch.randperm(len(train))].split(BATCH):
            optimiser.zero_grad()
            (-circuit(batch).mean()).backward()
            optimiser.step()
        seconds += time.process_time() - start
        with torch.no_grad():
            epochs.append((-circuit(valid).mean().item(), -circuit(test).mean().item(), seconds))
    return min(epochs)[1:]


def run_pyagrum(train: Array, _valid: Array, test: Array) -> tuple[float, float]:
    frame = pd.DataFrame(train).add_prefix("x")
    template = pyagrum.BayesNet()
    for name in frame:
        template.add(pyagrum.RangeVariable(name, name, 0, 1))
    start = time.process_time()
    learner = pyagrum.BNLearner(frame, template)
    learner.setNumberOfThreads(1)
    learner.useSmoothingPrior(0.1)
    learner.useGreedyHillClimbing()
    learner.useScoreBIC()
    network = learner.learnBN()
    seconds = time.process_time() - start
    total = 0.0
    for name in frame:
        table = network.cpt(name)
        cells = tuple(test[:, int(axis[1:])] for axis in reversed(table.names))
        total -= np.log(table.toarray()[cells]).mean()
    return total, seconds


def compare(name: str, splits: list[Array]) -> None:
    results = {
        "cirkit": run_cirkit(*splits),
        "pyAgrum": run_pyagrum(*splits),
        f"states={STATES}": run_treesketch(*splits, states=STATES),
        "default": run_treesketch(*splits),
    }
    for method, (loss, seconds) in results.items():
        speed = results["cirkit"][1] / seconds
        print(f"{name:8}{method:11}{loss:8.3f}{seconds:9.2f}{speed:9.0f}x", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["nltcs", "plants", "dna"])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(f"{'':19}{'test NLL':>8}{'seconds':>9}{'vs cirkit':>10}")
    for name in arguments.sets:
        with np.load(arguments.data / "twenty" / f"{name}.npz") as split:
            compare(name, [split[part] for part in ("train", "valid", "test")])
