"""SciPy's distributions of one variable, old and new, behind one set of names."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import ndtr, ndtri

type Array = NDArray[Any]
type Function = Callable[[Any], Array]

_OLD_NAMES = ("cdf", "sf", "ppf", "isf")
_NEW_NAMES = ("cdf", "ccdf", "icdf", "iccdf")


class Law(NamedTuple):
    """A distribution of one variable. A discrete one has no `log_pdf`."""

    cdf: Function
    sf: Function
    ppf: Function
    isf: Function
    log_pdf: Function | None
    support: tuple[float, float]

    def values(self, scores: Array) -> Array:
        """Return F^-1(Phi(scores)), each from its nearer tail, where no digits are lost."""
        tails, upper, values = ndtr(-np.abs(scores)), scores > 0, np.empty(scores.shape)
        values[upper], values[~upper] = self.isf(tails[upper]), self.ppf(tails[~upper])
        return values

    def scores(self, values: Array) -> Array:
        """Return Phi^-1(F(values)), likewise."""
        below = self.cdf(values)
        scores, far = ndtri(below), np.flatnonzero(below > 0.999)
        if len(far):
            scores[far] = -ndtri(self.sf(values[far]))
        return scores


def as_law(distribution: Any, name: Any) -> Law:
    """Take a frozen SciPy distribution, or one of the new classes, as the margin of `name`."""
    names = _NEW_NAMES if hasattr(distribution, "icdf") else _OLD_NAMES
    try:
        cdf, sf, ppf, isf = (getattr(distribution, method) for method in names)
        support, median = distribution.support(), ppf(0.5)
    except (AttributeError, TypeError) as error:
        raise TypeError(
            f"the margin of {name!r} must be a SciPy distribution with its parameters set, such as "
            f"scipy.stats.gamma(2.0) or scipy.stats.Normal(mu=0, sigma=1), not {distribution!r}"
        ) from error
    if np.ndim(median) or not np.isfinite(median):
        raise ValueError(
            f"the margin of {name!r} has the median {median}: its parameters must be valid single "
            "numbers, as in scipy.stats.gamma(2.0, scale=3.0)"
        )
    discrete = hasattr(distribution, "pmf") and distribution.pmf(median) > 0
    log_pdf = None if discrete else distribution.logpdf
    return Law(cdf, sf, ppf, isf, log_pdf, (float(support[0]), float(support[1])))
