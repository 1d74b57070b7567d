"""Which windows of the coarse grid are worth scoring, given all that is known without them.

A window is left out if it is blank. On video it is also left out if nothing in it has changed since
the grid was last there, or if, in a busy scene, an upright object of its size would not stand
there. Those two never hold for long: a tile's *thorough* visits ask only for texture.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from active_sampling_ros.geometry.maps import Sums, mean_under, sums_of
from active_sampling_ros.geometry.windows import Levels, Windows, put
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.samplers.active.ground import ANYWHERE, Ground, Line, deviations_from
from active_sampling_ros.samplers.active.observations import Observations
from active_sampling_ros.samplers.active.tuning import Tuning
from active_sampling_ros.samplers.base import Search

_EVERYWHERE = np.array([[0, 0], [0, 1]], np.float32)  # the sums of one cell that is 1


class _Priors(NamedTuple):
    texture: Sums
    change: Sums
    line: Line
    least_texture: float
    least_change: float
    most_deviations: float


class Attention:
    """One camera's priors. They last as long as the frames follow on."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning, self._ground = tuning, Ground(tuning)
        self._unchanged: Any = None  # for each cell of the map of change: seconds
        self._last: Observations | None = None

    def start(self, search: Search, seen: Observations, is_thrifty: bool) -> None:
        """Begin a frame. Unless it `is_thrifty`, every window is worth scoring."""
        tuning, space, carryover = self._tuning, search.space, search.carryover
        texture, change, line = _EVERYWHERE, _EVERYWHERE, ANYWHERE
        if carryover is not None and self._last is not None:
            if self._unchanged is None:
                self._unchanged = np.full(carryover.difference.shape, np.inf, np.float32)
            memory = max(tuning.change_seconds, tuning.change_frames * search.elapsed)
            change = _changed(
                carryover.difference,
                self._unchanged,
                search.elapsed,
                memory,
                float(tuning.change_ratio),
                float(tuning.change_floor),
            )
            if search.camera:
                clear = self._last.windows[: self._last.count][self._last.responses > search.sure]
                self._ground.learn(space.boxes(clear), space.height, search.elapsed)
                fitted = self._ground.line(*search.camera, space.width, space.height)
                line = fitted if change[-1, -1] > tuning.busy * self._unchanged.size else line
        if not is_thrifty:
            change, line = _EVERYWHERE, ANYWHERE
        elif (edges := search.texture()) is not None:
            texture = edges
        limits = (tuning.least_texture, tuning.least_change, tuning.ground_band**2)
        self._priors = (texture, change, line, *map(float, limits))
        self._frame = (space.levels, space.geometry.box, (1 / space.width, 1 / space.height))
        self._last = seen

    def worthwhile(self, windows: Windows, is_thorough: bool) -> Windows:
        """Those of `windows` that are. It reuses their memory."""
        return windows[: _keep(windows, *self._frame, self._priors, is_thorough)]


@kernel
def _changed(
    difference: Any, unchanged: Any, elapsed: float, memory: float, ratio: float, floor: float
) -> Sums:
    """The sums of the cells that have changed lately, by more than the frame's usual noise."""
    threshold = floor + ratio * np.median(difference[1::4, 1::4])
    for row, column in np.ndindex(difference.shape):
        is_calm = difference[row, column] <= threshold
        unchanged[row, column] = unchanged[row, column] + elapsed if is_calm else 0
    return sums_of(unchanged < memory)


@kernel
def _keep(
    windows: Windows, levels: Levels, box: Any, units: Any, fields: Any, is_thorough: bool
) -> int:
    priors, count = _Priors(*fields), 0
    for index in range(len(windows)):
        number, x, y = windows[index, 0], windows[index, 1], windows[index, 2]
        per_x, per_y = levels[number].x_scale * units[0], levels[number].y_scale * units[1]
        top, bottom = (y + box[1]) * per_y, (y + box[3]) * per_y
        shares = ((x + box[0]) * per_x, top, (x + box[2]) * per_x, bottom)
        if not is_thorough and (
            deviations_from(priors.line, (top + bottom) / 2, bottom - top) > priors.most_deviations
            or mean_under(priors.change, shares) < priors.least_change
        ):
            continue
        if mean_under(priors.texture, shares) >= priors.least_texture:
            put(windows, count, number, x, y)
            count += 1
    return count
