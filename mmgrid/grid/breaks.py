"""Choosing axes from data.

Unless it is given, the number of cells a variable is 2 n^(1 / (k + 2)) for n rows of k variables:
the rate at which a histogram's bias and its noise fall together.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mmgrid._chunks import Chunks, as_chunks
from mmgrid._columns import Column, as_columns
from mmgrid._labels import Labels, are_numbers, refuse_respellings, sort_labels
from mmgrid.grid.axes import Axes
from mmgrid.grid.axis import Axis, require_cells
from mmgrid.grid.edges import Recipe, numeric_axis
from mmgrid.grid.passes import Fold, Survey, answer, first_ranks
from mmgrid.grid.ranks import Floats
from mmgrid.grid.reading import strays, text_error

_BREAKS = ("tails", "quantile", "equal")
_MIDPOINTS = ("center", "centre", "median")
# With `bins` unset, months and hours of the day are points however few the rows.
_FEW_POINTS = 24


def make_axes(
    data: Any,
    *,
    bins: Any = None,
    breaks: Any = "tails",
    probs: Any = None,
    midpoints: Any = "center",
    discrete: Any = None,
    progress: bool = False,
) -> Axes:
    """Choose the cells of each variable from its values.

    `bins`, `breaks`, `probs` and `midpoints` each take one value for all variables, a list with
    one for each, or a mapping by name.

    Parameters
    ----------
    data : array, mapping, data frame or chunks
        An (n, k) array, whose columns are named x1, x2, ..., or named columns. Chunks are read
        several times, and give exactly the axes of the whole. Each axis follows all the finite
        values of its own column.
    bins : int, optional
        Cells a variable; ties can leave fewer. By default ``2 * n ** (1 / (k + 2))``.
    breaks : {"tails", "quantile", "equal"} or array_like
        Quantiles that grow finer in the tails, evenly spaced quantiles, or equal widths; or the
        edges themselves. Quantiles are exact: on untied data they are ``np.quantile``'s.
    probs : array_like, optional
        Increasing probabilities at whose quantiles to cut, in place of `bins` and `breaks`.
        To cover the data they must run from 0 to 1.
    midpoints : {"center", "median"}
        What stands for a cell in a mean: its centre, or the median of its values.
    discrete : bool, names, or mapping of names to bool, optional
        True gives each distinct value a point cell, and False gives none. By default, labels are
        points, and so are whole numbers that mostly repeat and have at most `bins` values; and in
        any other column, so is a value that fills more than a cell and far outnumbers its
        neighbours, such as zero rainfall.
    progress : bool
        Show a progress bar for each pass over chunks.

    Examples
    --------
    >>> rain = [0, 0, 0, 0, 0, 0, 0.5, 1.5, 2.5, 9.5]
    >>> axes = mg.make_axes({"rain": rain, "sky": ["clear", "grey"] * 5}, bins=3)
    >>> axes["rain"].edges
    array([0. , 0. , 2. , 9.5])
    >>> axes["sky"].labels
    ('clear', 'grey')
    """
    options = {"bins": bins, "breaks": breaks, "probs": probs, "midpoints": midpoints}
    return choose_axes(data, as_columns, progress, discrete=discrete, **options)


def choose_axes(
    data: Any, split: Callable[[Any], Sequence[Column]], progress: bool, **options: Any
) -> Axes:
    """Do `make_axes` on the columns that `split` takes from the data, or from each chunk."""
    fold = _fold_over(data, chunks := as_chunks(data), split, progress)
    survey = fold(Survey, Survey.take, operator.add)
    if not survey.rows:
        raise ValueError(f"the data is empty: there are no rows of {list(survey.names)}")
    recipes = _recipes(survey.names, survey.rows, **options)
    axes = {
        name: Axis(name, labels=_checked_labels(name, survey, recipe))
        for name, recipe in recipes.items()
        if _is_labelled(name, survey, recipe)
    }
    wanted = {name: _ranks_wanted(recipe) for name, recipe in recipes.items() if name not in axes}
    ranks = first_ranks(fold, survey, wanted, in_memory=chunks is None)
    axes |= answer(fold, ranks, {x: numeric_axis(x, ranks[x], recipes[x]) for x in wanted})
    return Axes(axes[name] for name in survey.names)


def _fold_over(
    data: Any, chunks: Chunks | None, split: Callable[[Any], Sequence[Column]], progress: bool
) -> Fold:
    if chunks is None:
        columns = split(data)
        return lambda start, step, add: step(start(), columns)
    chunks.require_repeatable(
        "exact breaks need several passes over the data (given axes need one)"
    )
    return lambda start, step, add: chunks.fold(
        start, lambda total, chunk: step(total, split(chunk)), add, progress=progress
    )


def _ranks_wanted(recipe: Recipe) -> int:
    selects = recipe.medians or recipe.probs is not None or str(recipe.breaks) != "equal"
    # Equal breaks ask only which buckets are full enough to hold an atom.
    return max(recipe.bins if selects else recipe.bins // 16, 16)


def _is_labelled(name: str, survey: Survey, recipe: Recipe) -> bool:
    if name not in survey.labels:
        return False
    as_numbers = recipe.discrete is False or not isinstance(recipe.breaks, str)
    if are_numbers(survey.labels[name]):
        # Booleans and categories of numbers are points, if no chunk has other numbers.
        sample = survey.sorted_sample(name)
        return bool(
            survey.labels[name] and not as_numbers and np.isin(sample, survey.labels[name]).all()
        )
    if as_numbers or (name in survey.samples and len(survey.sorted_sample(name))):
        raise text_error(survey.labels[name], name)
    return True


def _checked_labels(name: str, survey: Survey, recipe: Recipe) -> Labels:
    """Return a column's labels, unless they look like numbers that were read as text."""
    labels = survey.labels[name]
    if are_numbers(labels):
        return sort_labels(labels)
    if name in survey.declared:
        return labels
    if all(isinstance(label, str) and label.isdecimal() and len(label) < 99 for label in labels):
        if recipe.discrete or len(labels) <= recipe.most_points:
            return tuple(sorted(labels, key=int))
    elif recipe.discrete or 2 * len(strays(labels)) >= len(labels):
        refuse_respellings(() if recipe.discrete else labels, f"pass discrete=[{name!r}]")
        return labels
    raise text_error(labels, name, f"; or count it as labels, with discrete=[{name!r}]")


def _recipes(
    names: Sequence[str],
    rows: int,
    *,
    bins: Any = None,
    breaks: Any = None,
    probs: Any = None,
    midpoints: Any = None,
    discrete: Any = None,
) -> dict[str, Recipe]:
    if isinstance(discrete, str):
        discrete = [discrete]
    if _is_list(discrete) and all(isinstance(name, str) for name in discrete):
        discrete = dict.fromkeys(discrete, True)
    default_bins = max(round(2 * rows ** (1 / (len(names) + 2))), 2)
    columns = zip(
        names,
        _each("bins", bins, names),
        _each("breaks", breaks, names, arrays=True),
        _each("probs", probs, names, arrays=True),
        _each("midpoints", midpoints, names),
        _each("discrete", discrete, names),
        strict=True,
    )
    return {column[0]: _recipe(default_bins, *column) for column in columns}


def _recipe(
    default_bins: int, name: str, bins: Any, breaks: Any, probs: Any, midpoints: Any, discrete: Any
) -> Recipe:
    if _is_list(breaks):
        breaks = Axis(name, edges=breaks).edges
    else:
        breaks = _choice("breaks", breaks, _BREAKS)
    if probs is not None:
        probs = _checked_probs(probs, name)
        bins = len(probs) - 1
    if bins is None:
        bins, most_points = default_bins, max(default_bins, _FEW_POINTS)
    elif isinstance(bins, int | np.integer) and not isinstance(bins, bool) and bins > 0:
        bins = most_points = int(bins)
    else:
        raise ValueError(
            f"bins must be a whole number above 0, as in bins=100, not {bins!r}. Edges go in "
            "breaks=."
        )
    require_cells(bins, name)
    if not (discrete is None or isinstance(discrete, bool | np.bool_)):
        raise ValueError(f"discrete must be True, False or a list of names, not {discrete!r}")
    medians = _choice("midpoints", midpoints, _MIDPOINTS) == "median"
    return Recipe(
        bins, most_points, breaks, probs, medians, None if discrete is None else bool(discrete)
    )


def _each(option: str, value: Any, names: Sequence[str], arrays: bool = False) -> Sequence[Any]:
    """Return an option's value for each variable. With `arrays`, a flat array is one value."""
    if isinstance(value, Mapping):
        by_name = {str(name): item for name, item in value.items()}
        if unknown := [name for name in by_name if name not in names]:
            raise ValueError(
                f"unknown variable {unknown[0]!r} in {option}=: the variables are {list(names)}"
            )
        return [by_name.get(name) for name in names]
    if not _is_list(value) or (arrays and len(value) and are_numbers(value)):
        return [value] * len(names)
    if len(value) != len(names):
        raise ValueError(
            f"{option}= has {len(value)} values, but the variables are {list(names)}. Give one "
            "value, one a variable, or a mapping by name. Edges go in breaks=."
        )
    return list(value)


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | Mapping)


def _choice(option: str, value: Any, choices: Sequence[str]) -> str:
    if value is not None and value not in choices:
        raise ValueError(f"{option} must be one of {list(choices)}, not {value!r}")
    return value or choices[0]


def _checked_probs(given: Any, name: str) -> Floats:
    probs = np.array(given, np.float64)
    rising = probs.ndim == 1 and len(probs) > 1 and (probs[1:] > probs[:-1]).all()
    if not (rising and probs[0] >= 0 and probs[-1] <= 1):
        raise ValueError(
            f"the probs of {name!r} must be two or more increasing numbers from 0 to 1, as in "
            f"probs=[0, 0.5, 0.9, 1], not {given!r}"
        )
    return probs
