"""The two kinds of benchmark: a race against a peer, and a study with a target.

A module here subclasses them, and asv finds the subclasses. Each lists `cases`, a mapping from a
short description to keyword arguments. The first line of its docstring is its title in the report.
"""

import abc
import importlib
import inspect
import os
import pkgutil
import sys
from pathlib import Path

import numpy as np
from asv_runner.benchmarks.mark import SkipNotImplemented as Skip

#: pytest sets this, to run every benchmark once at a size that takes no time.
TINY = False


def sized(full, tiny=300):
    """Return `full`, or at most `tiny` under pytest. Call it when a benchmark runs."""
    return min(full, tiny) if TINY else full


def optional(module):
    """Import a peer, or skip the benchmark if it is not installed."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise Skip(f"{module} is not installed") from None


def data_file(name):
    """Return a file of real data from the folder MMGRID_DATA, or skip the benchmark."""
    folder = os.environ.get("MMGRID_DATA")
    if not folder or not Path(folder, name).exists():
        raise Skip(f"{name} is not in the folder MMGRID_DATA")
    return Path(folder, name)


def peak_megabytes():
    """Return the peak memory of this process. asv starts a new one for each case."""
    peak = optional("resource").getrusage(0).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def discover(kind):
    """Return the subclasses of `kind` in this folder, by the names that asv gives them."""
    return {
        f"{module.name}.{name}": suite
        for module in pkgutil.iter_modules([str(Path(__file__).parent)])
        for name, suite in vars(importlib.import_module(f"{__package__}.{module.name}")).items()
        if inspect.isclass(suite) and issubclass(suite, kind) and not inspect.isabstract(suite)
    }


class Race(abc.ABC):
    """One job done by mmgrid's public API and by its peers, on the same input.

    `peers` maps each peer's name to the method that runs it; a case that a peer cannot do raises
    `Skip` there. `floor` may name a method that only reads the input or writes the output, on the
    same threads. `targets` maps a case to the least ratio wanted over the fastest peer, or over
    `target_peer` if that names one.
    """

    cases = {}
    peers = {}
    targets = {}
    target_peer = None
    floor = None

    param_names = ["case", "side"]
    rounds = 1
    repeat = (3, 25, 1.0)
    sample_time = 0.02
    warmup_time = 0.25  # in a virtual machine, memory is slow until it has been used
    timeout = 300

    def __init_subclass__(cls):
        cls.sides = {"mmgrid": "ours", **cls.peers, **({"floor": cls.floor} if cls.floor else {})}
        cls.params = [list(cls.cases), list(cls.sides)]

    @abc.abstractmethod
    def prepare(self, **case):
        """Make the input, from a fixed seed, and keep it on `self`."""

    @abc.abstractmethod
    def ours(self):
        """Do the job through mmgrid, and return the result."""

    def check(self, ours, theirs):
        """Fail unless a peer's result is ours."""
        np.testing.assert_array_equal(ours, theirs)

    def setup(self, case, side):
        # asv calls this before every sample; the input and the warm-up are needed only once.
        if getattr(self, "_ready", None) != (case, side):
            self.prepare(**self.cases[case])
            self._run = getattr(self, self.sides[side])
            result = self._run()
            if side in self.peers:
                self.check(self.ours(), result)
            self._ready = case, side

    def time_it(self, case, side):
        self._run()


class Study(abc.ABC):
    """A figure that is not a time, such as a loss or a share of runs.

    `targets` maps a case to what is wanted of it, in words: ``"at least 0.9"``.
    """

    cases = {}
    targets = {}
    unit = ""

    param_names = ["case"]
    timeout = 900

    def __init_subclass__(cls):
        cls.params = [list(cls.cases)]

    @abc.abstractmethod
    def measure(self, **case):
        """Return the figure."""

    def track_it(self, case):
        return float(self.measure(**self.cases[case]))
