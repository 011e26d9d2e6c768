import dnaio
import numpy as np
import pandas as pd
import pytest

import mmgrid as mg
from mmgrid.markov import sequences

READS = ["xy", "", "y", "yxx"]


def test_no_context_spans_two_sequences():
    counts = mg.count_contexts(mg.Sequences(["xy", "y", "yxx"]), order=1)
    assert counts.counts.tolist() == [[1, 1], [1, 0]]
    assert counts.n == 6


@pytest.mark.parametrize(
    "source",
    [
        [read.encode() for read in READS],
        [list(read) for read in READS],
        [np.array(list(read), "U1") for read in READS],
        [pd.Series(list(read), dtype="category") for read in READS],
        ["xy", [], b"y", ("y", "x", "x")],
        np.array(READS),
        pd.Series(READS),
        dict(enumerate(READS)).values(),
        np.array([["x", "y", None], [None, "y", None], ["y", "x", "x"]]),
        lambda: iter(READS),
    ],
    ids=[
        "bytes",
        "lists",
        "arrays",
        "series",
        "mixed",
        "strings",
        "column",
        "values",
        "rows",
        "function",
    ],
)
def test_every_form_gives_the_same_counts(source):
    expected = mg.count_contexts(mg.Sequences(READS), order=2)
    assert mg.count_contexts(mg.Sequences(source), order=2) == expected


@pytest.mark.parametrize("wrap", [list, iter])
def test_batches_and_pieces_change_nothing(monkeypatch, wrap):
    rng = np.random.default_rng(0)
    reads = [rng.integers(2 + i // 20, size=n) for i, n in enumerate(rng.geometric(0.1, 80) - 1)]
    expected = sum(mg.count_contexts(read, 3) for read in reads if len(read))
    for name, size in {"PIECE": 7, "_BATCH": 24, "_GROUP": 6}.items():
        monkeypatch.setattr(sequences, name, size)
    assert mg.count_contexts(mg.Sequences(wrap(reads)), 3) == expected
    codes, offsets, _ = sequences.encode(mg.Sequences(wrap(reads)))
    assert codes.tolist() == [code for read in reads for code in [*read, -1]][:-1]
    assert (np.diff(offsets) - 1).tolist() == list(map(len, reads))


def test_a_fasta_reader_streams_once(tmp_path):
    path = tmp_path / "reads.fa"
    path.write_text(">one\nACG\nTnA\n>two\nac\n")
    with dnaio.open(path) as reader:
        reads = mg.Sequences(reader)
        counts = mg.count_contexts(reads, 1, alphabet=mg.DNA)
        with pytest.raises(ValueError, match="has been read already"):
            mg.count_contexts(reads, 1)
    assert counts.counts.tolist() == [[0, 2, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    with dnaio.open(path) as reader, pytest.raises(TypeError, match=r"mg\.Sequences"):
        mg.count_contexts(reader, 1)


def test_sequences_are_read_lazily():
    source = iter(["xy" * 10**5] * 100)
    next(sequences.Reader().read(mg.Sequences(source)))
    assert len(list(source)) > 90


def test_chunks_may_hold_sequences():
    chunks = mg.Chunks([mg.Sequences(READS[:2]), mg.Sequences(READS[2:])])
    assert mg.count_contexts(chunks, 2) == mg.count_contexts(mg.Sequences(READS), 2)
    with pytest.raises(ValueError, match="all be parts of one sequence"):
        mg.count_contexts(mg.Chunks(["xy", mg.Sequences(READS)]), 2)


def test_a_stray_symbol_is_placed_in_its_sequence():
    with pytest.raises(ValueError, match="'z' at position 1 of sequence 2 is not in"):
        mg.count_contexts(mg.Sequences(["xy", "", "yz"]), 1, alphabet="xy")


@pytest.mark.parametrize(
    "source", ["xyx", {"a": "xy"}, pd.DataFrame([[1, 2]]), 5, [0, 1], ["x", None]]
)
def test_what_is_not_many_sequences_is_refused(source):
    with pytest.raises(TypeError, match="Sequences"):
        mg.count_contexts(mg.Sequences(source), 1)


@pytest.mark.parametrize(
    ("x", "alphabet"),
    [
        (["ACGTAC", "GGTA", "TTACG"], None),
        (["0101101", "1101001"], None),
        (["MKVLAAGIWHQE" * 5, "MSTNPKPQRDFY" * 5], None),
        (["xy", "y"], "xy"),
        (np.zeros((3, 4), int), None),
        ([[0, 1], [1, 0, 1]], None),
        (pd.DataFrame({"a": [0, 1], "b": [1, 0]}), None),
        (iter(["xy", "y"]), None),
        (iter([0, 1]), None),
    ],
)
def test_many_sequences_taken_for_one_get_the_right_call(x, alphabet):
    with pytest.raises((TypeError, ValueError), match=r"mg\.Sequences\(x\)"):
        mg.count_contexts(x, 1, alphabet=alphabet)


@pytest.mark.parametrize(
    "x",
    [["dry", "wet"], ["thunderstorm", "overcast", "clear"], ["ATG", "GCC", "TAA"], ["ACGT"] * 3],
)
def test_names_of_states_are_not_taken_for_reads(x):
    assert mg.count_contexts(x, 1).alphabet.labels == tuple(sorted(set(x)))
