"""`ts.fit` with its defaults beside a specialist for each question, on one thread.

    python bench/questions.py FOLDER [--part imputation|prediction|outliers|swapped]

FOLDER holds tables/*.csv.gz and anomalies/*.npz. It needs pandas and scikit-learn, and the
imputation part needs miceforest 6.0.5 with lightgbm 4.6.0. Times are CPU seconds.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import treesketch as ts
from treesketch.sklearn import DensityOutlierDetector

IMPUTED_ROWS, HIDDEN_SHARE = 8000, 0.2
# None stands for the last column.
TARGETS = {
    "adult": None,
    "magic": None,
    "credit_data": "Status",
    "abalone": None,
    "diamonds": "price",
}


def read(folder: Path, name: str) -> pd.DataFrame:
    """The table in a random order, with its text as categories."""
    frame = pd.read_csv(folder / "tables" / f"{name}.csv.gz", na_values="?", skipinitialspace=True)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    return frame.sample(frac=1, random_state=0, ignore_index=True)


def split(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    cut = len(frame) * 4 // 5
    return frame[:cut], frame[cut:].reset_index(drop=True)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, str]:
    start = time.process_time()
    return function(*arguments), f"{time.process_time() - start:.1f} s"


def show(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def heading(*names: str) -> None:
    print()
    show(*names)
    print("|---" + "|--:" * (len(names) - 1) + "|")


def imputation(folder: Path) -> None:
    """Both learn from the table with holes. An error is the RMSE over the column's spread."""
    from miceforest import ImputationKernel

    def by_miceforest(holed: pd.DataFrame) -> pd.DataFrame:
        kernel = ImputationKernel(holed, mean_match_candidates=0, random_state=0)
        kernel.mice(3, min_data_in_leaf=20, min_sum_hessian_in_leaf=1, num_threads=1)
        return kernel.complete_data()

    heading("table", "error", "miceforest", "labels right", "miceforest", "time", "miceforest")
    for name in "adult", "magic", "diamonds", "credit_data":
        truth = read(folder, name)[:IMPUTED_ROWS]
        hidden = truth.notna() & (np.random.default_rng(0).random(truth.shape) < HIDDEN_SHARE)
        numbers, labels = (truth.select_dtypes(kind).columns for kind in ("number", "category"))
        results = []
        for method in lambda holed: ts.fit(holed).impute(holed), by_miceforest:
            filled, seconds = timed(method, truth.mask(hidden))
            squares = ((filled[numbers] - truth[numbers]) ** 2).where(hidden[numbers])
            right = filled[labels].astype(object) == truth[labels].astype(object)
            error = (squares.mean() ** 0.5 / truth[numbers].std()).mean()
            results.append((error, f"{right.to_numpy()[hidden[labels]].mean():.1%}", seconds))
        show(name, *(cell for pair in zip(*results, strict=True) for cell in pair))


def prediction(folder: Path) -> None:
    """The model is not told which column is the target. Both learn from 80% of the rows."""
    heading("table", "score", "`ts.fit`", "boosting", "90% intervals cover", "time", "boosting")
    for name, target in TARGETS.items():
        train, test = split(read(folder, name))
        target = target or train.columns[-1]
        features, truth = test.drop(columns=target), test[target]
        model, seconds = timed(ts.fit, train)
        answer = model.predict(target, features)
        is_label = truth.dtype == "category"
        peer = HistGradientBoostingClassifier if is_label else HistGradientBoostingRegressor
        peer, peer_seconds = timed(
            peer(random_state=0).fit, train.drop(columns=target), train[target]
        )
        if is_label:
            own = roc_auc_score(truth == answer.labels[1], answer.probabilities[:, 1])
            other = roc_auc_score(truth == peer.classes_[1], peer.predict_proba(features)[:, 1])
            cells = "AUC", own, other, ""
        else:
            covered = truth.between(*answer.quantile([0.05, 0.95]).T).mean()
            cells = (
                "R²",
                r2_score(truth, answer.mean),
                peer.score(features, truth),
                f"{covered:.1%}",
            )
        show(name, *cells, seconds, peer_seconds)


def outliers(folder: Path) -> None:
    """Both learn from half of the normal rows, and score all other rows."""
    heading("set", "AUC", "five neighbours", "time")
    scores = []
    for file in sorted((folder / "anomalies").glob("*.npz")):
        with np.load(file) as arrays:
            rows, is_anomaly = arrays["X"].astype(np.float64), arrays["y"] == 1
        normal = np.random.default_rng(0).permutation(np.flatnonzero(~is_anomaly))
        in_train = np.isin(np.arange(len(rows)), normal[: len(normal) // 2])
        train, test, truth = rows[in_train], rows[~in_train], is_anomaly[~in_train]
        detector, seconds = timed(DensityOutlierDetector().fit, train)
        scaled = StandardScaler().fit(train).transform
        distances = NearestNeighbors(n_neighbors=5).fit(scaled(train)).kneighbors(scaled(test))[0]
        scores.append(
            [roc_auc_score(truth, s) for s in (-detector.score_samples(test), distances[:, -1])]
        )
        show(file.stem, *scores[-1], seconds)
    show("mean of sets 1, 3, 5…, on which the score was chosen", *np.mean(scores[::2], axis=0), "")
    show("mean of the other sets", *np.mean(scores[1::2], axis=0), "")
    show("mean of all", *np.mean(scores, axis=0), "")


def swapped(folder: Path) -> None:
    """One cell of each unseen row of diamonds is replaced with that of another row."""
    train, test = split(read(folder, "diamonds"))
    generator = np.random.default_rng(0)
    columns = generator.integers(test.shape[1], size=len(test))
    donors = test.sample(frac=1, random_state=generator, ignore_index=True)
    spoiled = test.mask(columns[:, None] == np.arange(test.shape[1]), donors)
    changed = (spoiled != test).any(axis=1).to_numpy()
    found = ts.fit(train).surprise(spoiled).to_numpy().argmax(axis=1) == columns
    heading("swapped column", "rows changed", "named by the greatest surprise")
    for k, name in [*enumerate(test.columns), (columns, "any")]:
        rows = changed & (columns == k)
        show(name, rows.sum(), f"{found[rows].mean():.1%}")


def main() -> None:
    parts = {part.__name__: part for part in (imputation, prediction, outliers, swapped)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=parts)
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in [arguments.part] if arguments.part else parts:
            parts[name](arguments.folder)


if __name__ == "__main__":
    main()
