"""mmgrid inside other people's processes."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and limits memory")


def python(*arguments, **settings):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_threads_forks_and_pools_give_the_same_bits(layer):
    if layer == "omp":
        try:
            importlib.import_module("numba.np.ufunc.omppool")
        except ImportError:
            pytest.skip("this machine has no OpenMP library")
    program = Path(__file__).with_name("host_program.py")
    settings = {"NUMBA_THREADING_LAYER": layer, "NUMBA_NUM_THREADS": "3"}
    assert python(program, layer, OMP_WAIT_POLICY="passive", **settings) == "all equal\n"


TOO_LARGE = """
import resource
import numpy as np
import mmgrid as mg

rows = np.random.default_rng(0).random((1000, 5))
edges = np.linspace(0, 1, 101)
sparse = mg.Grid.from_data(rows, [edges] * 5)
chain = mg.PartitionMarkov.from_parts([[""]], [[0.5, 0.5]], alphabet="ab")
resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, 6 * 10**9))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for call in (
    lambda: sparse.counts,
    lambda: sparse.table("cdf"),
    lambda: sparse.smooth(),
    lambda: sparse.rvs(10**9),
    lambda: mg.make_axes(rows, bins=10**10, breaks="equal"),
    lambda: mg.Grid.from_pdf(lambda points: points[:, 0], [edges] * 5),
    lambda: mg.distance_matrix(np.ones((30_000, 2))),
    lambda: mg.count_contexts("abab", order=10**9),
    lambda: mg.PartitionMarkov.fit("abab", max_order=10**9),
    lambda: chain.simulate(10**10),
):
    try:
        call()
    except (MemoryError, ValueError) as error:
        print(type(error).__name__, error)
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 300_000  # kB
"""


def test_jobs_too_large_for_a_capped_process_are_refused_before_allocating():
    refusals = python("-c", TOO_LARGE, NUMBA_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1").splitlines()
    assert len(refusals) == 10
    assert not [refusal for refusal in refusals if "Unable to allocate" in refusal]
