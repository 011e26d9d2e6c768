"""What a new process pays before it works at full speed."""

import os
import statistics
import subprocess
import sys
import tempfile
import time

from . import harness

PREAMBLE = "import numpy as np, mmgrid as mg; x = np.random.default_rng(0).random(({rows}, 3))\n"
CALLS = {
    "Grid.from_data": "mg.Grid.from_data(x)",
    "count_contexts": "mg.count_contexts(x[:, 0] < 0.3, order=3)",
    "PartitionMarkov.fit": "mg.PartitionMarkov.fit(x[:, 0] < 0.3)",
    "MixedMarkov.fit": "mg.MixedMarkov.fit(x < 0.3)",
    "MixedMarkov.fit with bins": "mg.MixedMarkov.fit(x, bins=3)",
}


def seconds(*arguments, cold=False):
    """Time a new Python process. Under pytest, it only imports mmgrid."""
    command = [sys.executable, *(("-c", "import mmgrid") if harness.TINY else arguments)]
    with tempfile.TemporaryDirectory() as empty:
        settings = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
        start = time.perf_counter()
        subprocess.run(command, env=settings, check=True, capture_output=True)
        return time.perf_counter() - start


class Cold(harness.Study):
    """Start-up with an empty cache: a new process, compilation included; the median of three."""

    cases = {"python -m mmgrid": {"arguments": ["-m", "mmgrid"]}} | {
        f"{name}, 10^5 rows": {"arguments": ["-c", PREAMBLE.format(rows=10**5) + call]}
        for name, call in CALLS.items()
    }
    targets = dict.fromkeys(cases, "at most 10") | {"python -m mmgrid": "at most 30"}
    unit = "seconds"

    def measure(self, arguments):
        return statistics.median(seconds(*arguments, cold=True) for _ in range(harness.sized(3, 1)))


class Warm(harness.Study):
    """Start-up with a warm cache: a new process, the import and a first call on 100 rows."""

    cases = {name: {"call": call} for name, call in CALLS.items()}
    targets = dict.fromkeys(cases, "under 2")
    unit = "seconds"

    def measure(self, call):
        program = PREAMBLE.format(rows=100) + call
        return min(seconds("-c", program) for _ in range(harness.sized(3, 1)))
