"""Data that comes in pieces. Counts add, so every such source is one fold."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

lazy import dask

from mmgrid._extras import require, tracked
from mmgrid_kernels import threads

_REOPEN = "lambda: pd.read_csv(path, chunksize=10**6)"


class Chunks:
    """One data set, or one sequence, in consecutive pieces that are read one at a time.

    Iterators, file readers, functions and Dask collections are taken as chunks without this
    wrapper. A list needs it, since a list is otherwise the data itself.

    Parameters
    ----------
    source : iterable, function or Dask collection
        The pieces, each in any form that the call takes whole. Exact breaks need several passes:
        for those, give a list, or a function that opens the source again each time it is called.
        An array, a memory map or a frame is one piece.

    Examples
    --------
    >>> mg.count_contexts(mg.Chunks(["xyx", "yy"]), order=1) == mg.count_contexts("xyxyy", order=1)
    True
    """

    def __init__(self, source: Iterable[Any] | Callable[[], Iterable[Any]]) -> None:
        if _is_table(source):
            source = [source]
        if isinstance(source, str | bytes) or not (
            callable(source) or _is_dask(source) or isinstance(source, Iterable)
        ):
            raise TypeError(
                f"chunks must be an iterable of pieces or a function that returns one, not "
                f"{type(source).__name__}: mg.Chunks({_REOPEN})"
            )
        self._source: Any = source._source if isinstance(source, Chunks) else source
        self._opened: Any = None

    def __repr__(self) -> str:
        return f"Chunks({type(self._source).__name__})"

    def __iter__(self) -> Iterator[Any]:
        if _is_dask(self._source):
            return (partition.compute() for partition in _partitions(self._source))
        if not callable(self._source):
            return iter(self._source)
        previous, self._opened = self._opened, self._source()
        if self._opened is previous and _is_one_shot(previous):
            raise ValueError(
                f"the function returned the same {type(previous).__name__} again, and that can be "
                f"read only once. Open the source inside it: {_REOPEN}"
            )
        return iter(self._opened)

    def require_repeatable(self, why: str) -> None:
        """Refuse a source that can be read only once; `why` says what needs several passes."""
        if _is_one_shot(self._source):
            raise ValueError(
                f"{why}, but a {type(self._source).__name__} can be read only once. Pass a list, "
                f"or a function that opens the source again: {_REOPEN}"
            )

    def fold[Total](
        self,
        start: Callable[[], Total],
        step: Callable[[Total, Any], Total],
        add: Callable[[Total, Total], Total],
        *,
        progress: bool = False,
    ) -> Total:
        """Run every chunk, in order, through ``total = step(total, chunk)``, from ``start()``.

        `step` may change its total in place. On Dask, each partition has a total of its own, and
        neighbours are joined by ``add(earlier, later)``, which must leave both as they were,
        because a task is run again when a worker dies. Chunks may be empty.
        """
        if _is_dask(self._source):
            return _fold_partitions(self._source, start, step, add, progress)
        total = start()
        for chunk in tracked(self, progress, unit="chunk"):
            total = step(total, chunk)
        return total


def as_chunks(data: Any) -> Chunks | None:
    """Return `data` as chunks if it can be nothing else, and None if it is all in memory."""
    if isinstance(data, Chunks):
        return data
    return Chunks(data) if callable(data) or _is_one_shot(data) or _is_dask(data) else None


def _is_table(source: Any) -> bool:
    """Iterating over an array or a frame would give its rows or its columns, not pieces of it."""
    if isinstance(source, Mapping):
        return True
    return not _is_dask(source) and len(getattr(source, "shape", ())) in (1, 2)


def _is_one_shot(source: Any) -> bool:
    return hasattr(type(source), "__next__") or hasattr(type(source), "read_next_batch")


def _is_dask(source: Any) -> bool:
    return "dask" in sys.modules and bool(sys.modules["dask"].is_dask_collection(source))


def _partitions(collection: Any, function: Callable[[Any], Any] = lambda rows: rows) -> list[Any]:
    """Return a function of each of a Dask collection's blocks of whole rows, as delayed values.

    Dask fuses the function with the task that makes the block, so no worker can steal the rows.
    """
    if hasattr(collection, "rechunk"):
        whole_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return list(whole_rows.map_blocks(function, meta=whole_rows._meta).to_delayed().ravel())
    mapped = collection.map_partitions(function, meta=collection._meta, enforce_metadata=False)
    return list(mapped.to_delayed())


def _fold_partitions[Total](
    collection: Any,
    start: Callable[[], Total],
    step: Callable[[Total, Any], Total],
    add: Callable[[Total, Total], Total],
    progress: bool,
) -> Total:
    def count(chunk: Any) -> Total:
        with threads.confined():
            return step(start(), chunk)

    @dask.delayed
    def join(earlier: Total, later: Total) -> Total:
        with threads.confined():
            return add(earlier, later)

    def joined(totals: list[Any]) -> Any:
        half = len(totals) // 2
        return join(joined(totals[:half]), joined(totals[half:])) if half else totals[0]

    totals = _partitions(collection, count)
    if not progress:
        return joined(totals).compute()
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    if client is None:
        with require("tqdm.dask").TqdmCallback(unit="task"):
            return joined(totals).compute()
    # A cluster runs no callbacks here, so follow a receipt for each partition.
    receipts = [dask.delayed(type)(total) for total in totals]
    result, *futures = client.compute([joined(totals), *receipts])
    finished = require("distributed").as_completed(futures)
    for _ in tracked(finished, True, unit="chunk", total=len(futures)):
        pass
    return result.result()
