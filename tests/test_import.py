import subprocess
import sys

import pytest

import treesketch as ts

EXTRAS = {"dask", "distributed", "matplotlib", "pandas", "polars", "pyarrow", "scipy", "sklearn"}


def modules_after(code):
    script = f"import sys, treesketch as ts; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_importing_loads_no_extra_and_nothing_slow():
    assert not modules_after("pass") & (EXTRAS | {"networkx", "tqdm"})


def test_fitting_an_array_loads_no_extra():
    rows = "[[0, 1], [1, 1], [1, 0]] * 20"
    assert not modules_after(f"ts.fit_latent({rows}).log_prob({rows})") & EXTRAS


def test_extras_load_on_first_use():
    assert "matplotlib" in modules_after("ts.plot.tree")
    with pytest.raises(AttributeError, match="no attribute 'plots'"):
        _ = ts.plots
