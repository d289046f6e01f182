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

def endless_fit(threads=None):
    # Hours of work in one native call, and minutes in each thread's share of it.
    data, sketch = np.tile(rows, (250, 1)), ts.sketches.Perturbative(40)
    ts.fit_ttns(data, nx.full_rary_tree(2, 40), sketch=sketch, rank=2, threads=threads)
"""


def run(script, prelude=PRELUDE, **environment):
    code = prelude + textwrap.dedent(script)
    env = os.environ | environment
    return subprocess.run(
        [sys.executable, "-c", code], env=env, capture_output=True, text=True, timeout=60
    )


def output(script, **options):
    result = run(script, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def test_a_forked_child_fits_again():
    script = """
    expected = ts.fit_ttns(rows, threads=2).log_prob(rows)
    if (child := os.fork()) == 0:
        signal.alarm(50)
        os._exit(int((ts.fit_ttns(rows, threads=2).log_prob(rows) != expected).any()))
    print(os.waitpid(child, 0)[1])
    """
    assert output(script) == ["0"]


@pytest.mark.skipif(sys.platform != "linux", reason="the pool that hangs is GNU OpenMP's")
def test_a_first_import_in_the_child_of_another_openmp_user_fits():
    script = """
    import ctypes, os, signal
    import numpy as np

    gomp = ctypes.CDLL("libgomp.so.1")
    gomp.GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None), None, 2, 0)
    if (child := os.fork()) == 0:
        signal.alarm(50)
        import treesketch as ts
        rows = np.random.default_rng(0).integers(2, size=(20_000, 300))
        edges = [sorted(ts.chow_liu(rows, threads=threads).edges) for threads in (1, 2)]
        os._exit(int(edges[0] != edges[1]))
    print(os.waitpid(child, 0)[1])
    """
    assert output(script, prelude="") == ["0"]


@pytest.mark.parametrize(
    "work",
    [
        "endless_fit(threads=1)",
        "endless_fit(threads=2)",
        "Jobs().run([endless_fit] * 2)",
        "Jobs().run([lambda: Jobs().run([endless_fit] * 2), lambda: None])",
    ],
)
def test_other_threads_run_during_a_fit_and_ctrl_c_stops_all_of_it(work):
    # A thread that missed the signal would keep the process alive past the time-out.
    script = f"""
    import sys
    from treesketch._util.jobs import Jobs

    def is_sketching():
        # This thread sees the native call on a stack only while the call has released the GIL.
        frames = sys._current_frames().values()
        return any(frame.f_code.co_qualname == "RecursiveFeatures.__call__" for frame in frames)

    def interrupt():
        while not is_sketching():
            time.sleep(0.01)
        time.sleep(0.3)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()
    _core.request_threads(4)
    try:
        {work}
    except KeyboardInterrupt:
        print("interrupted", np.isfinite(ts.fit_graphical(rows).log_prob(rows)).all())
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


def system_with(folder, groups, files):
    """A made-up file system, in which this process is in the given cgroups."""
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text + "\n")
    return folder


def old_quota(group, quota):
    return {f"{group}/cpu.cfs_quota_us": str(quota), f"{group}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "20000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/job/step", {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}, 3),
        ("0::/job/step", {"job/cpu.max": "300000 100000", "job/step/cpu.max": "2000 1000"}, 2),
        ("0::/mine", {"theirs/cpu.max": "100000 100000"}, None),
        ("2:cpu,cpuacct:/docker/1f", old_quota("cpu", 300000), 3),
        ("3:cpuset:/\n2:cpu:/job", old_quota("cpu", -1) | old_quota("cpu/job", 400000), 4),
        ("2:cpu:/", old_quota("cpu", -1), None),
        ("", {}, None),
    ],
)
def test_the_cpu_quota_of_the_process_is_read(groups, files, cores, tmp_path):
    assert cpu_quota(system_with(tmp_path, groups, files)) == cores


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": "1000"}),
        ("0::/job/step", {"job/memory.max": "1000", "job/step/memory.max": "max"}),
        ("0::/job/step", {"job/memory.max": "5000", "job/step/memory.max": "1000"}),
        ("4:memory:/slurm/job\n0::/", {"memory/slurm/job/memory.limit_in_bytes": "1000"}),
    ],
)
def test_the_memory_limit_of_the_process_is_read(groups, files, tmp_path):
    assert memory_size(system_with(tmp_path, groups, files)) == 1000


def test_without_proc_the_machine_sets_the_limits(tmp_path):
    assert cpu_quota(tmp_path) is None
    assert memory_size(tmp_path) >= memory_size()


@pytest.mark.skipif(sys.platform != "linux", reason="macOS does not enforce these limits")
@pytest.mark.parametrize(("limit", "field"), [("RLIMIT_AS", 0), ("RLIMIT_DATA", 5)])
def test_work_beyond_a_ulimit_is_refused(limit, field):
    script = f"""
    import resource
    used = int(open("/proc/self/statm").read().split()[{field}]) * resource.getpagesize()
    resource.setrlimit(resource.{limit}, (used + 10**9, resource.RLIM_INFINITY))
    try:
        ts.chow_liu(np.eye(2, 20_000, dtype=np.uint8), categories=2)
    except ValueError as error:
        print("would take 1.6 GB" in str(error))
    """
    assert output(script) == ["True"]


def test_a_notebook_without_widgets_gets_a_text_bar_and_no_warning():
    script = """
    import sys, types, warnings
    from treesketch._util.runtime import with_progress

    # What tqdm looks at to recognise a notebook.
    shell = types.SimpleNamespace(config={"IPKernelApp": {}})
    sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: shell)
    sys.modules["ipykernel"] = types.ModuleType("ipykernel")
    sys.modules["ipywidgets"] = None
    warnings.simplefilter("error")
    print(*with_progress([1, 2], "counting", True))
    """
    result = run(script, prelude="")
    assert result.stdout.split() == ["1", "2"], result.stderr
    assert "counting: 100%" in result.stderr


def test_threads_follow_the_cap_threadpoolctl_and_the_argument():
    with using_threads(3):
        assert _core.thread_count() == 3
    with threadpool_limits(1):
        assert _core.thread_count() == 1
    script = "for cap in (64, 2):\n    _core.cap_threads(cap)\n    print(_core.thread_count())"
    assert output(script, OMP_NUM_THREADS="8") in (["8", "2"], ["1", "1"])  # without OpenMP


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
