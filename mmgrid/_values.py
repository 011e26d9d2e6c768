"""Results are immutable values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view. Copy first if the array is the user's, who could still change it."""
    view = np.asarray(array).view()
    view.setflags(write=False)
    return view
