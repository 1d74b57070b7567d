"""Algorithm 1 of Luan, Mao and Baras, one window at a time. It is a reference, and slow.

A candidate is a level and the image pixel on which a window is centred. The paper's numbers are
in those pixels, and in the units of a HOG response. docs/paper.md lists the other readings.
"""

from __future__ import annotations

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.windows import Responses, Windows, WindowSpace, no_windows, put
from active_sampling_ros.runtime.jit import inlined, kernel
from active_sampling_ros.runtime.simd import load, maximum, minimum, store
from active_sampling_ros.samplers.base import Sampler, Search

REGION = (21, 31, 5)  # R(w): x, y and levels
THETAS = ((1.2, (10, 20, 5)), (2.2, (25, 35, 5)))  # C, and the diagonal of Σ
LARGEST_RESPONSE, BIN = 10.0, 0.05  # the range and the step of the tabulated responses
MAX_CANDIDATES = 128_000_000  # of about 4 bytes each

QUANTA = 16  # to one unit of energy, which is kept in int16
SATURATED = 30_000  # energy stops here, with room in int16 for one more observation
EXCLUDED = SATURATED + 1  # the energy of a window that is scored already, or does not exist
FAINT = 1e-200  # weights that sum to less need a new zero of energy
WIDE, TALL = 16, 8  # the candidates of a tile

# One side of a level's candidates: their first pixel and their number, the first and the last
# position of a window, and the relation between the two.
AXIS = np.dtype(
    [(name, np.int64) for name in ("origin", "count", "tiles", "low", "high")]
    + [(name, np.float64) for name in ("scale", "half_window")]
)
Axes = NDArray[Any]  # (levels, 2) AXIS: x, y
Energies = NDArray[np.int16]  # (tiles, TALL, θ, WIDE)
Tree = NDArray[np.float64]  # node n is the sum of 2n and 2n + 1; the leaves are the tiles


class PaperSampler(Sampler):
    """Draws each window from the posterior of equation 3, and never the same one twice.

    A sum tree holds, for each tile, the weight of its likeliest candidate. A draw descends the
    tree to a tile, picks a candidate in it, and accepts that in proportion to its own weight. That
    is exact, and takes logarithmic time.
    """

    def start(self, search: Search) -> None:
        axes = _axes(search.space)
        starts = np.append(0, axes["tiles"].prod(1).cumsum())
        tiles = int(starts[-1])
        if tiles * WIDE * TALL > MAX_CANDIDATES:
            raise InputError(
                f"the paper sampler keeps a candidate for each pixel of each level, and a"
                f" {search.space.width}x{search.space.height} frame is past its limit of"
                f" {MAX_CANDIDATES // 10**6} million; raise min_height, or use another sampler"
            )
        self._lowest = np.zeros(tiles, np.int16)  # each tile's least energy
        self._tree = np.zeros(2 << (tiles - 1).bit_length())
        self._state = (axes, starts, _no_energy(axes, starts), self._lowest, self._tree)
        self._zero = 0  # the energy whose weight is 1
        self._seed = int(np.random.default_rng(search.seed).integers(2**31))
        self._candidate = (0, 0, 0)  # the last one drawn: level, column, row

    def propose(self, limit: int) -> Windows:
        if self._tree[1] < FAINT:
            self._zero = int(self._lowest.min())
            if self._zero == EXCLUDED:
                return no_windows()
            self._plant_tree()
        self._seed += 1
        self._candidate, window = _draw(*self._state, self._zero, self._seed)
        return window

    def observe(self, windows: Windows, responses: Responses) -> None:
        response = min(max(float(responses[0]), -LARGEST_RESPONSE), LARGEST_RESPONSE)
        errors = _kernels()[round((response + LARGEST_RESPONSE) / BIN)]
        _update(*self._state, self._zero, self._candidate, errors)

    def _plant_tree(self) -> None:
        tree, lowest, size = self._tree, self._lowest, len(self._tree) // 2
        weights = np.exp((float(self._zero) - lowest.astype(np.float64)) / QUANTA)
        tree[size : size + len(lowest)] = weights * (lowest != EXCLUDED)
        while size := size // 2:
            tree[size : 2 * size] = tree[2 * size : 4 * size].reshape(-1, 2).sum(1)


@cache
def _kernels() -> NDArray[np.int16]:
    """q of equation 7, by response, level, y, θ and x. Zeros on both sides pad x to any tile."""
    level, y, x = np.meshgrid(*(np.arange(n) - n // 2 for n in REGION[::-1]), indexing="ij")
    squares = np.stack([x, y, level], -1) ** 2
    predicted = np.stack([c * np.exp(-(squares / sigma).sum(-1)) for c, sigma in THETAS], 2)
    bins = np.arange(-LARGEST_RESPONSE, LARGEST_RESPONSE + BIN / 2, BIN)
    errors = np.rint(QUANTA * np.subtract.outer(bins, predicted) ** 2).astype(np.int16)
    return np.pad(errors, [(0, 0)] * 4 + [(WIDE, WIDE)])


def _axes(space: WindowSpace) -> Axes:
    levels, axes = space.levels, np.empty((len(space.levels), 2), AXIS)
    sides = (("left", "columns", "x_scale", WIDE), ("top", "rows", "y_scale", TALL))
    for axis, window, (low, count, scale, tile) in zip(
        axes.T, space.geometry.window, sides, strict=True
    ):
        axis["low"], axis["scale"], axis["half_window"] = levels[low], levels[scale], window / 2
        axis["high"] = levels[low] + (levels[count] - 1) * levels["stride"]
        first, last = (np.rint((axis[end] + window / 2) * axis["scale"]) for end in ("low", "high"))
        axis["origin"], axis["count"] = first, last - first + 1
        axis["tiles"] = -(-axis["count"] // tile)
    return axes


def _no_energy(axes: Axes, starts: NDArray[np.int64]) -> Energies:
    """Line 2. The tiles at a level's right and lower edges reach past its candidates."""
    energies = np.zeros((starts[-1], TALL, len(THETAS), WIDE), np.int16)
    for (across, down), tiles in zip(axes, np.split(energies, starts[1:-1]), strict=True):
        grid = tiles.reshape(down["tiles"], across["tiles"], *tiles.shape[1:])
        grid[:, -1, :, :, (across["count"] - 1) % WIDE + 1 :] = EXCLUDED
        grid[-1, :, (down["count"] - 1) % TALL + 1 :] = EXCLUDED
    return energies


@inlined
def _position(axis: Any, candidate: int) -> int:
    """Where in its level the window of a candidate begins."""
    exact = (axis.origin + candidate) / axis.scale - axis.half_window
    return min(max(round(exact), axis.low), axis.high)


@inlined
def _alike(axis: Any, candidate: int) -> tuple[int, int]:
    """The range of the candidates that round to the same window."""
    start, stop, position = candidate, candidate + 1, _position(axis, candidate)
    while start > 0 and _position(axis, start - 1) == position:
        start -= 1
    while stop < axis.count and _position(axis, stop) == position:
        stop += 1
    return start, stop


@inlined
def _descend(tree: Tree, chance: float) -> int:
    """A leaf, in proportion to its weight. Rounding never leads to one that has none."""
    rest, node = chance * tree[1], 1
    while node < len(tree) // 2:
        node *= 2
        if rest >= tree[node] and tree[node + 1] > 0:
            rest -= tree[node]
            node += 1
    return node - len(tree) // 2


@kernel
def _draw(
    axes: Axes, starts: Any, energies: Energies, lowest: Any, tree: Tree, zero: int, seed: int
) -> tuple[tuple[int, int, int], Windows]:
    """Line 6, with the minimum of line 12 and the exp(-E) of line 13."""
    np.random.seed(seed)
    while True:
        tile = _descend(tree, np.random.random())
        y, x = divmod(np.random.randint(WIDE * TALL), WIDE)
        energy = min(energies[tile, y, 0, x], energies[tile, y, 1, x])
        if energy != EXCLUDED and np.random.random() < math.exp((lowest[tile] - energy) / QUANTA):
            break
    level = 0
    while starts[level + 1] <= tile:
        level += 1
    down, across = divmod(tile - starts[level], axes[level, 0].tiles)
    column, row = across * WIDE + x, down * TALL + y
    window = np.empty((1, 3), np.int32)
    put(window, 0, level, _position(axes[level, 0], column), _position(axes[level, 1], row))
    return (level, column, row), window


@inlined
def _reweigh(energies: Energies, lowest: Any, tree: Tree, zero: int, tile: int) -> None:
    """Bring a tile's least energy, and the tree above it, up to date."""
    size = TALL * 2 * WIDE
    lanes = load(energies, tile * size, WIDE)
    for start in range(tile * size, (tile + 1) * size, WIDE):
        lanes = minimum(lanes, load(energies, start, WIDE))
    least = lanes[0]
    for lane in range(WIDE):
        least = min(least, lanes[lane])
    if least != lowest[tile]:
        lowest[tile], node = least, len(tree) // 2 + tile
        tree[node] = weight = 0.0 if least == EXCLUDED else math.exp((zero - least) / QUANTA)
        while node > 1:
            weight += tree[node ^ 1]
            node //= 2
            tree[node] = weight


@inlined
def _add(energies: Energies, tile: int, errors: Any, layer: int, x: int, y: int) -> None:
    """Line 10, for the tile whose first candidate is at x, y in the region."""
    _, height, thetas, width = errors.shape
    for row in range(max(-y, 0), min(height - y, TALL)):
        for theta in range(thetas):
            at = ((tile * TALL + row) * thetas + theta) * WIDE
            old = load(energies, at, WIDE)
            added = load(
                errors, ((layer * height + y + row) * thetas + theta) * width + WIDE + x, WIDE
            )
            store(energies, at, maximum(old, minimum(old + added, SATURATED)))


@inlined
def _tiles(start: int, stop: int, axis: Any, size: int) -> tuple[int, int]:
    """The range of an axis's tiles that a range of its candidates touches."""
    return max(start // size, 0), min((stop - 1) // size + 1, axis.tiles)


@kernel
def _update(
    axes: Axes,
    starts: Any,
    energies: Energies,
    lowest: Any,
    tree: Tree,
    zero: int,
    candidate: tuple[int, int, int],
    errors: NDArray[np.int16],
) -> None:
    """Lines 8 to 14, and the exclusion of the window just scored."""
    home, column, row = candidate
    width, height, depth = REGION
    for level in range(max(home - depth // 2, 0), min(home + depth // 2 + 1, len(axes))):
        left = axes[home, 0].origin + column - width // 2 - axes[level, 0].origin
        top = axes[home, 1].origin + row - height // 2 - axes[level, 1].origin
        layer = level - home + depth // 2
        for down in range(*_tiles(top, top + height, axes[level, 1], TALL)):
            for across in range(*_tiles(left, left + width, axes[level, 0], WIDE)):
                tile = starts[level] + down * axes[level, 0].tiles + across
                _add(energies, tile, errors, layer, across * WIDE - left, down * TALL - top)
                _reweigh(energies, lowest, tree, zero, tile)
    for y in range(*_alike(axes[home, 1], row)):
        for x in range(*_alike(axes[home, 0], column)):
            tile = starts[home] + y // TALL * axes[home, 0].tiles + x // WIDE
            for theta in range(len(THETAS)):
                energies[tile, y % TALL, theta, x % WIDE] = EXCLUDED
            _reweigh(energies, lowest, tree, zero, tile)
