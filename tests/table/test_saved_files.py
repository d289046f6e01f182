"""Files of format version 2, as first written, keep opening with the same scores.

Each holds a fit to `visits()`. The scores are those that the model gave before it was saved.
"""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treesketch as ts

SAVED = Path(__file__).parents[1] / "saved" / "version_2"
SCORES = json.loads((SAVED / "scores.json").read_text())


def visits():
    """A column of each kind, made without random numbers so that it never changes."""
    row = np.arange(600)
    wave = np.sin(row * 1.7) + np.sin(row * 0.37)
    shop = row * 7 % 40
    days = pd.Timestamp("2024") + pd.to_timedelta(row // 2, "D")
    return pd.DataFrame(
        {
            "day": days.tz_localize("Europe/Paris"),
            "zip": shop**3 % 1009,
            "region": np.array(list("abcde"))[shop % 5],
            "items": 1 + row // 150,
            "wave": wave,
            "echo": wave + np.sin(row * 2.9) / 50,
            "paid": [Decimal(int(k * k % 90 + k)).scaleb(-2) if k % 9 else None for k in row],
        }
    )


@pytest.mark.parametrize("name", SCORES)
def test_a_version_2_file_opens(name):
    model, rows = ts.load(SAVED / f"{name}.npz"), visits()
    np.testing.assert_allclose(model.log_prob(rows[::100]), SCORES[name], rtol=1e-5)
    assert model.sample(3).dtypes.equals(rows.dtypes)
