"""Saving and loading. The files in saved/N were written in format version N, and never change."""

import datetime
import decimal
import enum
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mmgrid as mg

SAVED = Path(__file__).with_name("saved")
WEATHER = {
    "rain": [0.0, 0.0, 0.0, 0.5, 2.5, np.nan, 9.0],
    "sky": ["sun", "sun", "fog", "fog", "fog", "sun", "fog"],
}
WIDE = [np.arange(101.0)] * 5


def weather_axes():
    return mg.Axes([mg.Axis("rain", edges=[0, 0, 1, 3]), mg.Axis("sky", labels=["fog", "sun"])])


def follower(n):
    rng = np.random.default_rng(0)
    leader = rng.integers(2, size=n)
    return {"leader": leader, "level": np.roll(leader, 1) + 0.4 * rng.standard_normal(n)}


VALUES = {
    "axes": weather_axes,
    "grid": lambda: mg.Grid.from_data(WEATHER, weather_axes(), outside="drop"),
    "sparse_grid": lambda: mg.Grid.from_data(np.arange(0.5, 15).reshape(3, 5), WIDE),
    "counts": lambda: mg.count_contexts("acGTnnAC", order=1, alphabet=mg.DNA),
    "chain": lambda: mg.PartitionMarkov.fit("0010011" * 20, order=2, method="fixed"),
    "mixed": lambda: mg.MixedMarkov.fit(
        follower(300), bins={"level": 2}, joint_order=1, marginal_order=1
    ),
}


def use(value):
    """Run the kernels that trust a value's arrays, and return what they give."""
    match value:
        case mg.Axes():
            return [axis.midpoints for axis in value if axis.labels is None]
        case mg.Grid():
            draws = value.rvs(3, rng=0)
            return [value.cdf(draws), value.pdf(draws), value.marginal(0).counts]
        case mg.ContextCounts():
            return [value.counts, mg.distance_matrix(value), (value + value).counts]
        case _:
            path = value.simulate(20, rng=0)
            return [value.log_prob(path), value.forecast(path, 2)]


@pytest.fixture(scope="module", params=VALUES)
def value(request):
    return VALUES[request.param]()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "value.npz"


def test_saving_and_pickling_change_nothing(value, path):
    value.save(path)
    for copy in (mg.load(path), pickle.loads(pickle.dumps(value))):
        assert type(copy) is type(value)
        assert copy == value
        assert repr(copy) == repr(value)
        np.testing.assert_equal(use(copy), use(value))


@pytest.mark.parametrize("ones", [0.5, 0.001])
def test_any_pseudo_count_survives(ones, path):
    model = mg.PartitionMarkov.fit(np.random.default_rng(0).random(5000) < ones)
    model.save(path)
    assert mg.load(path) == model


def test_a_file_is_plain_arrays_at_the_path_given(value, tmp_path):
    value.save(tmp_path / "no suffix")
    assert os.listdir(tmp_path) == ["no suffix"]
    with np.load(tmp_path / "no suffix", allow_pickle=False) as archive:
        assert not [name for name in archive if archive[name].dtype.hasobject]


def test_version_1_grids_open_whole():
    assert mg.load(SAVED / "1" / "axes.npz") == weather_axes()
    grid = mg.load(SAVED / "1" / "grid.npz")
    assert (grid.axes, grid.n_missing, grid.n_outside) == (weather_axes(), 1, 1)
    assert grid.counts.tolist() == [[1, 2], [1, 0], [1, 0]]
    sparse = mg.load(SAVED / "1" / "sparse_grid.npz")
    assert sparse.shape == (100,) * 5
    assert np.argwhere(sparse.marginal("x1", "x5").counts).tolist() == [[0, 4], [5, 9], [10, 14]]


def test_version_1_chains_open_whole():
    assert mg.load(SAVED / "1" / "counts.npz") == VALUES["counts"]()
    chain = mg.load(SAVED / "1" / "chain.npz")
    assert (chain.order, list(chain.alphabet)) == (2, ["0", "1"])
    ones = [chain.predict_proba(state)[1] for state in ("00", "01", "10", "11")]
    np.testing.assert_allclose(ones, [1, 0.5, 0, 0], atol=0.03)
    mixed = mg.load(SAVED / "1" / "mixed.npz")
    assert mixed.names == ("leader", "level")
    means = [mixed.predict({"leader": [x], "level": [0.5]}).mean("level") for x in (0, 1)]
    np.testing.assert_allclose(means, [0, 1], atol=0.25)


LABELS = [
    ("1", "é$<\0", "\ud800"),
    (b"\xff", b"a"),
    (-7, 10**15),
    (False, True),
    (0.1, 2.0, 1e300),
    (decimal.Decimal("0.10"), decimal.Decimal(2)),
    (datetime.date(1961, 1, 1), datetime.date(1978, 12, 31)),
    (datetime.datetime(2008, 1, 1, 0, 10, 0, 5), datetime.datetime(2009, 1, 1)),
    (datetime.time(6), datetime.time(18, 30)),
    (datetime.timedelta(microseconds=-1), datetime.timedelta(days=10**6)),
    ((1, "a"), (2, ("b", 0.5))),
    (1, "1", b"1"),
]


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: type(labels[-1]).__name__)
def test_labels_keep_their_types(labels, path):
    for value in (mg.Alphabet(labels), mg.Axis("x", labels=labels)):
        value.save(path)
        assert repr(mg.load(path).labels) == repr(value.labels)


def test_a_label_that_needs_pickle_is_refused_and_the_old_file_stays(path):
    weather_axes().save(path)
    with pytest.raises(TypeError, match=r"Sky\.SUN.*astype\(str\)"):
        mg.Axis("sky", labels=list(enum.Enum("Sky", "SUN FOG"))).save(path)
    assert mg.load(path) == weather_axes()


def test_saving_keeps_a_link_and_the_mode_of_the_old_file(path, tmp_path):
    path.touch(0o600)
    mode = path.stat().st_mode
    (link := tmp_path / "latest").symlink_to(path)
    weather_axes().save(link)
    assert link.is_symlink()
    assert path.stat().st_mode == mode
    assert mg.load(path) == weather_axes()


def test_a_missing_folder_is_named_in_the_error(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.axes\.npz"):
        weather_axes().save(tmp_path / "nowhere" / "axes.npz")


# Past the limit on a file's size, a write fails as on a full disk; or the signal kills the process.
INTERRUPTED = """
import resource, signal, sys
import numpy as np
import mmgrid as mg

axis = mg.Axis("x", edges=np.arange(10_000))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    axis.save(sys.argv[1])
except OSError:
    print("failed", flush=True)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
axis.save(sys.argv[1])
"""


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files")
def test_a_full_disk_and_a_kill_leave_the_old_file_whole(path):
    weather_axes().save(path)
    done = subprocess.run([sys.executable, "-c", INTERRUPTED, path], stdout=subprocess.PIPE)
    assert (done.stdout, done.returncode) == (b"failed\n", -signal.SIGXFSZ)
    assert mg.load(path) == weather_axes()
    assert len(list(path.parent.glob("*.part"))) == 1  # only the killed write leaves its draft


def test_a_truncated_or_flipped_file_is_refused_or_still_right(path):
    grid = VALUES["grid"]()
    grid.save(path)
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match=r"cannot load .*value\.npz"):
            mg.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :])
        assert loaded_or_none(path) in (None, grid)


def loaded_or_none(path):
    try:
        return mg.load(path)
    except ValueError:
        return None


def header(**content):
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": np.ones(3)}, "no mmgrid header"),
        ({"mmgrid": np.array([{"version": 1}])}, "allow_pickle"),
        ({"mmgrid": header(version=2, value=None)}, "version 2.*Upgrade mmgrid"),
        ({"mmgrid": header(version=1, value=[1])}, "no mmgrid value"),
        ({"mmgrid": header(version=1, value={"Table": {}})}, "Table"),
    ],
)
def test_a_foreign_or_newer_file_is_refused(arrays, message, path):
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match=message):
        mg.load(path)


def damaged(array):
    yield from (array[:-1], array[..., :-1], array[None], array[::-1], array.astype(np.complex64))
    for place in {0, array.size // 2, array.size - 1} if array.size else ():
        for wrong in (-3, 120) if array.dtype.kind in "iub" else (-1, np.nan, np.inf):
            copy = array.copy()
            copy.flat[place] = np.array(wrong).astype(array.dtype)
            yield copy


def test_an_inconsistent_file_is_refused_before_any_kernel_sees_it(value, path):
    """What still loads must work. Under NUMBA_BOUNDSCHECK, a stray index raises IndexError."""
    value.save(path)
    arrays, refused = dict(np.load(path)), 0
    for name in arrays.keys() - {"mmgrid"}:
        for array in damaged(arrays[name]):
            np.savez(path, **arrays | {name: array})
            if (loaded := loaded_or_none(path)) is None:
                refused += 1
            else:
                assert not any(np.isnan(result).any() for result in use(loaded)), (name, array)
    assert refused
