"""Input that could be read as symbols, but almost surely was not meant so.

None is refused if an alphabet was given.
"""

import re
from typing import Any

import numpy as np

from mmgrid._labels import refuse_respellings
from mmgrid.markov.symbols import Symbols

READ_FASTA = "Read a FASTA file with dnaio: mg.Sequences(dnaio.open(path))"
#: So many symbols are taken as they are, whatever they look like.
FEW_SYMBOLS = 32

_LOOKED_AT = 1024
_FASTA = re.compile(rb">.*\n[A-Za-z*-]+(\r?\n|$)")
_NUCLEOTIDES = frozenset("ACGTUNacgtun")
_OR_LIST_THEM = "if these are the symbols, list them: alphabet=sorted(set(x))"


def refuse_raw(symbols: Symbols) -> None:
    """Refuse a file's text, and measurements, by how they start."""
    start = symbols.values[:_LOOKED_AT]
    if symbols.text and start[:1].tolist() == [ord(">")]:
        if _FASTA.match(start.clip(0, 255).astype(np.uint8).tobytes()):
            raise ValueError(
                f"this text has a header and line breaks. {READ_FASTA}; or, {_OR_LIST_THEM}."
            )
    elif start.dtype.kind == "f":
        finite = start[np.isfinite(start)]
        distinct = np.unique(finite)
        if len(distinct) > max(FEW_SYMBOLS, len(finite) / 2) and (distinct % 1).any():
            raise ValueError(
                f"the values look continuous: {len(distinct):,} of the first {len(finite):,} "
                "differ. Cut them into symbols, as np.digitize(x, edges) and "
                f"mg.MixedMarkov.fit(x, bins=3) do; or, {_OR_LIST_THEM}."
            )


def refuse_cases(labels: tuple[Any, ...], n: int) -> None:
    """Refuse a few labels that are spelt in two ways, and `n` bases of a soft-masked genome."""
    if len(labels) <= FEW_SYMBOLS:
        refuse_respellings(labels, "list them in alphabet=")
    bases = _NUCLEOTIDES.issuperset(labels) and len({label.upper() for label in labels})
    if n > _LOOKED_AT and 3 <= bases < len(labels):
        raise ValueError(
            f"the bases {''.join(labels)!r} come in both cases. Pass alphabet=mg.DNA, which "
            f"ignores case; or, {_OR_LIST_THEM}."
        )


def refuse_reads(symbols: Symbols) -> None:
    """Refuse strings that hardly repeat and are far longer than a name of a state needs to be."""
    labels = symbols.labels or ()
    if 2 * len(labels) <= len(symbols) or not all(isinstance(x, str | bytes) for x in labels):
        return
    text = "".join(one if isinstance(one, str) else one.decode("latin-1") for one in labels[:100])
    length, letters = len(text) / len(labels[:100]), set(text)
    if length >= 50 or (length > 3 and (letters <= _NUCLEOTIDES or length >= 3 * len(letters))):
        raise ValueError(
            f"items such as {labels[0][:40]!r} look like whole sequences, not symbols. Pass "
            f"mg.Sequences(x); or, {_OR_LIST_THEM}."
        )
