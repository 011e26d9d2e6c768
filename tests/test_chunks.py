import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import mmgrid as mg

N = 700


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    flow = np.where(rng.random(N) < 0.05, np.nan, rng.integers(1, 10**6, N) / 8)
    sky = np.where(np.arange(N) > 650, "snow", rng.choice(["fog", "sun"], N))
    return pd.DataFrame({"flow": flow, "sky": sky})


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    frame.to_csv(folder / "rows.csv", index=False)
    frame.to_parquet(folder / "rows.parquet")
    return folder


def pandas_csv(folder, columns):
    with pd.read_csv(folder / "rows.csv", chunksize=99, usecols=columns) as reader:
        yield from reader


READERS = {
    "pandas": pandas_csv,
    "polars": lambda folder, columns: (
        pl.scan_csv(folder / "rows.csv").select(columns).collect_batches(chunk_size=99)
    ),
    "arrow csv": lambda folder, columns: csv.open_csv(
        folder / "rows.csv",
        csv.ReadOptions(block_size=2000),
        convert_options=csv.ConvertOptions(include_columns=columns),
    ),
    "parquet": lambda folder, columns: pq.ParquetFile(folder / "rows.parquet").iter_batches(
        99, columns=columns
    ),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_reader_gives_what_the_whole_frame_gives(read, frame, folder):
    both = list(frame)
    grid = mg.Grid.from_data(frame, bins=9)
    assert mg.Grid.from_chunks(lambda: read(folder, both), bins=9) == grid
    assert mg.Grid.from_chunks(read(folder, both), grid.axes) == grid
    assert mg.count_contexts(read(folder, ["sky"]), 3) == mg.count_contexts(frame["sky"], 3)
    assert mg.PartitionMarkov.fit(read(folder, ["sky"])) == mg.PartitionMarkov.fit(frame["sky"])
    with pytest.raises(ValueError, match=r"several passes.*only once.*lambda"):
        mg.make_axes(read(folder, both))


def test_a_whole_table_is_one_chunk(frame, tmp_path):
    rows = np.random.default_rng(0).random((100, 3))
    np.save(tmp_path / "rows.npy", rows)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    for table in (rows, mapped, frame, pl.from_pandas(frame), dict(frame.items())):
        assert mg.Grid.from_chunks(table) == mg.Grid.from_data(table)


def test_a_function_that_returns_one_spent_iterator_is_refused(frame):
    once = iter([frame[:300], frame[300:]])
    with pytest.raises(ValueError, match="only once"):
        mg.Grid.from_chunks(lambda: once, bins=9)


@pytest.mark.parametrize("source", ["rows.csv", 5])
def test_what_is_no_source_of_chunks_is_refused(source):
    with pytest.raises(TypeError, match=r"pd\.read_csv"):
        mg.Chunks(source)
