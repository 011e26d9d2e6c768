"""Every row of the timing table in Bacigál's "Grid-based computing over joint probability
distribution": the time, the size of the result and the peak memory of the process."""

import pickle

from scipy import stats

import mmgrid as mg

from .harness import sized

#: (operation, bins, rows): the slide's seconds and megabytes, in R on a processor of 2021.
SLIDE = {
    ("sample data", None, 10**6): ("<1", "24"),
    ("sample data", None, 10**7): ("5", "240"),
    ("sample data", None, 10**8): ("40", "2,400"),
    ("breaks", 100, 10**6): ("<1", "<1"),
    ("breaks", 100, 10**7): ("1.5", "<1"),
    ("breaks", 100, 10**8): ("14", "<1"),
    ("breaks", 200, 10**7): ("1.6", "<1"),
    ("frequency", 100, 10**6): ("1", "16"),
    ("frequency", 100, 10**7): ("4", "16"),
    ("frequency", 100, 10**8): ("30", "16"),
    ("frequency", 200, 10**7): ("8", "128"),
}


def example():
    """Return the talk's distribution."""
    correlation = [[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]]
    return mg.GaussianCopula(correlation, [stats.norm(), stats.expon(), stats.uniform()])


class Slide:
    params = [list(SLIDE)]
    param_names = ["row"]
    rounds = 1
    repeat = (3, 9, 1.0)
    warmup_time = 0
    timeout = 300

    def setup(self, row):
        if getattr(self, "_ready", None) == row:
            return
        operation, bins, rows = row
        model, rows = example(), sized(rows, 3000)
        self.run = lambda: model.rvs(rows, rng=0)
        if bins:
            data, bins = self.run(), sized(bins, 10)
            self.run = lambda: mg.make_axes(data, bins=bins, breaks="quantile")
        if operation == "frequency":
            axes = self.run()
            self.run = lambda: mg.Grid.from_data(data, axes)
        self.run()
        self._ready = row

    def time_it(self, row):
        self.run()

    def peakmem_it(self, row):
        self.run()

    def track_size(self, row):
        buffers = []
        header = pickle.dumps(self.run(), protocol=5, buffer_callback=buffers.append)
        return len(header) + sum(buffer.raw().nbytes for buffer in buffers)

    track_size.unit = "bytes"
