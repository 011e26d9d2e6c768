"""Both talks' examples, with each estimate beside the known truth: ``python -m mmgrid``."""

import contextlib
import math
import time
from collections.abc import Iterator

import numpy as np
from scipy import stats

import mmgrid as mg

ROWS = SYMBOLS = 10**6
CORRELATION = 0.8


@contextlib.contextmanager
def timed(step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"  {step:<44}{time.perf_counter() - start:10.3f} s", flush=True)


def compare(figures: dict[str, tuple[float, float]]) -> None:
    print(f"\n  {'':<44}{'estimate':>10}{'truth':>10}")
    for name, (estimate, truth) in figures.items():
        print(f"  {name:<44}{estimate:10.4f}{truth:10.4f}")


def grid_example() -> None:
    print("Bacigál: normal, exponential and uniform variables under a Gaussian copula\n")
    normal, exponential = stats.norm(), stats.expon()
    correlations = np.array([[1, CORRELATION, 0], [CORRELATION, 1, 0], [0, 0, 1]])
    model = mg.GaussianCopula(correlations, [normal, exponential, stats.uniform()])
    with timed(f"draw {ROWS:,} rows"):
        sample = model.rvs(ROWS, rng=0)
    with timed("find 100 bins a variable"):
        axes = mg.make_axes(sample, bins=100)
    with timed("count 100 x 100 x 100 cells"):
        grid = mg.Grid.from_data(sample, axes)
    with timed("answer the questions below"):
        medians = [0, math.log(2), 0.5]
        orthant = (1 / 4 + math.asin(CORRELATION) / (2 * math.pi)) / 2
        # Given x2, x1 is normal; above x2's median, its mean is the correlation times E|Z|.
        upper_half = grid.where(x2=(math.log(2), math.inf))
        given_median = grid.where(x2=(0.68, 0.71))
        x1_given_median = stats.norm(0, math.sqrt(1 - CORRELATION**2))
        figures = {
            "P(each is at most its median)": (grid.cdf(medians), orthant),
            "mean of x2": (grid.mean("x2"), exponential.mean()),
            "99.9% quantile of x2": (grid.quantile("x2", 0.999), exponential.ppf(0.999)),
            "mean of x1, given x2 above its median": (
                upper_half.mean("x1"),
                CORRELATION * math.sqrt(2 / math.pi),
            ),
            "90% quantile of x1, given x2 at its median": (
                given_median.quantile("x1", 0.9),
                x1_given_median.ppf(0.9),
            ),
        }
    compare(figures)


def chain_example() -> None:
    print("García: a binary chain of order 2 whose four states fall into two parts\n")
    parts, laws = [["00", "01"], ["10", "11"]], [[0.4, 0.6], [0.2, 0.8]]
    truth = mg.PartitionMarkov.from_parts(parts, laws, alphabet="01")
    with timed(f"simulate {SYMBOLS:,} symbols"):
        sequence = truth.simulate(SYMBOLS, rng=0)
    with timed("count the contexts"):
        counts = mg.count_contexts(sequence, order=2)
    with timed("measure the distances between states"):
        distances = mg.distance_matrix(counts)
    with timed("group the states"):
        labels = mg.partition(counts, method="greedy")

    states = [counts.alphabet.spell(state) for state in counts.states]
    members = [(labels == part).nonzero()[0] for part in range(labels.max() + 1)]
    found = [[states[i] for i in part] for part in members]
    print(f"\n  distances from {states[0]} to {states[1:]}: {distances[:3].round(2).tolist()}")
    print(f"  parts found  {found}\n  true parts   {parts}")
    pooled = [counts.counts[part].sum(axis=0) for part in members]
    compare(
        {
            f"P(0 | {', '.join(map(str, part))})": (
                row[0] / row.sum(),
                truth.predict_proba(part[0])[0],
            )
            for part, row in zip(found, pooled, strict=True)
        }
    )


def main() -> None:
    grid_example()
    print()
    chain_example()
    print("\nTimes include loading the kernels, and on the first run compiling them.")


if __name__ == "__main__":
    main()
