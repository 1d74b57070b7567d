"""Made-up pictures with no object in them.

A few scenes show few kinds of background, and a model finds objects in whatever it has never seen.
"""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from active_sampling_ros.geometry.images import Image

Random = np.random.Generator


def made_up(side: int, random: Random) -> Image:
    """A square BGR picture, for objects about 20 px long."""
    kinds = (_noise, _checks, _repeated, _dead_leaves, _dead_leaves, _dead_leaves)
    return np.asarray(kinds[random.integers(len(kinds))](side, random))


def littered(picture: Image, spared: Any, random: Random) -> Image:
    """`picture` with strokes such as road markings all over it, but for the polygon `spared`."""
    side, strokes = len(picture), picture.copy()
    cover = np.zeros((side, side), np.float32)
    count = random.poisson(side**2 * random.uniform(0.001, 0.006))
    starts, angles = random.uniform(0, side, (count, 2)), random.uniform(0, 2 * np.pi, count)
    steps = np.column_stack([np.cos(angles), np.sin(angles)]) * random.exponential(9, (count, 1))
    ends = np.stack([starts, starts + steps], 1).astype(int).tolist()
    shades = (picture.mean() + random.normal(0, 50, count)).clip(0, 255).tolist()
    for (start, end), shade, width in zip(ends, shades, random.geometric(0.5, count), strict=True):
        cv2.line(strokes, start, end, (shade,) * 3, int(width) + 2)
        cv2.line(cover, start, end, 1.0, int(width))
    if spared is not None:
        cv2.fillConvexPoly(cover, spared.round().astype(np.int32), 0.0)
    cv2.GaussianBlur(cover, (3, 3), 0.6, cover)
    return np.asarray(cv2.blendLinear(strokes, picture, cover, 1 - cover))


def _colours(count: int, random: Random) -> Any:
    """Of one contrast and saturation, as in one scene."""
    greys = random.uniform(70, 170) + random.uniform(-1, 1, (count, 1)) * random.uniform(25, 170)
    tints = random.normal(0, random.exponential(14), (count, 3))
    return (greys + tints).clip(0, 255).astype(np.uint8)


def _noise(side: int, random: Random) -> Any:
    """Grains of 1 to 10 px, which may be drawn out."""
    grains = np.exp(random.uniform(0, 2) + random.uniform(0, 0.8, 2))
    rows, columns = np.ceil(side / grains).astype(int)
    coarse = _colours(rows * columns, random).reshape(rows, columns, 3)
    method = (cv2.INTER_NEAREST, cv2.INTER_CUBIC, cv2.INTER_CUBIC)[random.integers(3)]
    return cv2.resize(coarse, (side, side), interpolation=method)


def _checks(side: int, random: Random) -> Any:
    """A checkerboard, stripes or a grid."""
    periods = np.exp(random.uniform(1, 3.8) + random.uniform(0, 0.7, 2) * random.integers(2))
    duty = random.choice((0.5, random.uniform(0.1, 0.5)))
    rows, columns = (np.arange(side) / periods[:, None]) % 1 < duty
    join = (np.logical_xor, np.logical_xor, np.logical_or, np.logical_and)[random.integers(4)]
    pattern = join.outer(rows, columns & (random.random() < 0.8))
    return cv2.blur(_colours(2, random)[pattern.astype(np.intp)], (2, 2))


def _repeated(side: int, random: Random) -> Any:
    """One motif over and over, as on a roof or a facade."""
    rows, columns = random.integers(6, 48, 2)
    motif = _dead_leaves(48, random)[:rows, :columns]
    return np.tile(motif, (side // rows + 1, side // columns + 1, 1))[:side, :side]


def _dead_leaves(side: int, random: Random) -> Any:
    """Shapes of all sizes, one over another, as in photographs: Matheron's dead leaves."""
    count = int(side**2 * np.exp(random.uniform(-5.5, -3.5))) + 3
    colours = _colours(count + 1, random)
    picture = cv2.resize(colours[-1].reshape(1, 1, 3), (side, side))
    lengths = np.sort(3 + 6 * random.pareto(1.1, count))[::-1].clip(0, side)
    lengths[count // 8 :] = random.permutation(lengths[count // 8 :])
    widths = (lengths * random.uniform(0.05, 1, count)).clip(1)
    # What people build has two directions.
    angles = random.normal(0, random.choice((0, 3, 90)), count) + 90 * random.integers(0, 2, count)
    centres, round_ = (
        random.uniform(0, side, (count, 2)),
        random.random(count) < random.random() / 2,
    )
    for at, shade in enumerate(colours[:-1].tolist()):
        box = (centres[at].tolist(), (float(lengths[at]), float(widths[at])), float(angles[at]))
        if round_[at]:
            cv2.ellipse(picture, box, shade, -1)
        else:
            cv2.fillConvexPoly(picture, cv2.boxPoints(box).astype(np.int32), shade)
    return cv2.GaussianBlur(picture, (3, 3), random.uniform(0.4, 0.8))
