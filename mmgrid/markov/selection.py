"""Fit coupled chains, and make the choices that the user left open on held-back rows.

A *plan* names the joint symbols, the orders, and the series whose margins are repaired. Plans are
fitted to the earlier rows and scored on the later ones, simplest first; one replaces the best so
far if it gains more than a standard error. The winner is fitted again to all rows.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mmgrid._extras import tracked
from mmgrid.markov import mixture as mixtures
from mmgrid.markov.alphabet import GAP, Alphabet
from mmgrid.markov.coupling import EXACT, ROUGH, Coupling
from mmgrid.markov.fitting import Method, fit_chain
from mmgrid.markov.mixture import Mixture
from mmgrid.markov.model import PartitionMarkov
from mmgrid.markov.sequences import Encoded

# With this many rows a cell, counting costs under 0.005 nats a row, and no mixture is tried.
_ROWS_PER_FILLED_CELL = 100
# Every key's law passes over the whole table, so a larger one is left to a mixture.
_MOST_TABLE_VALUES = 1 << 17
# In the talk every row is a joint symbol, seen or not. Past this many, only those seen are.
_MOST_LISTED_ROWS = 1 << 12
_MOST_TRIAL_ROWS = 1 << 20
_MOST_HELD_VALUES = 1 << 17


class Options(NamedTuple):
    joint_order: int | None
    marginal_order: int | None
    copula: str
    split: bool
    method: Method


class Plan(NamedTuple):
    """An order of None is left to the chain's own method."""

    mixture: Mixture
    joint_order: int | None
    marginal_orders: tuple[int | None, ...]
    repaired: tuple[bool, ...]


class Sample:
    """Some rows, and the chains fitted to them so far. A `trial` serves only to compare plans."""

    def __init__(
        self, codes: NDArray[Any], alphabets: Sequence[Alphabet], options: Options, *, trial: bool
    ) -> None:
        self.alphabets, self.options, self.trial = alphabets, options, trial
        self.sizes = [len(alphabet) for alphabet in alphabets]
        self.joint_codes, self.own_codes = codes, list(codes)
        if options.split:
            series, n = codes.shape
            half, share = n // 2, (n - n // 2) // series
            self.joint_codes = codes[:, :half]
            self.own_codes = [codes[i, half + i * share :][:share] for i in range(series)]
        self.marginal = functools.cache(self._marginal)
        self.joint = functools.cache(self._joint)

    def table(self, most: float = math.inf) -> tuple[Mixture, float] | None:
        """Return the rows seen as joint symbols, and the count of rows a cell of the table."""
        counted = mixtures.count_rows(self.joint_codes, most)
        if counted is None:
            return None
        rows, counts = counted
        return mixtures.table_of(self.sizes, rows, counts), int(counts.sum()) / math.prod(
            self.sizes
        )

    def fit(self, plan: Plan) -> Coupling:
        joint, weights = self.joint(plan.mixture, plan.joint_order)
        marginals = tuple(itertools.starmap(self.marginal, enumerate(plan.marginal_orders)))
        shorts = tuple(
            None
            if not repaired
            else long
            if long.order <= joint.order
            else self.marginal(i, joint.order)
            for i, (long, repaired) in enumerate(zip(marginals, plan.repaired, strict=True))
        )
        effort = ROUGH if self.trial else EXACT
        return Coupling(
            plan.mixture, weights, joint, marginals, shorts, self.options.copula, effort
        )

    def _marginal(self, series: int, order: int | None) -> PartitionMarkov:
        return self._chain(self.own_codes[series], self.alphabets[series], order)

    def _joint(self, mixture: Mixture, order: int | None) -> tuple[PartitionMarkov, NDArray[Any]]:
        symbols = mixture.symbols(self.joint_codes)
        joint = self._chain(symbols, joint_alphabet(mixture, self.alphabets), order)
        return joint, mixture.weights(joint.chain.laws.dense(), symbols)

    def _chain(self, codes: NDArray[Any], alphabet: Alphabet, order: int | None) -> PartitionMarkov:
        codes = codes.astype(alphabet.dtype, copy=False)
        if self.trial and order:  # fewer rows may have no state of an order that all rows have
            gaps = np.flatnonzero(codes == GAP)
            order = min(order, max(int(np.diff(gaps, prepend=-1, append=len(codes)).max()) - 2, 0))
        encoded = Encoded(codes, np.array([0, len(codes) + 1]), alphabet)
        return PartitionMarkov(*fit_chain(encoded, order=order, method=self.options.method))


def joint_alphabet(mixture: Mixture, alphabets: Sequence[Alphabet]) -> Alphabet:
    """Return the rows as tuples of labels, or the products' numbers."""
    if not len(mixture.rows):
        return Alphabet(range(mixture.n_symbols))
    return Alphabet(spell_rows(mixture.rows, alphabets))


def spell_rows(rows: NDArray[Any], alphabets: Sequence[Alphabet]) -> list[tuple[Any, ...]]:
    """Return (rows, series) codes as tuples of labels."""
    columns = zip(alphabets, rows.T.tolist(), strict=True)
    return list(zip(*(map(a.labels.__getitem__, column) for a, column in columns), strict=True))


def fit_coupling(
    codes: NDArray[Any], alphabets: Sequence[Alphabet], options: Options, progress: bool
) -> Coupling:
    """Fit (series, times) codes."""
    whole = Sample(codes, alphabets, options, trial=False)
    _check_orders(whole)
    if options.copula == "checkerboard" and options.split and None not in options:
        return whole.fit(_plain(_talk_table(whole), options.joint_order, whole))

    table = whole.table(_MOST_TABLE_VALUES // len(codes))
    if table is not None and table[0].priors.sum() > 0.25 and table[0].rows.size > 1024:
        table = None  # it would be mostly its own back-off, and slow
    values = max(len(codes), table[0].rows.size // 512 if table else 0)
    codes = codes[:, -_MOST_TRIAL_ROWS:]
    cut = codes.shape[1] - min(codes.shape[1] // 4, _MOST_HELD_VALUES // values)
    early = Sample(codes[:, :cut], alphabets, options, trial=True)

    candidates = [early_table[0]] if table and (early_table := early.table()) else []
    if not (candidates and table and table[1] >= _ROWS_PER_FILLED_CELL):
        candidates += _products(early, codes[:, cut:])
    plans = (plan for mixture in candidates for plan in _plans(early, mixture, codes, cut))
    best = _best(early, tracked(plans, progress, unit="model"), codes, cut)
    if table and len(best.mixture.rows):
        return whole.fit(best._replace(mixture=table[0]))
    return whole.fit(best._replace(mixture=mixtures.refit(best.mixture, whole.joint_codes)))


def _check_orders(sample: Sample) -> None:
    options = sample.options
    for name, order, rows in (
        ("joint_order", options.joint_order, sample.joint_codes.shape[1]),
        ("marginal_order", options.marginal_order, len(sample.own_codes[0])),
    ):
        if rows <= (order or 0):
            cause = "split=True leaves that chain" if options.split else "there are"
            raise ValueError(
                f"too few rows for {name}={order}: it needs more than {order or 0}, and {cause} "
                f"only {rows}. Give more rows, or let the fit choose: MixedMarkov.fit(X)"
            )


def _talk_table(sample: Sample) -> Mixture:
    if math.prod(sample.sizes) <= _MOST_LISTED_ROWS:
        rows = np.array(list(itertools.product(*map(range, sample.sizes))), np.int32)
        return mixtures.table_of(sample.sizes, rows, np.zeros(len(rows), np.int64))
    if (table := sample.table()) is None:
        raise ValueError(
            "every row of the first half has a gap, so there is no joint table to count. The "
            "defaults can use such rows: MixedMarkov.fit(X)"
        )
    return table[0]


def _products(sample: Sample, held: NDArray[Any]) -> list[Mixture]:
    """Return independence, and the mixture that gives the held-back rows most, time aside."""
    growing = mixtures.growing_mixtures(sample.sizes, sample.joint_codes)
    independent = best = next(growing)
    best_score = mixtures.mean_log_likelihood(best, held)
    for mixture in growing:
        if (score := mixtures.mean_log_likelihood(mixture, held)) > best_score + 0.002:
            best, best_score = mixture, score
        elif len(mixture.priors) > 2 * len(best.priors):
            break
    return [independent] if best is independent else [independent, best]


def _plain(mixture: Mixture, joint_order: int | None, sample: Sample) -> Plan:
    series = len(sample.sizes)
    return Plan(mixture, joint_order, (sample.options.marginal_order,) * series, (False,) * series)


def _plans(sample: Sample, mixture: Mixture, codes: NDArray[Any], cut: int) -> Iterator[Plan]:
    options = sample.options
    orders = [options.joint_order]
    if options.joint_order is None:
        orders = [*range(min(sample.joint(mixture, None)[0].order, 3)), None]
    for order in orders:
        plain = _plain(mixture, order, sample)
        yield plain
        depth = sample.joint(mixture, order)[0].order
        if depth == 0 or options.copula == "checkerboard":
            continue
        variants = [plain, plain._replace(repaired=(True,) * len(codes))]
        if options.marginal_order is None:
            # Repaired margins of at most the joint chain's order are that chain's own.
            variants.append(variants[1]._replace(marginal_orders=(depth,) * len(codes)))
        yield from variants[1:]
        # Each series may also have the variant that predicts its own values best.
        scores = [sample.fit(variant).log_margins(codes, cut).T for variant in variants]
        chosen = [variants[_winner(own)] for own in zip(*scores, strict=True)]
        if len(set(chosen)) > 1:
            yield plain._replace(
                marginal_orders=tuple(plan.marginal_orders[i] for i, plan in enumerate(chosen)),
                repaired=tuple(plan.repaired[i] for i, plan in enumerate(chosen)),
            )


def _best(sample: Sample, plans: Any, codes: NDArray[Any], cut: int) -> Plan:
    tried, scores = [], []
    for plan in plans:
        tried.append(plan)
        scores.append(np.nan_to_num(sample.fit(plan).log_prob(codes, cut)))
    return tried[_winner(scores)]


def _winner(scores: Sequence[NDArray[np.float64]]) -> int:
    best = 0
    for challenger in range(1, len(scores)):
        gains = scores[challenger] - scores[best]
        if gains.sum() > math.sqrt(np.square(gains).sum()):
            best = challenger
    return best
