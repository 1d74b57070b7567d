"""Plain hill climbing on the lattice: the simple policy that `active` has to beat.

It opens with a checkerboard on every ninth level, and all of every fourth among the smallest
levels. Then it always scores the six neighbours of the best window that it has not yet left.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator

import numpy as np

from active_sampling_ros.geometry.windows import Responses, Trace, Windows, WindowSpace

OPENING_SHARE = 0.6  # of the budget, at most. A larger opening is thinned to fit.
SCALE_POWER = 1.5  # thinning spares the levels of large objects, as in `mspw`
SMALL_LEVEL = 200  # windows
MOVES = ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1))


def opening(space: WindowSpace, most: int) -> Windows:
    levels = space.levels
    sizes = levels["columns"] * levels["rows"]
    large = int(np.count_nonzero(sizes > SMALL_LEVEL))
    periods = dict.fromkeys(range(min(4, large // 2), large, 9), 2)
    periods |= dict.fromkeys(range(large + (len(levels) - large - 1) % 4, len(levels), 4), 1)
    numbers, least = np.array(list(periods)), np.array(list(periods.values()))
    thinning, scales = 1.0, levels["y_scale"][numbers] ** SCALE_POWER
    while (sizes[numbers] / (kept := np.maximum(least, np.rint(thinning / scales)))).sum() > most:
        thinning *= 1.05
    layers = []
    for number, period in zip(numbers, kept.astype(int), strict=True):
        first = levels[number]["first"]
        row, column = np.divmod(np.arange(sizes[number]), levels[number]["columns"])
        # Each row is shifted by about the golden share of the period, so that no gaps line up.
        chosen = (column + row * round(0.382 * period)) % period == 0
        layers.append(space.lattice(first, first + sizes[number])[chosen])
    return np.concatenate(layers)[:most]


def climb(space: WindowSpace, budget: int, score: Callable[[Windows], Responses]) -> Trace:
    levels = [
        dict(zip(space.levels.dtype.names, row, strict=True)) for row in space.levels.tolist()
    ]
    stride, (width, height) = space.geometry.stride, space.geometry.window

    def neighbours(number: int, x: int, y: int) -> Iterator[tuple[int, int, int]]:
        home = levels[number]
        for up, right, down in MOVES:
            if 0 <= number + up < len(levels):
                level = levels[number + up]
                left = (x + width / 2) * home["x_scale"] / level["x_scale"] - width / 2
                top = (y + height / 2) * home["y_scale"] / level["y_scale"] - height / 2
                column = round((left - level["left"]) / stride) + right
                row = round((top - level["top"]) / stride) + down
                column = min(max(column, 0), level["columns"] - 1)
                row = min(max(row, 0), level["rows"] - 1)
                yield number + up, level["left"] + column * stride, level["top"] + row * stride

    scored: dict[tuple[int, int, int], float] = {}
    frontier: list[tuple[float, tuple[int, int, int]]] = []
    windows = list(map(tuple, opening(space, max(int(OPENING_SHARE * budget), 1)).tolist()))
    while windows or (frontier and len(scored) < budget):
        if windows:
            responses = score(np.array(windows, np.int32)).tolist()
            for window, response in zip(windows, responses, strict=True):
                scored[window] = response
                heapq.heappush(frontier, (-response, window))
        around = neighbours(*heapq.heappop(frontier)[1])
        windows = [window for window in around if window not in scored][: budget - len(scored)]
    return Trace(space, np.array(list(scored), np.int32), np.float32(list(scored.values())))
