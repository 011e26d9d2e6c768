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


def test_a_soft_masked_genome_is_refused_without_an_alphabet():
    genome = "ACGT" * 500 + "acgtn"
    for x in (genome, genome.encode(), mg.Chunks([genome[:-5], genome[-5:]])):
        with pytest.raises(ValueError, match=r"both cases.*mg.DNA"):
            mg.PartitionMarkov.fit(x)
    assert len(mg.PartitionMarkov.fit(genome, alphabet=sorted(set(genome))).alphabet) == 9


@pytest.mark.parametrize("other", ["Gr\u00e8le", "gr\u00e8le ", "gre\u0300le"])
def test_one_word_spelt_in_two_ways_is_refused_everywhere(other):
    sky = ["gr\u00e8le", "sun", other] * 9
    for call in (mg.PartitionMarkov.fit, mg.MixedMarkov.fit, mg.Grid.from_data):
        with pytest.raises(ValueError, match="spelt in two ways"):
            call(sky)
    assert mg.Grid.from_data(sky, discrete=True).shape == (3,)
    assert len(mg.MixedMarkov.fit(sky, alphabet=set(sky)).marginals[0].alphabet) == 3
    assert mg.Grid.from_data(["AA", "Aa", "aa"]).shape == (3,)
