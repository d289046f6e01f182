"""Fits on two worker processes of a local cluster."""

import os

import dask.array as da
import networkx as nx
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import treesketch as ts
from treesketch.structure.counting import pair_tables
from treesketch.table import read_dataset


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    # Without a dashboard the scheduler still serves its health page, by default on every interface.
    serving = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, scheduler_kwargs=serving, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def fit(data):
    return ts.fit_ttns(data, nx.path_graph(8), sketch=ts.sketches.Markov(2), rank=3)


def test_fits_equal_those_in_memory(client, chain, cache):
    table = da.from_array(chain, (400, -1))
    assert_allclose(fit(table).to_dense(), fit(chain).to_dense(), atol=1e-13)
    for default in (ts.fit_ttns, ts.fit_spn):
        assert_allclose(default(table).log_prob(table), default(chain).log_prob(chain), atol=1e-7)


def test_a_worker_may_die_during_a_fit(client, chain, cache, tmp_path):
    marker, here = tmp_path / "died", os.getpid()

    def read(block, block_id):
        if block_id[0] == 5 and os.getpid() != here and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    client.wait_for_workers(2)
    model = fit(da.from_array(chain, (400, -1)).map_blocks(read, meta=chain[:0]))
    assert marker.exists()
    assert_allclose(model.to_dense(), fit(chain).to_dense(), atol=1e-13)


def test_codes_lost_between_passes_are_made_again(client, chain):
    dataset = read_dataset(da.from_array(chain, (400, -1)))
    pair = np.array([0]), np.array([2])
    before = pair_tables(dataset, *pair).values
    holder = max(client.has_what().items(), key=lambda worker: len(worker[1]))[0]
    client.restart_workers([holder])
    assert_allclose(pair_tables(dataset, *pair).values, before)
    assert_allclose(before, np.bincount(3 * chain[:, 0] + chain[:, 2]))
