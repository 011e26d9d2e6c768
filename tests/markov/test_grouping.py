import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist

import mmgrid as mg
from benchmarks.chain_studies import merging_error
from benchmarks.grouping import Partitions
from mmgrid.markov import grouping
from mmgrid_kernels import jit
from tests.markov import naive_contexts as naive

METHODS = ["greedy", "merge"]


def draw_table(seed, states, size):
    """Rows from three laws, with zeros. The counts are fractional, so that no distances tie."""
    rng = np.random.default_rng(seed)
    laws = rng.dirichlet(np.full(size, 0.5), 3)[rng.integers(3, size=states)]
    counts = rng.multinomial(rng.integers(1, 30 * size, states), laws)
    return counts * rng.uniform(0.99, 1.01, counts.shape)


def test_reference_distances():
    assert mg.distance_matrix([[40, 60], [20, 80]], n=200) == pytest.approx(1.8237681973, abs=1e-10)
    assert mg.distance_matrix([[10, 0, 5], [3, 7, 0]]) == pytest.approx(3.0453606655, abs=1e-10)


def test_the_triangle_inequality_fails():
    distances = mg.distance_matrix([[90, 10], [50, 50], [10, 90]], n=300)
    assert distances.round(1).tolist() == [7.1, 25.8, 7.1]


@pytest.mark.parametrize("size", [2, 3, 4, 5, 9, 60])
@pytest.mark.parametrize("form", [np.array, np.ceil, lambda table: np.ceil(table) * 10**6])
def test_distances_equal_the_naive_twin(size, form):
    table = form(draw_table(size, 14, size))
    expected = pdist(table, naive.distance, n=table.sum())
    np.testing.assert_allclose(mg.distance_matrix(table), expected, atol=1e-14 * table.sum())


def test_results_do_not_depend_on_tasks_or_slices(monkeypatch):
    table = draw_table(0, 1200, 30)
    results = []
    for tasks in (1, 3):
        monkeypatch.setattr(jit, "tasks", lambda work, tasks=tasks: tasks)
        monkeypatch.setattr(jit, "_WORK_PER_SLICE", 10**7 // tasks)
        results.append(
            [mg.distance_matrix(table), *(mg.partition(table, method=m) for m in METHODS)]
        )
    np.testing.assert_equal(*results)


def test_distances_use_the_n_of_the_counts_and_feed_scipy():
    counts = mg.count_contexts("xxyy" * 50, 2)
    distances = mg.distance_matrix(counts)
    np.testing.assert_array_equal(distances, mg.distance_matrix(counts.counts, n=200))
    assert fcluster(linkage(distances), 1, "distance").tolist() in ([1, 1, 2, 2], [2, 2, 1, 1])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("size", "threshold"), [(2, 1), (3, 0.1), (4, 1), (4, 5), (30, 0.2)])
def test_partitions_equal_the_naive_twin(method, size, threshold):
    for seed in range(3):
        table = draw_table(seed, 20, size)
        expected = getattr(naive, method)(table, table.sum(), threshold)
        assert mg.partition(table, method=method, threshold=threshold).tolist() == expected.tolist()


@pytest.mark.parametrize("method", METHODS)
def test_many_states_equal_numpy(method):
    peer = Partitions()
    peer.method, peer.table = method, draw_table(0, 700, 4) + 1
    peer.check(peer.ours(), peer.numpy())


def test_rows_in_equal_proportions_are_pooled_with_their_weight():
    table = np.array([[1, 3]] * 30 + [[2, 6]] * 5 + [[30, 20], [0, 4], [0, 1]])
    assert (
        mg.partition(table, method="merge").tolist() == naive.merge(table, table.sum(), 1).tolist()
    )


def test_merging_stops_where_the_bic_would_rise():
    table = [[40, 60], [20, 80]]
    assert mg.partition(table, method="merge", threshold=1.8237).tolist() == [0, 1]
    assert mg.partition(table, method="merge", threshold=1.8238).tolist() == [0, 0]


@pytest.mark.parametrize("method", METHODS)
def test_the_talks_two_parts_are_found(method):
    x = [0, 0]
    for u in np.random.default_rng(0).random(5000):
        x.append(int(u >= (0.4, 0.2)[x[-2]]))
    assert mg.partition(mg.count_contexts(x, 2), method=method).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("method", METHODS)
def test_edge_cases(method):
    def parts(counts, **options):
        return mg.partition(counts, method=method, **options).tolist()

    assert parts([[0, 0], [90, 10], [20, 180]]) == [1, 0, 1]  # an unseen state swallows nothing
    assert parts([[0, 0], [0, 0]]) == parts([[3], [5]]) == [0, 0]
    assert parts([[1, 1], [1, 1], [2, 2]], threshold=0) == [0, 1, 2]
    assert parts([[9, 0], [0, 9], [4, 4]], threshold=np.inf) == [0, 0, 0]
    assert parts(mg.count_contexts("xy", 0)) == [0]
    assert parts(mg.count_contexts("xy", 5)) == []


def test_distances_with_nothing_to_tell_apart():
    assert mg.distance_matrix([[3], [5]]).tolist() == [0]
    assert mg.distance_matrix([[0, 0], [2, 5]]) == pytest.approx(0, abs=1e-13)
    assert mg.distance_matrix(mg.count_contexts("xy", 5)).shape == (0,)


@pytest.mark.parametrize("method", METHODS)
def test_a_large_vocabulary_needs_no_table(method, monkeypatch):
    monkeypatch.delattr(grouping.Rows, "dense")
    counts = mg.count_contexts(np.tile(np.arange(300), 3), 3, alphabet=range(5000))
    assert mg.partition(counts, method=method, threshold=1e-5).tolist() == list(range(300))


def test_the_authors_error_rate():
    rng = np.random.default_rng(0)
    errors = np.array([merging_error(np.linspace(0.4, 0.6, 5), 1000, rng) for _ in range(30)])
    assert abs(errors.mean() - 0.3081) < 3 * errors.std() / np.sqrt(len(errors))


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([1, 2], {}, r"shape \(2,\)"),
        ([[1, 2], [3]], {}, "table of numbers"),
        ("xyx", {}, "table of numbers"),
        ([[1, 2], [3, -1]], {}, "row 1 has -1.0 in column 1"),
        ([[1, np.nan]], {}, "row 0 has nan"),
        (np.ma.masked_equal([[1, 2]], 2), {}, "row 0 has nan"),
        ([[0.2, 0.3], [0.4, 0.1]], {}, "not shares"),
        ([[1, 2]], {"n": 1}, "above 1"),
        ([[1, 2]], {"threshold": -1}, "threshold must be"),
        ([[1, 2]], {"threshold": np.nan}, "threshold must be"),
        ([[1, 2]], {"method": "mdl"}, '"greedy" or "merge"'),
    ],
)
def test_bad_input(table, options, message):
    with pytest.raises(ValueError, match=message):
        mg.partition(table, **options)


@pytest.mark.parametrize("threshold", [0, 0.05, 1])
@pytest.mark.parametrize("tied", [False, True])
def test_greedy_in_blocks_is_greedy_on_all_rows(threshold, tied, monkeypatch):
    table = draw_table(0, 9000 if threshold else 900, 3)
    table = table.round() if tied else table
    expected = mg.partition(table, threshold=threshold)
    monkeypatch.setattr(grouping, "_BLOCK", 500)
    monkeypatch.setattr(grouping, "_LEADERS", 7)
    np.testing.assert_array_equal(mg.partition(table, threshold=threshold), expected)


def test_quadratic_jobs_past_their_limits_are_refused():
    table = np.column_stack((np.arange(400_000), np.ones(400_000)))
    with pytest.raises(MemoryError, match=r"400,000 states .* mg\.partition"):
        mg.distance_matrix(np.tile(table[:, :1], 2))
    with pytest.raises(ValueError, match=r"not 400,000\. Lower the order"):
        mg.partition(table, method="merge")
