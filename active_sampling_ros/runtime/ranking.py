"""The few highest of many values."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray


def top_k(values: NDArray[Any], count: int) -> NDArray[np.intp]:
    """The indices of the `count` highest values, highest first. Equal ones keep their order."""
    best = np.arange(len(values) if count > 0 else 0)
    if len(best) > count > 0:
        # Which of several ties a partition keeps depends on the processor, so take only its value.
        best = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return best[np.argsort(-values[best], kind="stable")[:count]]
