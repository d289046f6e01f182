"""Held-out likelihood and imputation on real categorical tables, with 20% of test cells hidden.

    python bench/tables.py FOLDER

FOLDER holds tables/{mushroom.csv.gz, votes.csv, nursery.csv.gz, adult.csv.gz} and
proteins/PF00014.npz.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import treesketch as ts

FITS = {"Chow-Liu": ts.fit_graphical, "`fit_ttns`": ts.fit_ttns, "`fit_latent`": ts.fit_latent}


def splits(folder: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, int | None]]:
    for file in ("mushroom.csv.gz", "votes.csv", "nursery.csv.gz", "adult.csv.gz"):
        frame = pd.read_csv(folder / "tables" / file, na_values="?", skipinitialspace=True)
        for name in frame.select_dtypes("number"):
            if frame[name].nunique() > 16:
                frame[name] = pd.qcut(frame[name], 8, duplicates="drop")
        frame = frame.astype("category").sample(frac=1, random_state=0)
        cut = len(frame) * 4 // 5
        yield file.partition(".")[0], frame[:cut], frame[cut:], None
    with np.load(folder / "proteins" / "PF00014.npz") as arrays:
        yield "PF00014", pd.DataFrame(arrays["train"]), pd.DataFrame(arrays["test"]), 21


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    print("| table | model | NLL, whole rows | NLL, cells hidden | imputed right |")
    print("|---|---|--:|--:|--:|")
    for name, train, test, categories in splits(parser.parse_args().folder):
        hidden = (np.random.default_rng(0).random(test.shape) < 0.2) & test.notna().to_numpy()
        holed, truth = test.mask(hidden), test.to_numpy()[hidden]
        commonest = holed.fillna(train.mode().iloc[0]).to_numpy()[hidden]
        print(f"| {name} | most frequent label | | | {(commonest == truth).mean():.1%} |")
        for title, fit in FITS.items():
            model = fit(train, categories=categories)
            whole, partial, filled = (
                model.log_prob(test),
                model.log_prob(holed),
                model.impute(holed),
            )
            if not np.isfinite([whole, partial]).all() or filled.isna().any(axis=None):
                raise SystemExit(f"{title} gave an answer that is not a number on {name}")
            right = (filled.to_numpy()[hidden] == truth).mean()
            print(
                f"| | {title} | {-whole.mean():.2f} | {-partial.mean():.2f} | {right:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
