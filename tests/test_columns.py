import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from mmgrid._columns import as_column, as_columns
from mmgrid._labels import factorise, merge_labels

HOLDERS = {
    "list": list,
    "objects": lambda x: np.array(x, object),
    "masked": lambda x: np.ma.array([x[0] if v is None else v for v in x], mask=pd.isna(x)),
    "pandas objects": lambda x: pd.Series([pd.NA if v is None else v for v in x], dtype=object),
    "pandas nullable": lambda x: pd.Series(pd.array(x)),
    "pandas arrow": lambda x: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(x))),
    "pandas category": lambda x: pd.Series(pd.array(x)).astype("category"),
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda x: pa.chunked_array([x[:2], x[2:]]),
    "arrow dictionaries": lambda x: pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (x[:2], x[2:])]
    ),
}


def decoded(column):
    values = column.values.tolist()
    if column.labels is not None:
        return [None if code < 0 else column.labels[code] for code in values]
    gone = np.isnan(column.values) | (False if column.missing is None else column.missing)
    return [None if absent else value for value, absent in zip(values, gone, strict=True)]


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    "values",
    [[2.5, None, -1.0, 2.5], [2**62 + 1, None, 3, 2**62], [True, None, False], ["b", None, "07"]],
    ids=["floats", "integers", "booleans", "text"],
)
def test_values_and_gaps_survive_every_holder(holder, values):
    column = as_column(HOLDERS[holder](values), "v")
    assert decoded(column) == values
    assert list(map(type, decoded(column))) == list(map(type, values))
    assert column.labels is None or list(column.labels) == sorted(column.labels)


@pytest.mark.parametrize(
    "values",
    [[(1, 2), (0, 5), (1, 2)], [2**70, 1], [0.5, 2**60 + 1], ["a", 1, b"a"], [None, None], []],
    ids=str,
)
def test_objects_lose_nothing(values):
    assert decoded(as_column(values)) == values


def test_decimals_are_numbers():
    values = [decimal.Decimal("1.5"), None]
    for holder in (list, pa.array, pl.Series):
        assert decoded(as_column(holder(values))) == [1.5, None]


def test_numbers_are_not_copied():
    data = np.arange(12, dtype=np.float32).reshape(4, 3)[::-1]
    assert all(np.shares_memory(column.values, data) for column in as_columns(data))
    frame = pd.DataFrame({"a": np.arange(4)})
    assert np.shares_memory(as_columns(frame)[0].values, frame["a"].to_numpy())


def test_a_declared_order_is_kept():
    order = ["low", "mid", "high"]
    categorical = pd.Categorical(["high", "low"], order, ordered=True)
    for values in (categorical, pa.array(categorical), pl.Series(["high"], dtype=pl.Enum(order))):
        assert as_column(values).labels == tuple(order)


@pytest.mark.parametrize("dtype", ["U3", "U4", "S5", "T", object])
def test_many_labels_match_numpy(dtype):
    values = np.random.default_rng(0).integers(3000, size=20_000).astype("U4").astype(dtype)[::2]
    labels, codes = np.unique(values, return_inverse=True)
    assert factorise(values)[1] == tuple(labels.tolist())
    assert_array_equal(factorise(values)[0], codes)


def test_labels_merge_the_same_in_any_order():
    assert merge_labels(("a", "c"), ("b",)) == ("a", "b", "c")
    declared = ("low", "high")
    one, other = merge_labels(declared, ("z",)), merge_labels(declared, ("mid",))
    assert merge_labels(one, other) == merge_labels(other, one) == ("low", "high", "mid", "z")


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        pa.record_batch,
        lambda d: np.rec.fromarrays(d.values(), names=list(d)),
    ],
)
def test_named_columns_are_picked_by_name(make):
    data = make({"a": [1, 2], "when": np.array([0, 1], "M8[s]").astype("M8[ms]"), "b": ["x", "y"]})
    assert list(map(decoded, as_columns(data, ["b", "a"]))) == [["x", "y"], [1, 2]]
    with pytest.raises(ValueError, match=r"no column 'c'.*'a', 'when', 'b'"):
        as_columns(data, ["c"])
    with pytest.raises(ValueError, match="'when' holds dates"):
        as_columns(data)


def test_rows_keep_their_types():
    assert list(map(decoded, as_columns([(1, "a"), (2, None)]))) == [[1, 2], ["a", None]]
    assert as_columns(pd.Series([1.0], name="flow"))[0].name == "flow"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({}, "no columns"),
        ({"a": [1, 2], "b": [1]}, "{'a': 2, 'b': 1}"),
        ([[1, 2], [3]], "ragged"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        ({"a": np.zeros((2, 2))}, "'a' must be 1-D"),
        ([np.zeros(500), np.zeros(500)], "transposed"),
        ({"z": np.zeros(2, complex)}, "'z' has dtype complex"),
        ({"t": pd.to_timedelta([1, 2])}, "'t' holds dates or durations"),
        ({"t": pd.date_range("2020", periods=2, tz="UTC")}, "'t' holds dates"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "unique column names"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        ({"a": [[1], [2]]}, "'a' must hold one number or one hashable"),
        ([pd.DataFrame({"a": [1]})] * 2, r"list of DataFrame.*mg.Chunks"),
        ([{"a": 1}, {"a": 2}], r"list of dict.*pd.DataFrame"),
        ({"a": 3}, "'a' must be an array"),
        ("data.csv", "not str"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_say_what_came_in(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        as_columns(data)
