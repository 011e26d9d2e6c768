import numpy as np
import pytest

import mmgrid as mg

FASTA = ">one gene\nACGT\nTTGA\n"
LEVELS = np.random.default_rng(0).random(5000)


@pytest.mark.parametrize("text", [FASTA, FASTA.encode(), FASTA.replace("\n", "\r\n"), "ACG\nTA"])
def test_the_lines_of_a_file_are_no_bases(text):
    with pytest.raises(ValueError, match="dnaio"):
        mg.count_contexts(text, 1, alphabet=mg.DNA)


@pytest.mark.parametrize(
    "wrap", [str, str.encode, lambda x: mg.Sequences([x]), lambda x: mg.Chunks([x])]
)
def test_fasta_text_is_refused_without_an_alphabet(wrap):
    with pytest.raises(ValueError, match=r"header.*dnaio"):
        mg.PartitionMarkov.fit(wrap(FASTA))


@pytest.mark.parametrize("wrap", [np.asarray, list, np.float32, lambda x: mg.Sequences([x, x])])
def test_measurements_are_refused(wrap):
    with pytest.raises(ValueError, match=r"look continuous.*digitize"):
        mg.PartitionMarkov.fit(wrap(LEVELS))


def test_what_only_looks_alike_is_counted():
    for x in (FASTA, LEVELS[:100]):
        assert mg.count_contexts(x, 1, alphabet=sorted(set(x))).n == len(x)
    for x in ("><>><\n<<", LEVELS.round(2), np.arange(100.0)):
        assert mg.count_contexts(x, 1).n == len(x)
