"""Hill climbing: `active` with nothing swapped but how the windows around its seeds are ranked."""

from typing import Any

import numpy as np

from active_sampling_ros.geometry.windows import Windows
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.samplers.active import ActiveSampler, posterior
from active_sampling_ros.samplers.active.observations import RESPONSE, Indices, Table, is_known
from active_sampling_ros.samplers.active.posterior import GaussianProcess
from active_sampling_ros.samplers.active.refinement import Refinement

_origin, _gather, _add_square = posterior._origin, posterior._gather, posterior._add_square
_new_local = posterior._new_local
MOVES = 2 * 4 + 2  # across and down, by whole and half strides, and a level each way


class Climbing(Refinement):
    def _acquire(self, process: GaussianProcess) -> Windows:
        highest = self._seeds[np.argsort(-self._seen.points[self._seeds, RESPONSE], kind="stable")]
        self._seeds, windows = _neighbours(self._seen.fields, tuple(process), highest)
        return windows


class ClimbingSampler(ActiveSampler):
    refinement = Climbing


@kernel
def _neighbours(fields: Any, numbers: Any, seeds: Indices) -> tuple[Indices, Windows]:
    """The seeds that are local maxima with unscored neighbours, and those neighbours."""
    table, process, local = Table(*fields), GaussianProcess(*numbers), _new_local()
    windows, count = np.empty((MOVES * len(seeds), 3), np.int32), 0
    is_alive = np.zeros(len(seeds), np.bool_)
    for rank, seed in enumerate(seeds):
        (own, x, y), response = table.windows[seed], table.points[seed, RESPONSE]
        origin, stride = _origin(table, own, x, y), table.levels[own].stride
        if _gather(table, process, origin, response, local.points)[1] > response:
            continue
        stop, first = 0, count
        for halvings in range(1 + (response > process.tau and stride > 1)):
            stop = _add_square(table, local, origin, stop, own, stride >> halvings, 3)
        for number in (own - 1, own + 1):
            if 0 <= number < len(table.levels):
                stop = _add_square(table, local, origin, stop, number, stride, 1)
        for number, left, top in local.windows[:stop]:
            is_straight = number != own or left == x or top == y
            if is_straight and count < first + MOVES and not is_known(table, number, left, top):
                windows[count, 0], windows[count, 1], windows[count, 2] = number, left, top
                is_alive[rank], count = True, count + 1
    return seeds[is_alive], windows[:count]
