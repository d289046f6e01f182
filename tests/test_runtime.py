"""Living beside forks, signals, other threads, other OpenMP users and containers."""

import os
import subprocess
import sys
import textwrap

import pytest
from threadpoolctl import threadpool_limits

from treesketch import _core
from treesketch._util.runtime import cpu_quota, memory_size, using_threads

PRELUDE = """
import os, signal, threading, time
import networkx as nx
import numpy as np
import treesketch as ts
from treesketch import _core

rows = ts.spins.ising(nx.cycle_graph(40), 0.8).sample(20_000, seed=0)

def endless_fit():
    # Hours of work in one native call.
    data = np.tile(rows, (250, 1))
    ts.fit_ttns(data, nx.full_rary_tree(2, 40), sketch=ts.sketches.Perturbative(40), rank=2)
"""


def run(script, prelude=PRELUDE, **environment):
    code = prelude + textwrap.dedent(script)
    env = os.environ | environment
    return subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=120
    )


def output(script, **options):
    result = run(script, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_a_forked_child_fits_again():
    script = """
    expected = ts.fit_ttns(rows, threads=2).log_prob(rows)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(int((ts.fit_ttns(rows, threads=2).log_prob(rows) != expected).any()))
    print(os.waitpid(child, 0)[1])
    """
    assert output(script) == ["0"]


def test_other_threads_run_during_a_fit_and_can_interrupt_it():
    script = """
    main = threading.main_thread().ident

    def interrupt_from_inside():
        # This thread sees the native call on the stack only while the call has released the GIL.
        import sys
        while sys._current_frames()[main].f_code.co_qualname != "RecursiveFeatures.__call__":
            time.sleep(0.01)
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_from_inside).start()
    try:
        endless_fit()
    except KeyboardInterrupt:
        print("interrupted", np.isfinite(ts.fit_ttns(rows).log_prob(rows)).all())
    """
    assert output(script) == ["interrupted", "True"]


@pytest.mark.parametrize("order", ["treesketch, sklearn.cluster", "sklearn.cluster, treesketch"])
def test_scikit_learns_openmp_lives_beside_ours(order):
    script = f"""
    import {order}
    rows = np.random.default_rng(0).integers(2, size=(20_000, 30))
    for _ in range(2):
        print(len(treesketch.fit_ttns(rows, threads=2).columns))
        print(len(set(sklearn.cluster.KMeans(2, max_iter=3).fit_predict(rows))))
    """
    assert output(script, prelude="import numpy as np\n") == ["30", "2"] * 2


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 2),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_a_containers_quota_is_read(files, cores, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cores


def test_a_containers_memory_is_read(tmp_path):
    (tmp_path / "memory.max").write_text("1000000\n")
    assert memory_size(tmp_path) == 1_000_000


def test_threads_follow_the_cap_threadpoolctl_and_the_argument():
    with using_threads(3):
        has_openmp = _core.thread_count() == 3
    with threadpool_limits(1):
        assert _core.thread_count() == 1
    script = "for cap in (64, 2):\n    _core.cap_threads(cap)\n    print(_core.thread_count())"
    assert output(script, OMP_NUM_THREADS="8") == (["8", "2"] if has_openmp else ["1", "1"])


def test_the_environment_forces_an_instruction_level():
    assert output("print(_core.active_level())", TREESKETCH_SIMD="baseline") == ["baseline"]
    assert "TREESKETCH_SIMD is 'mmx'" in run("", TREESKETCH_SIMD="mmx").stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_beyond_the_input_and_output_stays_small():
    script = """
    def megabytes(field):
        lines = open("/proc/self/status")
        return next(int(line.split()[1]) for line in lines if field in line) / 1024

    data, path = np.tile(rows, (200, 1)), nx.path_graph(40)
    open("/proc/self/clear_refs", "w").write("5")
    before = megabytes("VmRSS")
    model = ts.fit_ttns(data, path, sketch=ts.sketches.Markov(), rank=2)
    scores = model.log_prob(data)
    print(megabytes("VmHWM") - before - scores.nbytes / 2**20, data.nbytes / 2**20)
    """
    extra, size = map(float, output(script))
    assert extra < size
