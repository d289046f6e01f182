import numpy as np
import pytest


@pytest.fixture(scope="session")
def chain():
    """3,000 rows of 8 columns with 3 labels. Each column often copies one of the two before it."""
    rng = np.random.default_rng(0)
    rows = rng.integers(3, size=(3000, 8), dtype=np.int8)
    for k in range(2, 8):
        copied = rng.choice([k, k - 1, k - 2], size=len(rows), p=[0.3, 0.45, 0.25])
        rows[:, k] = rows[np.arange(len(rows)), copied]
    rows.flags.writeable = False
    return rows


@pytest.fixture(params=["held", "read again"])
def cache(request, monkeypatch):
    """Runs a test with the codes held between passes, and with no room for them."""
    monkeypatch.setenv("TREESKETCH_CACHE_MB", "100" if request.param == "held" else "0")
    return request.param
