"""Every CSV table of a folder, as pandas reads it, through all four fits.

    python bench/mixed_tables.py FOLDER [--rows N]

Each fit sees 80% of the rows. The others must score finitely, and samples must be valid. The table
shows the held-out negative log-likelihood in nats a row, and the fit's CPU seconds.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import treesketch as ts

FITS = (ts.fit_graphical, ts.fit_ttns, ts.fit_latent, ts.fit_spn)
IDENTIFIERS = ["PassengerId", "Name", "Ticket", "Cabin"]
TIMESTAMPS = ["time_hour"]
SAMPLES = 20_000


def read(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path).drop(columns=IDENTIFIERS, errors="ignore")
    return table.assign(
        **{name: pd.to_datetime(table[name]) for name in TIMESTAMPS if name in table}
    )


def faults(real: pd.Series, drawn: pd.Series) -> Iterator[str]:
    """The ways in which a sampled column is invalid."""
    # Where many cells are missing, the known ones need not be typical.
    frequent = 0.05 if real.isna().mean() < 0.05 else 1
    real = real.dropna()
    if drawn.dtype != real.dtype or drawn.isna().any():
        yield f"{drawn.dtype} with {drawn.isna().sum()} holes"
    shares = real.value_counts(normalize=True)
    for value, share in shares[shares > frequent].items():
        if abs((drawn == value).mean() - share) > 0.02 + 3 * np.sqrt(share / len(real)):
            yield f"{value!r} in {(drawn == value).mean():.1%} of the rows, not {share:.1%}"
    is_whole = real.dtype.kind in "iuf" and (real % 1 == 0).all()
    if real.dtype.kind == "M":
        if (real.dt.floor("h") == real).all() and (drawn.dt.floor("h") != drawn).any():
            yield "off the hour"
    elif real.dtype.kind not in "iuf" or (is_whole and len(shares) <= 32):
        if not drawn.isin(shares.index).all():
            yield "a code that does not exist"
    else:
        if real.min() >= 0 > drawn.min():
            yield "negative"
        for digits in range(5):
            if np.allclose(real, real.round(digits), 1e-12, 0) and not np.allclose(
                drawn, drawn.round(digits), 1e-12, 0
            ):
                yield f"over {digits} digits"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, help="use at most this many rows of each table")
    arguments, problems = parser.parse_args(), []
    print(
        "| table |",
        " | ".join(f"`{fit.__name__}`" for fit in FITS),
        "|\n|---|" + "--:|" * len(FITS),
    )
    for path in sorted(arguments.folder.glob("*.csv*")):
        name, table = (
            path.name.partition(".")[0],
            read(path).sample(frac=1, random_state=0)[: arguments.rows],
        )
        training, held_out = table[: len(table) * 4 // 5], table[len(table) * 4 // 5 :]
        cells = []
        for fit in FITS:
            start = time.process_time()
            model = fit(training)
            seconds = time.process_time() - start
            scores, drawn = model.log_prob(held_out, unknown="rare"), model.sample(SAMPLES, seed=0)
            found = [f"{k}: {fault}" for k in table for fault in faults(training[k], drawn[k])]
            found += [] if np.isfinite(scores).all() else ["a score that is not finite"]
            problems += [f"{name}, {fit.__name__}, {each}" for each in found]
            cells.append(f"{-scores.mean():.2f} ({seconds:.1f} s)")
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    print("\n".join(problems) or "\nEvery held-out score is finite, and every sample valid.")
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
