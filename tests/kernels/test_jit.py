import os
import subprocess
import sys

import numpy as np
import pytest

from mmgrid_kernels import cache, jit
from mmgrid_kernels.jit import In, Out, kernel, share


@kernel(parallel=True)
def _scale(task: int, tasks: int, values: In, factor: float, out: Out) -> None:
    start, stop = share(len(values), task, tasks)
    for i in range(start, stop):
        out[i] += factor * values[i]


@pytest.mark.parametrize("tasks", [1, 2, 3, 64])
def test_tasks_cover_each_item_once_in_any_layout(tasks):
    values = np.arange(20.0)
    for layout in (values, values[::-2], values.astype(">f8")):
        out = np.zeros(len(layout))
        _scale(tasks, layout, np.int8(2), out)
        np.testing.assert_array_equal(out, 2 * layout)
    assert values.flags.writeable


@kernel(parallel=True)
def _fail_last(task: int, tasks: int, out: Out) -> None:
    if task == tasks - 1:
        raise IndexError("the last task")
    out[task] = 1


@pytest.mark.parametrize("tasks", [1, 5])
def test_an_exception_in_a_task_reaches_the_caller(tasks):
    done = np.zeros(tasks)
    with pytest.raises(IndexError, match="the last task"):
        _fail_last(tasks, done)
    assert done.sum() == tasks - 1


def test_a_kernel_refuses_an_output_that_it_would_have_to_copy():
    with pytest.raises(TypeError, match="C-contiguous"):
        _scale(1, np.ones(2), 1.0, np.zeros(4)[::2])


def test_a_device_function_refuses_a_call_from_python():
    with pytest.raises(TypeError, match="device function"):
        share(10, 0, 2)


def test_slices_cover_everything_in_order():
    runs = list(jit.slices(10, cost=2**24))
    assert [(run.start, run.stop) for run in runs] == [(0, 4), (4, 8), (8, 10)]


def test_an_edit_to_an_indirect_callee_changes_the_hash(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_PACKAGE", tmp_path)
    (tmp_path / "a.py").write_text("from mmgrid_kernels import (\n    b,\n)\n")
    (tmp_path / "b.py").write_text("from mmgrid_kernels.c import f\n")
    hashes = set()
    for body in ("f = 1", "f = 2"):
        (tmp_path / "c.py").write_text(body)
        cache.source_hash.cache_clear()
        hashes.add(cache.source_hash(tmp_path / "a.py"))
    assert len(hashes) == 2


PROGRAM = """
import sys
import numpy as np
from numba.core import event
from mmgrid_kernels.rows import mark

with event.install_recorder("numba:compile") as compiled:
    for dtype in sys.argv[1:]:
        examples = np.zeros(3, np.int64)
        mark(np.array([2, 0, 1], dtype), examples)
        assert examples.tolist() == [1, 2, 0]
print("compiled" if compiled.buffer else "loaded")
"""


def launch(folder, *dtypes):
    # With this locator alone, an unusable folder leaves Numba nowhere to write.
    settings = {
        "NUMBA_CACHE_DIR": str(folder),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    command = [sys.executable, "-c", PROGRAM, *dtypes]
    return subprocess.Popen(command, env=os.environ | settings, stdout=subprocess.PIPE, text=True)


def outcome(process):
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return output.strip()


def test_the_cache_survives_racing_writers_and_damage(tmp_path):
    dtypes = ["uint8", "int32", "int64"]
    assert [outcome(p) for p in [launch(tmp_path, d) for d in dtypes]] == ["compiled"] * 3
    assert outcome(launch(tmp_path, *dtypes)) == "loaded"
    first, second, third = tmp_path.rglob("*.kernel")
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-100])
    flipped = bytearray(third.read_bytes())
    flipped[len(flipped) // 8] ^= 0xFF
    third.write_bytes(flipped)
    assert outcome(launch(tmp_path, *dtypes)) == "compiled"
    assert outcome(launch(tmp_path, *dtypes)) == "loaded"


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert outcome(launch(tmp_path / "file" / "cache", "int64")) == "compiled"
