import pickle

import numpy as np
import pandas as pd
import pytest

import mmgrid as mg


def test_dna_ignores_case_and_takes_ambiguity_codes_as_gaps():
    assert mg.DNA.encode("aCgTnRy-").tolist() == [0, 1, 2, 3, -1, -1, -1, -1]


@pytest.mark.parametrize(
    "x",
    [b"TAC", list("TAC"), np.frombuffer(b"TAC", np.uint8), np.array([b"T", b"A", b"C"])],
    ids=["bytes", "list", "uint8", "S1"],
)
def test_bytes_are_characters_to_an_alphabet_of_characters(x):
    assert mg.DNA.encode(x).tolist() == [3, 0, 1]


def test_bytes_are_numbers_to_an_alphabet_of_numbers():
    assert mg.Alphabet(range(256)).encode(b"\x00A\xff").tolist() == [0, 65, 255]


@pytest.mark.parametrize(
    "labels",
    [
        "zyx",
        "é字😀",
        ["wet", "dry"],
        [10**15, -7],
        [2**70, 1],
        [1, "1", (1, 2)],
        [True, False],
        [0.5, 2],
    ],
    ids=str,
)
def test_decoding_returns_the_labels_with_their_types(labels, tmp_path):
    alphabet = mg.Alphabet(labels)
    decoded = alphabet.decode(alphabet.encode(labels)).tolist()
    assert [(type(one), one) for one in decoded] == [(type(one), one) for one in labels]
    alphabet.save(tmp_path / "alphabet.npz")
    assert mg.load(tmp_path / "alphabet.npz") == pickle.loads(pickle.dumps(alphabet)) == alphabet


def test_a_gap_decodes_to_none_and_other_codes_are_refused():
    assert mg.DNA.decode([2, -1]).tolist() == ["G", None]
    for codes in ([4], [-2], [0.5]):
        with pytest.raises(ValueError, match="from -1 to 3"):
            mg.DNA.decode(codes)


@pytest.mark.parametrize("size", [1, 4, 5, 32, 33, 127, 128, 5000])
@pytest.mark.parametrize("dtype", [np.int16, np.int64, np.float64])
def test_every_size_of_lookup_table(size, dtype):
    rng = np.random.default_rng(size)
    labels = rng.permutation(np.arange(-size, size))[:size].astype(dtype)
    codes = np.concatenate((np.zeros(5000, int), rng.integers(size, size=20_000)))
    np.testing.assert_array_equal(mg.Alphabet(labels).encode(labels[codes]), codes)


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        ("aba", {}, "'a' is in the alphabet twice"),
        ("aA", {"ignore_case": True}, "'A' is in the alphabet twice"),
        ("ab", {"missing": "b"}, "'b' is in the alphabet but also marks a gap"),
        (["a", None], {}, "None is in the alphabet but"),
        ([1.0, np.nan], {}, "nan is in the alphabet but"),
        (["a", pd.NA], {}, "<NA> is in the alphabet but"),
    ],
)
def test_labels_are_distinct_and_not_gaps(labels, options, message):
    with pytest.raises(ValueError, match=message):
        mg.Alphabet(labels, **options)


def test_a_size_is_not_an_alphabet():
    with pytest.raises(TypeError, match=r"range\(4\)"):
        mg.count_contexts([0, 1], 1, alphabet=4)


def test_a_set_is_sorted_and_a_list_is_kept():
    assert mg.Alphabet({"b", "c", "a"}).labels == ("a", "b", "c")
    assert mg.Alphabet(["b", "c", "a"]).labels == ("b", "c", "a")


def test_repr_is_short():
    assert repr(mg.Alphabet("01", missing="?")) == "Alphabet('01', missing='?')"
    assert repr(mg.Alphabet(range(5000))).endswith("11, ... 5,000 in all])")


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "i8", ">i4"])
@pytest.mark.parametrize("size", [3, 40])
def test_any_stride_gives_the_same_codes(dtype, size):
    table = np.random.default_rng(0).integers(size, size=(40_000, 3))
    records = np.zeros(len(table), [("flag", "u1"), ("x", dtype)])
    records["x"], typed = table[:, 2], table.astype(dtype)
    alphabet = mg.Alphabet(range(size))
    for column in (typed[:, 2], records["x"], typed[::-1].copy()[::-1, 2]):
        np.testing.assert_array_equal(alphabet.encode(column), table[:, 2])
    np.testing.assert_array_equal(alphabet.encode(np.broadcast_to(typed[0, 0], 9)), table[0, 0])


@pytest.mark.parametrize("labels", ["ACG", [5, 7, 9], [(0, 1), (1, 0), (1, 1)]], ids=str)
@pytest.mark.parametrize(("least", "dtype"), [(-1, np.int8), (0, np.int8), (0, np.uint64)])
@pytest.mark.parametrize("n", [3, 200_001])
def test_decoding_looks_up_every_code(labels, least, dtype, n):
    codes = np.random.default_rng(0).integers(least, 3, (n, 2)).astype(dtype).T
    alphabet, known = mg.Alphabet(labels), [*labels, None]
    assert alphabet.decode(codes).tolist() == [[known[c] for c in row] for row in codes.tolist()]
    assert alphabet.decode(1) == labels[1]
