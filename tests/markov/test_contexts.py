import io
import itertools
import pickle
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mmgrid as mg
from mmgrid import _limits
from mmgrid.markov import counter, sequences
from mmgrid.markov.word_table import WordTable
from mmgrid.markov.words import Shape, Words
from mmgrid_kernels import jit
from tests.markov import naive_contexts as naive

# Tables and sorted words; one limb, a full limb, and several; narrow and wide codes.
SHAPES = [(1, 2), (1, 70), (2, 0), (2, 6), (3, 1), (4, 20), (4, 21), (4, 45), (200, 1), (200, 9)]


def listed(counts):
    """Return the counts in the form of the naive twin."""
    histories = np.repeat(counts.contexts, np.diff(counts.starts), axis=0)
    labels = counts.alphabet.labels
    return {
        (tuple(labels[code] for code in history if code >= 0), labels[symbol]): frequency
        for history, symbol, frequency in zip(
            histories.tolist(), counts.symbols.tolist(), counts.frequencies.tolist(), strict=True
        )
    }


def with_gaps(size, n=1500):
    """Return symbols that come into use one after another, and a few gaps, some adjacent."""
    rng = np.random.default_rng(size)
    x = rng.permutation(size)[rng.integers(1 + np.arange(n) * size // n)].astype(object)
    x[[*rng.integers(n, size=12), 700, 701, 703]] = None
    return x.tolist()


def cut(x, pieces=12):
    cuts = sorted([0, 1, 1, 3, *np.random.default_rng(0).integers(len(x), size=pieces), len(x)])
    return [x[start:stop] for start, stop in itertools.pairwise(cuts)]


def bincount(codes, order, size):
    windows = np.lib.stride_tricks.sliding_window_view(codes, order + 1)
    keys = windows[(windows >= 0).all(axis=1)] @ size ** np.arange(order, -1, -1)
    table = np.bincount(keys, minlength=size ** (order + 1)).reshape(-1, size)
    return table[table.any(axis=1)]


@pytest.mark.parametrize(("size", "order"), SHAPES)
@pytest.mark.parametrize("first", ["counts", "frequencies"])
def test_a_table_and_a_list_of_words_agree(size, order, first):
    x, order = with_gaps(size, 20_000), min(order, 7 if size < 5 else 1)
    counts, symbols = mg.count_contexts(x, order, alphabet=range(size + 1)), len(x) - x.count(None)
    getattr(counts, first)  # the second lists the words, and drops the table
    codes = counts.alphabet.encode(x)
    np.testing.assert_array_equal(counts.counts, bincount(codes, order, size + 1))
    windows = np.lib.stride_tricks.sliding_window_view(codes, order + 1)
    states = sorted({tuple(row[:-1]) for row in windows[(windows >= 0).all(axis=1)].tolist()})
    assert list(map(tuple, counts.states.tolist())) == states
    assert counts.n == symbols


def test_counts_cannot_be_changed_through_their_table():
    with pytest.raises(ValueError, match="WRITEABLE"):
        mg.count_contexts("abbaab", 1).counts.setflags(write=True)


def test_a_long_stretch_of_gaps_before_any_symbol():
    x = np.concatenate([np.full(80_000, np.nan), np.arange(40_000) % 3])
    expected = mg.count_contexts(x[80_000:], 1)
    assert mg.count_contexts(mg.Chunks(np.split(x, 3)), 1) == expected
    assert mg.count_contexts(da.from_array(x, chunks=40_000), 1) == expected
    with pytest.raises(ValueError, match="empty or all gaps"):
        mg.count_contexts(x[:80_000], 1)


@pytest.mark.parametrize(("size", "order", "most"), [(4, 9, 10**5), (1000, 1, 3 * 10**5)])
def test_counts_of_few_words_do_not_keep_their_table(size, order, most):
    x = np.arange(10**6) % size
    mg.count_contexts(x, order)
    tracemalloc.start()
    counts = mg.count_contexts(x, order)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert len(counts.states) == size
    assert held < most


@pytest.mark.parametrize(("size", "order"), SHAPES)
def test_counts_equal_the_naive_twin(size, order):
    x = with_gaps(size)
    counts, expected = mg.count_contexts(x, order), naive.words([x], order)
    assert listed(counts) == expected
    assert counts.n == len(x) - x.count(None)
    newest_first = counts.contexts[:, ::-1].tolist()
    assert newest_first == sorted(newest_first)
    states = sorted({history for history, _ in expected if len(history) == order})
    assert list(map(tuple, counts.alphabet.decode(counts.states).tolist())) == states
    table = [[expected.get((state, symbol), 0) for symbol in counts.alphabet] for state in states]
    assert counts.counts.tolist() == counts.full[1].dense().tolist() == table


@pytest.mark.parametrize(("size", "order"), SHAPES)
def test_chunking_truncating_and_saving_change_nothing(size, order, monkeypatch, tmp_path):
    x = with_gaps(size)
    counts = mg.count_contexts(x, order)
    assert mg.count_contexts(mg.Chunks(cut(x)), order) == counts
    assert counts.truncate(order // 2) == mg.count_contexts(x, order // 2)
    counts.save(tmp_path / "counts.npz")
    assert mg.load(tmp_path / "counts.npz") == pickle.loads(pickle.dumps(counts)) == counts
    monkeypatch.setattr(counter, "_COUNTED_AT_ONCE", 75)
    monkeypatch.setattr(counter, "_LIMBS_SORTED_AT_ONCE", 60)
    monkeypatch.setattr(sequences, "PIECE", 100)
    assert mg.count_contexts(x, order) == mg.count_contexts(mg.Chunks(cut(x)), order) == counts


@pytest.mark.parametrize("tasks", [1, 2, 7, 64])
@pytest.mark.parametrize("share_of_one_word", [0, 0.6, 1])
def test_sorted_words_are_counted_alike_by_any_number_of_tasks(
    tasks, share_of_one_word, monkeypatch
):
    monkeypatch.setattr(jit, "tasks", lambda work: tasks)
    codes = np.random.default_rng(0).integers(-1, 3, 50).astype(np.int8)
    codes[: int(50 * share_of_one_word)] = 1
    words = Words.from_sequence(Shape(0, 3), codes)
    symbols, frequencies = np.unique(codes[codes >= 0], return_counts=True)
    assert words.symbols().tolist() == symbols.tolist()
    assert words.frequencies.tolist() == frequencies.tolist()


@pytest.mark.parametrize(("size", "order"), SHAPES)
def test_dask_partitions_of_any_size_join_up(size, order):
    x = np.array(with_gaps(size), float)
    lazy = da.from_array(x, chunks=(tuple(map(len, cut(x, 3))),))
    assert mg.count_contexts(lazy, order) == mg.count_contexts(x, order)


def test_a_dask_column_may_start_in_a_gap_and_bring_new_labels():
    column = pd.Series([None, None, "wet", "wet", "dry", "wet", "fog", "dry"])
    assert mg.count_contexts(dd.from_pandas(column, 4), 3) == mg.count_contexts(column, 3)
    with pytest.raises(ValueError, match="'fog' at position 0 of a Dask partition"):
        mg.count_contexts(dd.from_pandas(column, 4), 3, alphabet=["dry", "wet"])


def test_only_counts_leave_a_partition():
    x = np.tile(np.arange(4, dtype=np.uint8), 50_000)
    for order in (7, 20):
        part = counter.Counter(order, sequences.Reader(), at_start=False).read_chunk(x)
        assert len(pickle.dumps(part)) < 5000


@pytest.mark.parametrize("order", [5, 9])
def test_long_text_on_all_threads_equals_numpy(order):
    codes = np.random.default_rng(0).choice(5, 300_000, p=[0.01, 0.39, 0.3, 0.2, 0.1]) - 1
    text = np.frombuffer(b"ACGTN", np.uint8)[codes].tobytes().decode()
    counts = mg.count_contexts(text, order, alphabet=mg.DNA)
    np.testing.assert_array_equal(counts.counts, bincount(codes, order, 4))


@pytest.mark.parametrize(("size", "order"), [(2, 0), (2, 7), (3, 2), (4, 1), (4, 4), (12, 1)])
def test_windows_of_two_words_equal_numpy(size, order):
    codes = np.random.default_rng(0).integers(size, size=900_001)
    codes[[5, 2047, 300_000, 300_002]] = -1
    counts = mg.count_contexts(codes, order, missing=-1)
    np.testing.assert_array_equal(counts.counts, bincount(codes, order, size))
    assert counts.n == len(codes) - 4


@pytest.mark.parametrize("order", [12, 30])
def test_sorted_words_on_any_number_of_tasks(order, monkeypatch):
    x = np.tile(np.array(with_gaps(4), float), 2)
    days = x[:2000], x[900:], x[:3]
    monkeypatch.setattr(jit, "tasks", lambda work: 7)
    total = sum(mg.count_contexts(day, order) for day in days)
    expected = naive.words([np.where(np.isnan(day), None, day) for day in days], order)
    assert listed(total) == expected


def test_sum_of_counts_with_new_labels_is_the_count_of_sequences():
    days = [["wet", "wet", "fog"], ["dry", "wet", "dry", "dry"], list(map(str, range(200)))]
    total = sum(mg.count_contexts(day, 2) for day in days)
    assert listed(total) == naive.words(days, 2)
    assert total == mg.count_contexts(mg.Sequences(days[::-1]), 2)


def test_a_given_order_of_symbols_survives_adding():
    given, found = mg.count_contexts("ab", 1, alphabet="cba"), mg.count_contexts("bbc", 1)
    assert given + found == found + given
    assert (given + found).alphabet.labels == ("c", "b", "a")


def test_counts_pass_two_to_the_32_and_refuse_to_overflow():
    counts = mg.count_contexts("xxxx", 1)
    for _ in range(60):
        counts += counts
    assert counts.counts.tolist() == [[3 * 2**60]]
    with pytest.raises(OverflowError):
        counts + counts


def test_incompatible_counts_do_not_add():
    with pytest.raises(ValueError, match=r"orders 2 and 1 .*truncate\(1\)"):
        mg.count_contexts("xyx", 2) + mg.count_contexts("xyx", 1)
    with pytest.raises(ValueError, match=r"disagree.*'N'"):
        mg.count_contexts("ACN", 1) + mg.count_contexts("ACN", 1, alphabet=mg.DNA)
    with pytest.raises(ValueError, match="count again"):
        mg.count_contexts("xyx", 1).truncate(2)


GAPPED = [7, 9, None, 7, 7]


@pytest.mark.parametrize(
    ("x", "missing"),
    [
        (["x", "y", None, "x", "x"], ()),
        (["x", "y", np.nan, "x", "x"], ()),
        (np.array([0.0, 2.5, np.nan, -0.0, 0.0]), ()),
        (np.ma.masked_equal([7, 9, 8, 7, 7], 8), ()),
        (np.ma.array([7, 9, 7, 7, 7], mask=[0, 0, 1, 0, 0]), ()),
        (pd.Categorical(["x", "y", None, "x", "x"], ["y", "unused", "x"]), ()),
        (pd.Series(GAPPED, dtype="Int64"), ()),
        (pd.Series([False, True, None, False, False], dtype="boolean"), ()),
        (pl.Series(["x", "y", None, "x", "x"]), ()),
        (pa.chunked_array([GAPPED[:2], GAPPED[2:]]), ()),
        (pd.DataFrame({"state": GAPPED}), ()),
        ([7, 9, -999, 7, 7], -999),
        (["A", "N", "NA", "A", "A"], "NA"),
        (np.array(["x", "y", "", "x", "x"]), ""),
        ("xy?-xx", "-?"),
        (b"xy?xx", b"?"),
    ],
)
def test_a_gap_is_no_symbol_and_no_transition_crosses_it(x, missing):
    counts = mg.count_contexts(x, 1, missing=missing)
    assert (counts.n, counts.counts.tolist()) == (4, [[1, 1]])


def test_labels_are_symbols_and_not_letters():
    counts = mg.count_contexts(["dry", "wet", "wet"], 1)
    assert (counts.alphabet.labels, counts.counts.tolist()) == (("dry", "wet"), [[0, 1], [0, 1]])


def test_dna_in_mixed_case_with_unknown_bases():
    assert mg.count_contexts("acGTnnAC", 1, alphabet=mg.DNA).counts.sum() == 4


@pytest.mark.parametrize(
    "codes",
    [[-7, 3, 10**15], [-(2**63), 2**63 - 2, 2**63 - 1], np.array([0, 2**63, 2**64 - 1], np.uint64)],
)
def test_scattered_codes_make_a_small_table(codes):
    counts = mg.count_contexts(np.array(codes)[[0, 1, 2, 0]], 1)
    assert counts.alphabet.labels == tuple(codes)
    assert counts.counts.tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_a_symbol_seen_only_last_has_a_column_and_no_row():
    counts = mg.count_contexts("x" * 5000 + "a", 1)
    assert (counts.states.tolist(), counts.counts.tolist()) == ([[1]], [[1, 4999]])


def test_dtype_layout_and_source_do_not_matter(tmp_path):
    x = np.random.default_rng(0).integers(-2, 3, 200)
    np.save(tmp_path / "x.npy", x.astype(">i2"))
    csv = pd.DataFrame({"x": x}).to_csv(index=False)
    forms = [x.astype(dtype) for dtype in ("i1", "i4", ">i8", "f2", "f4", object)]
    forms += [np.repeat(x, 3)[::3], x[::-1].copy()[::-1], tuple(x), pl.Series(x)]
    forms += [np.load(tmp_path / "x.npy", mmap_mode="r"), iter(np.array_split(x, 7))]
    forms += [pa.table({"x": x}).to_reader(30), pl.DataFrame({"x": x}).iter_slices(30)]
    with pd.read_csv(io.StringIO(csv), chunksize=30) as reader:
        for form in (*forms, reader):
            assert mg.count_contexts(form, 2) == mg.count_contexts(x, 2)


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ("xyzxw", "'z' at position 2 "),
        ("x" * 9000 + "é", "'é' at position 9000 "),
        (["x", None, "rain"], "'rain' at position 2 "),
        (mg.Chunks(["xy", "", "yz"]), "'z' at position 3 "),
        (np.ma.array([5, 5], mask=[1, 0]), "5 at position 1 "),
    ],
)
def test_a_symbol_off_the_alphabet_is_named_and_placed(x, message):
    with pytest.raises(ValueError, match=message):
        mg.count_contexts(x, 1, alphabet="xy")


@pytest.mark.parametrize("x", ["", [], np.empty(0), [None, None], mg.Sequences([]), mg.Chunks([])])
def test_no_symbols_are_an_error_unless_the_alphabet_is_given(x):
    with pytest.raises(ValueError, match="has no symbols"):
        mg.count_contexts(x, 1)
    nothing, something = (mg.count_contexts(one, 2, alphabet="xy") for one in (x, "xyx"))
    assert (nothing.n, nothing.counts.shape, nothing.truncate(0).n) == (0, (0, 2), 0)
    assert nothing + something == something == something + pickle.loads(pickle.dumps(nothing))


@pytest.mark.parametrize("order", [-1, 1.5, "2", True, None, 10**9])
def test_bad_orders(order):
    with pytest.raises((TypeError, ValueError), match="order must be"):
        mg.count_contexts("xyx", order)


def test_what_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(_limits, "memory_limit", lambda: 1 << 27)
    words = np.arange(10**5) % 5000
    with pytest.raises(MemoryError, match="Lower the order"):
        mg.count_contexts(words, 1000)
    with pytest.raises(MemoryError, match="5,000 states by 5,000 symbols"):
        _ = mg.count_contexts(words, 3).counts


def peak_bytes(call):
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_extra_memory_is_a_tenth_of_the_input():
    x = "ACGT" * 25_000_000
    assert peak_bytes(lambda: mg.count_contexts(x, 5)) < len(x) / 10


@pytest.mark.parametrize(("size", "order"), [(4, 20), (5000, 3)])
def test_memory_follows_the_data(size, order):
    x = np.random.default_rng(0).integers(size, size=10**5)
    assert peak_bytes(lambda: mg.count_contexts(x, order).contexts) < 100 * len(x)


def test_results_are_read_only():
    counts = mg.count_contexts("xyxyy", 1)
    for name in ("states", "counts", "contexts", "starts", "symbols", "frequencies"):
        assert not getattr(counts, name).flags.writeable
    assert repr(counts) == "ContextCounts(order=1, n=5, 2 states seen, alphabet=Alphabet('xy'))"


@pytest.mark.parametrize(
    ("name", "index", "value"),
    [
        ("contexts", (2, 1), 2),
        ("contexts", (2, 0), -2),
        ("contexts", (2, 1), -1),
        ("contexts", 1, (-1, -1)),
        ("starts", -1, 99),
        ("starts", 1, 0),
        ("symbols", 0, 2),
        ("frequencies", 0, 0),
        ("frequencies", slice(None), 2**62),
    ],
)
def test_an_inconsistent_record_is_refused(name, index, value):
    record = mg.count_contexts("xxyxyy", 2)._record()
    record[name] = record[name].copy()
    record[name][index] = value
    with pytest.raises(ValueError, match="its context counts"):
        mg.ContextCounts._restore(record)


@pytest.mark.parametrize("size", [2, 3, 4, 7, 19])
@pytest.mark.parametrize("order", range(7))
@pytest.mark.parametrize("expected", [1, 10**6, 10**9], ids=["singly", "in twos", "in fours"])
def test_windows_stand_for_their_words(size, order, expected):
    rng = np.random.default_rng(order)
    codes = rng.integers(size, size=70_000 + order, dtype=np.int8)
    codes[rng.integers(len(codes), size=2)] = -1
    shape = Shape(min(order, 2) if size > 7 else order, size)
    table = WordTable(shape, expected)
    table.count(codes)
    np.testing.assert_equal(table.close().listed()[1:], Words.from_sequence(shape, codes)[1:])
