"""García's partition Markov model: a chain whose histories fall into parts that share a law.

With K parts on A symbols it has K (A - 1) parameters, however long its memory.
"""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mmgrid._archive import Record, Saved
from mmgrid._display import Summarised
from mmgrid._limits import require_memory
from mmgrid._values import frozen
from mmgrid.markov.alphabet import Alphabet, as_alphabet
from mmgrid.markov.automaton import Automaton
from mmgrid.markov.chain import Chain, Codes
from mmgrid.markov.contexts import ContextCounts
from mmgrid.markov.drawing import draw_parts
from mmgrid.markov.fitting import Method, fit_chain, fit_counts, whole_number
from mmgrid.markov.laws import Floats
from mmgrid.markov.parts import chain_from_parts, spell_parts, summarise_parts
from mmgrid.markov.sequences import Reader, Sequences, batches, encode


class PartitionMarkov(Saved, Summarised):
    """A Markov chain whose contexts are grouped into parts, each with one law of the next symbol.

    Make one with `fit`, `from_counts` or `from_parts`. Histories are written oldest symbol first.
    One that is short or was never seen is predicted from its longest known suffix.

    Examples
    --------
    >>> truth = mg.PartitionMarkov.from_parts(
    ...     [["00", "01"], ["10", "11"]], [[0.4, 0.6], [0.2, 0.8]], alphabet="01"
    ... )
    >>> truth
    PartitionMarkov(order=2, 2 parts, Alphabet('01'))
      0  {'0': 0.400, '1': 0.600}  after '00', '01'
      1  {'0': 0.200, '1': 0.800}  after '10', '11'
    >>> mg.PartitionMarkov.fit(truth.simulate(20_000, rng=0)).parts
    (('00', '01'), ('10', '11'))
    """

    def __init__(self, chain: Chain, alphabet: Alphabet) -> None:
        self._chain, self._alphabet = chain, alphabet

    @classmethod
    def fit(
        cls,
        x: Any,
        *,
        max_order: int | None = None,
        order: int | None = None,
        method: Method = "mdl",
        threshold: float = 1.0,
        alphabet: Any = None,
        missing: Any = (),
        progress: bool = False,
    ) -> Self:
        """Fit a model to one sequence or to many.

        Parameters
        ----------
        x : sequence, Sequences or Chunks
            Anything that `count_contexts` takes. A source that can be read only once is held in
            memory as codes, unless `order` or `max_order` is given.
        max_order : int, optional
            The longest context to consider. Unset, it starts near log_A(n) + 2, or lower for
            millions of symbols, and grows for as long as the model uses all of it.
        order : int, optional
            The order, if it is known. ``"mdl"`` and ``"tree"`` may still use shorter contexts.
        method : {"mdl", "greedy", "merge", "fixed", "tree"}
            ``"mdl"`` searches for the contexts and parts that describe the data most briefly.
            ``"greedy"`` and ``"merge"`` group the states of one order, as `partition` does.
            ``"fixed"`` gives each state a part, and ``"tree"`` each leaf of a BIC-pruned tree.
        threshold : float
            The talk's alpha, for ``"greedy"``, ``"merge"`` and ``"tree"``. Above 1, fewer parts.
        alphabet : Alphabet, str or iterable, optional
            The symbols, in order; any other is an error. The default is those seen, sorted.
        missing : symbol or iterable, optional
            Symbols to take as gaps, besides None, NaN and masked entries.
        progress : bool
            Whether to show progress bars, which need tqdm.

        Examples
        --------
        >>> mg.PartitionMarkov.fit(["dry", "dry", "wet"] * 50).parts
        ((('wet',), ('wet', 'dry')), (('dry', 'dry'),))
        """
        chain, alphabet = fit_chain(
            x,
            order=order,
            max_order=max_order,
            method=method,
            threshold=threshold,
            alphabet=alphabet,
            missing=missing,
            progress=progress,
        )
        return cls(_observed(chain), alphabet)

    @classmethod
    def from_counts(
        cls,
        counts: ContextCounts,
        *,
        max_order: int | None = None,
        order: int | None = None,
        method: Method = "mdl",
        threshold: float = 1.0,
    ) -> Self:
        """Fit a model to what `count_contexts` returned. The options are those of `fit`.

        If no order is given, ``"mdl"`` and ``"tree"`` choose one up to ``counts.order``, and the
        other methods take the states of the counts.

        Examples
        --------
        >>> counts = mg.count_contexts("xy" * 20, order=2) + mg.count_contexts("yx" * 9, order=2)
        >>> mg.PartitionMarkov.from_counts(counts).parts
        (('x',), ('y',))
        """
        if not isinstance(counts, ContextCounts):
            raise TypeError(
                "from_counts takes the result of mg.count_contexts(x, order=3), not a "
                f"{type(counts).__name__}. mg.partition(table) groups the rows of a plain table."
            )
        chain = fit_counts(counts, order, max_order, method, threshold)
        return cls(_observed(chain), counts.alphabet)

    @classmethod
    def from_parts(cls, parts: Iterable[Any], probabilities: ArrayLike, *, alphabet: Any) -> Self:
        """Write a model down.

        Parameters
        ----------
        parts : list of lists of contexts
            A context is a string or a sequence of labels, oldest first. It stands for all histories
            that end in it, so ``"0"`` and ``"**0"`` are alike. Each history is in exactly one part.
        probabilities : (parts, A) array
            Each part's law of the next symbol. It is used as it is, zeros included.
        alphabet : Alphabet, str or iterable
            The symbols, in the order of the columns.

        Examples
        --------
        >>> m = mg.PartitionMarkov.from_parts(
        ...     [["*a", "bb"], ["ab"]], [[0.5, 0.5], [0.9, 0.1]], alphabet="ab"
        ... )
        >>> m.order, m.n_parameters
        (2, 2)
        """
        alphabet = as_alphabet(alphabet)
        return cls(chain_from_parts(parts, probabilities, alphabet), alphabet)

    @property
    def chain(self) -> Chain:
        """The tree and its laws, on codes; for the models that are built on this one."""
        return self._chain

    @property
    def alphabet(self) -> Alphabet:
        """The symbols, in the order of every array of probabilities."""
        return self._alphabet

    @property
    def order(self) -> int:
        """The order that was given, or else the length of the longest context."""
        return self._chain.order

    @property
    def n(self) -> int:
        """The number of symbols fitted."""
        return self._chain.n

    @property
    def n_parts(self) -> int:
        """The number of parts."""
        return self._chain.n_parts

    @property
    def n_parameters(self) -> int:
        """The number of free probabilities, ``n_parts * (A - 1)``."""
        return self.n_parts * (len(self._alphabet) - 1)

    @property
    def parts(self) -> tuple[tuple[Any, ...], ...]:
        """Each part's contexts: strings if the symbols are characters, and otherwise tuples."""
        return self._parts

    @property
    def probabilities(self) -> Floats:
        """The (n_parts, A) laws of the next symbol. A fit smooths them, so that none is 0."""
        return self._probabilities

    @property
    def bic(self) -> float:
        """``-2 ln L + n_parameters * ln n``, with L unsmoothed and over all n symbols; else NaN."""
        if not self.n:
            return math.nan
        return -2 * self._chain.log_likelihood + self.n_parameters * math.log(self.n)

    def part_of(self, history: Any) -> int:
        """Return the part of a history; if it is too short to tell, the likeliest for its suffix.

        Examples
        --------
        >>> m = mg.PartitionMarkov.fit("aab" * 50)
        >>> m.parts[m.part_of("baa")]
        ('aa',)
        """
        return int(self._chain.part_of[self._chain.node_after(self._recent(history))])

    def predict_proba(self, history: Any) -> Floats:
        """Return the probability of each symbol of the alphabet after a history.

        That is the law of its part. If the history is too short to tell the part, or was never
        seen, it is the law of all that followed its longest known suffix.

        Examples
        --------
        >>> m = mg.PartitionMarkov.fit("aab" * 50)
        >>> m.predict_proba("baa").round(2), m.predict_proba("a").round(2)
        (array([0.02, 0.98]), array([0.5, 0.5]))
        """
        chain = self._chain
        return chain.laws.row(chain.law_of[chain.node_after(self._recent(history))])

    def forecast(self, history: Any, steps: int) -> Floats:
        """Return the (steps, A) probabilities of each of the symbols that follow a history.

        Examples
        --------
        >>> laws = [[0.9, 0.1], [0.5, 0.5]]
        >>> m = mg.PartitionMarkov.from_parts([["a"], ["b"]], laws, alphabet="ab")
        >>> m.forecast("b", 2)
        array([[0.5, 0.5],
               [0.7, 0.3]])
        """
        steps, size = whole_number(steps, "steps"), len(self._alphabet)
        require_memory(
            8 * steps * size, f"{steps:,} steps of {size:,} symbols", "stationary() is their limit."
        )
        return self._automaton.forecast(self._recent(history), steps)

    def log_prob(self, x: Any) -> Any:
        """Return ln P(x[t] | x[:t]) for every t, and NaN at a gap; for `Sequences`, a list.

        Examples
        --------
        >>> laws = [[0.9, 0.1], [0.5, 0.5]]
        >>> m = mg.PartitionMarkov.from_parts([["a"], ["b"]], laws, alphabet="ab")
        >>> np.exp(m.log_prob(["a", "b", "b", None, "a"]))
        array([0.7, 0.1, 0.5, nan, 0.7])
        """
        scores: list[Floats] = []
        for codes, offsets, _ in batches(x, self._alphabet):
            joined = self._chain.log_probs(codes, 0, np.nan)
            runs = map(slice, offsets[:-1], offsets[1:] - 1, strict=True)
            scores += map(joined.__getitem__, runs)
        return scores if isinstance(x, Sequences) else scores[0]

    def log_likelihood(self, x: Any) -> float:
        """Return the sum of `log_prob` over the symbols of a sequence, its chunks, or `Sequences`.

        Examples
        --------
        >>> m = mg.PartitionMarkov.from_parts([[""]], [[0.5, 0.5]], alphabet="ab")
        >>> m.log_likelihood("abba") / np.log(2).item()
        -4.0
        """
        pieces = self._pieces(x)
        return math.fsum(self._chain.total_log_prob(codes, start) for codes, start, _ in pieces)

    def log_likelihoods(self, sequences: Any) -> Floats:
        """Return the log-likelihood of each of `Sequences`, or of each item of a list.

        Examples
        --------
        >>> m = mg.PartitionMarkov.from_parts([[""]], [[0.5, 0.5]], alphabet="ab")
        >>> m.log_likelihoods(["abba", "", "b"]) / np.log(2)
        array([-4.,  0., -1.])
        """
        sequences = sequences if isinstance(sequences, Sequences) else Sequences(sequences)
        totals, begun = [np.empty(0)], 0.0
        for codes, start, lengths in self._pieces(sequences):
            if lengths is None:
                begun += self._chain.total_log_prob(codes, start)
                continue
            firsts = np.cumsum(lengths + 1) - lengths - 1
            totals.append(np.add.reduceat(self._chain.log_probs(codes, start, 0.0), firsts))
            totals[-1][0] += begun
            begun = 0.0
        return np.concatenate(totals)

    def simulate(
        self, n: int, *, history: Any = (), paths: int | None = None, rng: Any = None
    ) -> NDArray[Any]:
        """Draw the next `n` symbols.

        Parameters
        ----------
        n : int
            The length of a path.
        history : sequence, optional
            What came before; it is not returned. Without it, a path starts as a sequence does.
        paths : int, optional
            The number of independent paths, which makes the result (paths, n).
        rng : numpy.random.Generator or seed, optional
            The result for a seed does not depend on the number of threads.

        Examples
        --------
        >>> m = mg.PartitionMarkov.from_parts([["a"], ["b"]], [[0, 1], [1, 0]], alphabet="ab")
        >>> "".join(m.simulate(5, history="a", rng=0))
        'babab'
        """
        n, rows = whole_number(n, "n"), 1 if paths is None else whole_number(paths, "paths")
        recent = self._recent(history)
        require_memory(
            rows * (n + len(recent)) * (8 + recent.itemsize),
            f"{rows * n:,} simulated symbols",
            "Draw them in pieces, each with the last as its history=.",
        )
        codes = np.empty((rows, len(recent) + n), self._alphabet.dtype)
        codes[:, : len(recent)] = recent
        self._chain.simulate(codes, len(recent), np.random.default_rng(rng))
        symbols = self._alphabet.decode(codes[:, len(recent) :])
        return symbols[0] if paths is None else symbols

    def stationary(self) -> Floats:
        """Return the long-run frequency of each symbol; ValueError if it depends on the start.

        Examples
        --------
        >>> laws = [[0.8, 0.2], [0.6, 0.4]]
        >>> m = mg.PartitionMarkov.from_parts([["a"], ["b"]], laws, alphabet="ab")
        >>> m.stationary()
        array([0.75, 0.25])
        """
        newest = self._automaton.newest[1:]
        return np.asarray(np.bincount(newest, self._mass[1:], len(self._alphabet)), np.float64)

    def entropy_rate(self) -> float:
        """Return the long-run mean of -ln P(symbol | past), in nats.

        Examples
        --------
        >>> m = mg.PartitionMarkov.from_parts([[""]], [[0.5, 0.5]], alphabet="ab")
        >>> round(m.entropy_rate(), 4)
        0.6931
        """
        return float((self._mass * self._chain.laws.entropies()[self._automaton.law_of]).sum())

    def plot(self, *, ax: Any = None) -> Any:
        """Draw the first parts and their laws on matplotlib axes, and return those.

        Examples
        --------
        >>> mg.PartitionMarkov.fit("aab" * 50).plot().get_xlabel()
        'probability of the next symbol'
        """
        return draw_parts(self._chain, self._alphabet, ax)

    def __repr__(self) -> str:
        parts = f"{self.n_parts:,} part{'s' * (self.n_parts != 1)}"
        fitted = f", n={self.n:,}, bic={self.bic:,.1f}" if self.n else ""
        title = f"PartitionMarkov(order={self.order}, {parts}{fitted}, {self._alphabet!r})"
        return "\n".join([title, *summarise_parts(self._chain, self._alphabet)])

    @cached_property
    def _parts(self) -> tuple[tuple[Any, ...], ...]:
        return tuple(tuple(contexts) for contexts, _ in spell_parts(self._chain, self._alphabet))

    @cached_property
    def _probabilities(self) -> Floats:
        return frozen(self._chain.laws.dense(np.arange(self.n_parts)))

    @cached_property
    def _automaton(self) -> Automaton:
        return Automaton.from_chain(self._chain)

    @cached_property
    def _mass(self) -> Floats:
        return self._automaton.stationary()

    def _recent(self, history: Any) -> Codes:
        if isinstance(history, Sequences):
            raise TypeError("a history is one sequence, oldest symbol first, not mg.Sequences")
        if isinstance(history, str) and len(history) > 1 and history in self._alphabet.labels:
            history = [history]
        return self._chain.recent(encode(history, self._alphabet).codes)

    def _pieces(self, x: Any) -> Iterator[tuple[Codes, int, NDArray[np.int64] | None]]:
        """Yield the pieces of `Reader.read`, each after the history it needs, and its start."""
        recent = np.empty(0, self._alphabet.dtype)
        for codes, lengths in Reader(self._alphabet).read(x):
            codes = np.concatenate((recent, codes)) if len(recent) else codes
            yield codes, len(recent), lengths
            recent = self._chain.recent(codes)

    def _record(self) -> Record:
        return {"alphabet": self._alphabet, **self._chain.record()}

    @classmethod
    def _restore(cls, record: Record) -> Self:
        if not isinstance(alphabet := record["alphabet"], Alphabet) or not len(alphabet):
            raise ValueError("the chain has no alphabet")
        return cls(Chain.restore(record, len(alphabet)), alphabet)


def _observed(chain: Chain) -> Chain:
    if not chain.n:
        raise ValueError("there are no symbols to fit: the data is empty or all gaps")
    return chain
