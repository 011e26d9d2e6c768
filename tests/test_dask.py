"""Dask collections, on a real cluster of two worker processes."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numba
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import mmgrid as mg
from mmgrid_kernels import jit

PIECES = (7, 0, 3000, 1, 0, 2, 1990)
N = sum(PIECES)


@pytest.fixture(scope="module")
def client():
    # Compiling holds the GIL, which a worker's watchdogs would report.
    with (
        dask.config.set({"distributed.admin.tick.limit": "1h"}),
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    flow = np.where(rng.random(N) < 0.02, np.nan, rng.lognormal(size=N))
    rain = rng.exponential(size=N) * (rng.random(N) < 0.4)
    site = np.where(np.arange(N) > 4000, "late", rng.choice(["north", "south"], N))
    return pd.DataFrame({"flow": flow, "rain": rain, "site": site})


def partitioned(frame):
    ends = np.cumsum(PIECES)
    parts = [frame.iloc[end - size : end] for size, end in zip(PIECES, ends, strict=True)]
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=frame.iloc[:0])


@pytest.mark.parametrize("breaks", ["equal", "quantile", "tails"])
def test_a_frame_gives_the_local_axes_and_grid(client, frame, breaks):
    axes = mg.make_axes(partitioned(frame), bins=12, breaks=breaks)
    assert axes == mg.make_axes(frame, bins=12, breaks=breaks)
    assert mg.Grid.from_data(partitioned(frame), axes) == mg.Grid.from_data(frame, axes)


def test_an_array_split_both_ways_gives_the_local_grid(client, frame):
    rows = frame[["flow", "rain"]].to_numpy()
    assert mg.Grid.from_data(da.from_array(rows, (PIECES, 1))) == mg.Grid.from_data(rows)


def test_contexts_carry_across_partitions(client, frame):
    codes = np.random.default_rng(1).integers(0, 3, N)
    codes[4:] = np.where(codes[4:] == 0, codes[:-4], codes[4:])
    spread = da.from_array(codes, (PIECES,))
    assert mg.count_contexts(spread, order=4) == mg.count_contexts(codes, order=4)
    assert mg.PartitionMarkov.fit(spread) == mg.PartitionMarkov.fit(codes)
    sites = partitioned(frame)["site"]
    assert mg.count_contexts(sites, order=2) == mg.count_contexts(frame["site"], order=2)


def test_progress_follows_the_partitions(client, capsys):
    mg.count_contexts(da.zeros(N, dtype=int, chunks=(PIECES,)), order=1, progress=True)
    assert f"{len(PIECES)}/{len(PIECES)}" in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore:Running on a single-machine scheduler")
@pytest.mark.parametrize("scheduler", [None, "synchronous"], ids=["cluster", "a main thread"])
def test_a_task_takes_one_core(client, scheduler):
    chunks = mg.Chunks(da.zeros(4, chunks=2))
    with dask.config.set(scheduler=scheduler or client):
        assert chunks.fold(int, lambda total, chunk: jit.tasks(10**9), max) == 1
    assert jit.tasks(10**9) == numba.get_num_threads()


def test_rows_stay_on_their_workers(client):
    def sent():
        return sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )

    rows = da.random.default_rng(0).standard_normal((8_000_000, 2), chunks=(2_000_000, 2))
    before = sent()
    assert mg.Grid.from_data(rows, bins=20).n == len(rows)
    assert mg.PartitionMarkov.fit(rows[:, 0] > 0, max_order=4).order == 0
    assert 0 < sent() - before < rows.nbytes / 10


def test_a_worker_killed_midway_changes_nothing(client, frame, tmp_path):
    marker = tmp_path / "killed"

    def die_once(block):
        if len(block) == PIECES[-1] and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
        return block

    rows = frame[["flow", "rain"]].to_numpy()
    fragile = da.from_array(rows, (PIECES, 2)).map_blocks(die_once, meta=rows[:0])
    axes = mg.make_axes(rows)
    assert mg.Grid.from_data(fragile, axes) == mg.Grid.from_data(rows, axes)
    assert marker.exists()
    client.wait_for_workers(2)
