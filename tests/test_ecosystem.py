"""Data frames, SciPy's clustering, notebooks, progress bars, and life without the extras."""

import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from scipy.cluster import hierarchy

import mmgrid as mg

MARKUP = "<script>$x$&"
EDGES = [[0, 0.5, 1]]
PAIRS = np.random.default_rng(0).integers(0, 2, (200, 2))
LONG_WORK = {
    "from_chunks": lambda **kw: mg.Grid.from_chunks([np.full(3, 0.2)] * 2, EDGES, **kw),
    "from_sampler": lambda **kw: mg.Grid.from_sampler(
        lambda size, rng: rng.random((size, 1)), 100, EDGES, **kw
    ),
    "from_cdf": lambda **kw: mg.Grid.from_cdf(lambda x: x[:, 0], EDGES, **kw),
    "from_pdf": lambda **kw: mg.Grid.from_pdf(lambda x: 2 * x[:, 0], EDGES, **kw),
    "count_contexts": lambda **kw: mg.count_contexts(mg.Sequences(["aab"] * 3), order=1, **kw),
    "PartitionMarkov": lambda **kw: mg.PartitionMarkov.fit("aab" * 30, **kw),
    "MixedMarkov": lambda **kw: mg.MixedMarkov.fit(PAIRS, **kw),
}


@pytest.fixture
def g():
    axes = [mg.Axis(MARKUP, labels=[MARKUP, "b"]), mg.Axis("x", edges=[0, 2, 6])]
    return mg.Grid.from_counts([[1, 3], [2, 2]], axes)


@pytest.mark.parametrize(
    ("backend", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame), ("pyarrow", pa.Table)]
)
def test_to_frame_gives_each_librarys_own_frame(g, backend, kind):
    frame = g.table("frequency").to_frame(backend=backend)
    assert isinstance(frame, kind)
    expected = {MARKUP: [MARKUP, MARKUP, "b", "b"], "x": [1, 4, 1, 4], "frequency": [1, 3, 2, 2]}
    assert pa.table(frame).to_pydict() == expected
    assert mg.Grid.from_data(frame, g.axes, weights="frequency").counts.tolist() == [[1, 3], [2, 2]]


def test_linkage_takes_the_distance_matrix_and_finds_the_parts():
    truth = mg.PartitionMarkov.from_parts(
        [["00", "01"], ["10", "11"]], [[0.4, 0.6], [0.2, 0.8]], alphabet="01"
    )
    counts = mg.count_contexts(truth.simulate(20_000, rng=0), order=2)
    tree = hierarchy.linkage(mg.distance_matrix(counts), method="complete")
    a, b, c, d = hierarchy.fcluster(tree, 1.0, criterion="distance")
    assert a == b != c == d


def test_notebook_summaries_are_short_and_keep_labels_as_text(g):
    words = [MARKUP, *map(str, range(300))] * 3
    labels = mg.Axis(MARKUP, labels=words[:301])
    large = mg.Grid.from_counts(np.ones((301, 300)), [labels, mg.Axis("x", edges=np.arange(301))])
    results = [
        g,
        large,
        large.axes,
        large.table("pmf"),
        mg.GaussianCopula([[1]], {MARKUP: stats.norm()}),
        mg.count_contexts(words, order=1),
        mg.PartitionMarkov.fit(words, order=1, method="fixed"),
        mg.MixedMarkov.fit({MARKUP: PAIRS[:, 0], "b": PAIRS[:, 1]}),
    ]
    for result in results:
        page = ElementTree.fromstring(result._repr_html_())
        assert {node.tag for node in page.iter()} == {"pre", "strong"}
        assert "".join(page.itertext()) == repr(result)
        assert len(repr(result).splitlines()) <= 20
    assert MARKUP in repr(g)


@pytest.mark.parametrize("work", LONG_WORK.values(), ids=LONG_WORK)
def test_long_work_is_silent_unless_asked(work, capsys):
    work()
    assert capsys.readouterr() == ("", "")
    work(progress=True)
    printed = capsys.readouterr()
    assert not printed.out
    assert "[00:0" in printed.err


@pytest.mark.parametrize(
    ("package", "call"),
    [
        ("matplotlib", lambda g: g.plot()),
        ("matplotlib", lambda g: mg.plot.conditional(g, "x", given=0)),
        ("matplotlib", lambda g: mg.PartitionMarkov.fit("ab" * 9).plot()),
        ("xarray", lambda g: g.table("pmf").to_xarray()),
        ("polars", lambda g: g.table("pmf").to_frame(backend="polars")),
        ("tqdm", lambda g: LONG_WORK["from_chunks"](progress=True)),
    ],
)
def test_a_missing_extra_says_how_to_install_it(g, package, call, monkeypatch):
    for name in [name for name in sys.modules if name.startswith(f"{package}.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)  # Python's own way to hide a package
    with pytest.raises(ModuleNotFoundError, match=f"pip install {package}"):
        call(g)


def test_importing_everything_imports_no_extra():
    script = (
        "import sys, mmgrid, mmgrid.plot, mmgrid.risk, mmgrid.grid.drawing, mmgrid.grid.exchange;"
        "[getattr(mmgrid, name) for name in dir(mmgrid)]; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    extras = [
        "matplotlib",
        "xarray",
        "dask",
        "tqdm",
        "pandas",
        "polars",
        "pyarrow",
        "boost_histogram",
        "hist",
    ]
    assert "mmgrid.markov.model" in loaded
    assert not set(extras) & set(loaded)
