"""How like real rows the samples of `ts.fit` are, beside sequential CART and TabularARGN.

    python bench/synthetic.py DATA [--tables adult magic] [--against training unseen] [--argn]

Realism is 2 (1 - AUC) of XGBoost telling samples from real rows: 1 if it cannot, and 0 if it always
can. Against the training rows it rewards copying, as in the published figures. Against an unseen
half it does not, and copying is measured beside it: the share of samples that lie nearer to a
training row than to an unseen one, which is 0.5 for a model that has memorised nothing.

It needs xgboost, and --argn needs mostlyai-engine. Seconds are processor time on one thread.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score
from sklearn.model_selection import StratifiedKFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import treesketch as ts

Sampler = Callable[[int], pd.DataFrame]
TRAINING_SHARE = {"training": 0.9, "unseen": 0.5}
COPYING_ROWS = 4000
CART_LEAF = 5


def is_number(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf"


def stacked(*frames: pd.DataFrame) -> pd.DataFrame:
    """One after another, with the first frame's numbers as floats and the rest as categories."""
    rows = pd.concat(frames, ignore_index=True)
    labels = [name for name, column in frames[0].items() if not is_number(column)]
    rows[labels] = rows[labels].astype(str)
    return rows.astype({name: "category" if name in labels else float for name in rows})


def realism(real: pd.DataFrame, samples: pd.DataFrame) -> float:
    rows, is_sample = stacked(real, samples), np.repeat([0, 1], [len(real), len(samples)])
    areas = []
    for fitted, judged in StratifiedKFold(3, shuffle=True, random_state=0).split(rows, is_sample):
        judge = XGBClassifier(enable_categorical=True, n_jobs=1, random_state=0)
        judge.fit(rows.iloc[fitted], is_sample[fitted])
        areas.append(roc_auc_score(is_sample[judged], judge.predict_proba(rows.iloc[judged])[:, 1]))
    return 2 - 2 * float(np.mean(np.maximum(areas, 0.5)))


def copying(training: pd.DataFrame, unseen: pd.DataFrame, samples: pd.DataFrame) -> float:
    """By the L1 distance on columns scaled to [0, 1], for two halves of one size."""
    size = min(len(training), len(unseen))
    points = pd.get_dummies(stacked(training[:size], unseen[:size], samples[:COPYING_ROWS]))
    points = points.to_numpy(float)
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-12)
    *halves, drawn = np.split(points, [size, 2 * size])
    seen, other = (pairwise_distances_argmin_min(drawn, half, metric="l1")[1] for half in halves)
    return float(np.mean(1 + np.sign(other - seen)) / 2)


def treesketch(training: pd.DataFrame) -> Sampler:
    model = ts.fit(training, threads=1)
    return lambda count: model.sample(count, seed=0)


def sequential_cart(training: pd.DataFrame) -> Sampler:
    """Each column is a real value from the leaf of a tree on the columns before it."""
    codes = np.column_stack(
        [column if is_number(column) else pd.factorize(column)[0] for _, column in training.items()]
    )
    trees = []
    for k, (_, column) in list(enumerate(training.items()))[1:]:
        kind = DecisionTreeRegressor if is_number(column) else DecisionTreeClassifier
        trees.append(
            kind(min_samples_leaf=CART_LEAF, random_state=0).fit(codes[:, :k], codes[:, k])
        )

    def sample(count: int) -> pd.DataFrame:
        generator = np.random.default_rng(0)
        donors = [generator.integers(len(codes), size=count)]
        for k, tree in enumerate(trees, 1):
            leaves = tree.apply(codes[:, :k])
            order = np.argsort(leaves)
            reached = tree.apply(codes[np.column_stack(donors), np.arange(k)])
            ends = (np.searchsorted(leaves[order], reached, side) for side in ("left", "right"))
            donors.append(order[generator.integers(*ends)])
        pairs = zip(training.items(), donors, strict=True)
        return pd.DataFrame({name: column.to_numpy()[rows] for (name, column), rows in pairs})

    return sample


def tabular_argn(training: pd.DataFrame) -> Sampler:
    import torch
    from mostlyai.engine import TabularARGN

    torch.set_num_threads(1)
    model = TabularARGN(verbose=0, random_state=0)
    model.fit(training)
    return lambda count: model.sample(n_samples=count)[list(training)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--tables", nargs="+", default=["adult", "magic", "default", "diamonds"])
    parser.add_argument(
        "--against", nargs="+", choices=TRAINING_SHARE, default=list(TRAINING_SHARE)
    )
    parser.add_argument("--argn", action="store_true")
    parser.add_argument("--split", type=int, default=2, help="the seed of the split")
    arguments = parser.parse_args()
    methods = [treesketch, sequential_cart, *[tabular_argn] * arguments.argn]
    print(f"{'table':10}{'against':10}{'method':17}{'realism':>8}{'copying':>9}{'seconds':>9}")
    for name in arguments.tables:
        table = pd.read_csv(arguments.data / "tables" / f"{name}.csv.gz")
        table = table.sample(frac=1, random_state=arguments.split, ignore_index=True)
        for against in arguments.against:
            cut = int(TRAINING_SHARE[against] * len(table))
            training, unseen = table[:cut], table[cut:]
            real = training if against == "training" else unseen
            for method in methods:
                start = time.process_time()
                sample = method(training)
                seconds = time.process_time() - start
                samples = sample(len(real))
                copied = f"{copying(training, unseen, samples):.3f}" if real is unseen else ""
                print(
                    f"{name:10}{against:10}{method.__name__:17}{realism(real, samples):8.3f}"
                    f"{copied:>9}{seconds:9.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
