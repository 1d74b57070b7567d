"""What a network's input and output mean. For C classes, on a grid of A anchors:

    YOLOX        (A, 5 + C)    offsets and log sizes, or decoded; objectness; class scores
    YOLOv5       (3A, 5 + C)   centre and size in pixels; objectness; class scores
    YOLOv8, 11   (4 + C, A)    centre and size in pixels; class scores
    end-to-end   (N, 6)        corners in pixels; score; class

YOLOX takes BGR from 0 to 255. Ultralytics' networks, the other three, take RGB from 0 to 1.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.fusion import WEAKEST

Size = tuple[int, int]  # width, height
Answer = tuple[NDArray, NDArray, NDArray]  # boxes, scores, classes

STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32), (8,), (16,), (32,))
LARGEST_OFFSET = (
    4.0  # in cells: most of YOLOX's raw offsets are far smaller, and most pixels larger
)


class Layout(NamedTuple):
    decode: Callable[[NDArray, Size], Answer]
    classes: int | None  # None if the output does not show how many
    is_rgb: bool = True


def layout_of(output: NDArray, size: Size, metadata: dict[str, str], named: int) -> Layout:
    """Tell the layout from the `output` for a blank picture. The metadata has `named` classes."""
    if (task := metadata.get("task", "detect")) != "detect":
        raise InputError(f"it was exported for the task {task!r}; only 'detect' is supported")
    layout = _by_shape(output[0], size, named) if output.ndim == 3 and len(output) == 1 else None
    if layout is None:
        raise InputError(
            f"its output, of shape {output.shape} for {size[0]}x{size[1]} px, is in no known"
            " layout: YOLOX, YOLOv5, YOLOv8 or 11, or end-to-end (1, N, 6), with scores from 0 to 1"
        )
    if named and layout.classes not in (None, named):
        raise InputError(f"its output has {layout.classes} classes, but its metadata names {named}")
    return layout


def _by_shape(table: NDArray, size: Size, named: int) -> Layout | None:
    rows, columns = table.shape
    grids = {len(_anchors(size, strides)): strides for strides in reversed(STRIDES)}
    on_grid = rows in grids or rows / 3 in grids
    if columns == 6 and not on_grid and _are_scores(table[:, 4]) and not (table[:, 5] % 1).any():
        return Layout(_end_to_end, None)
    if rows > 4 and (columns in grids or rows == 4 + named) and _are_scores(table[4:]):
        return Layout(_by_columns, rows - 4)
    if columns < 6 or not (on_grid or columns == 5 + named) or not _are_scores(table[:, 4:]):
        return None
    if rows in grids and np.median(np.abs(table[:, :2])) < LARGEST_OFFSET:
        return Layout(partial(_by_rows, strides=grids[rows]), columns - 5, is_rgb=False)
    is_decoded_yolox = grids.get(rows) == STRIDES[0] and not named
    return Layout(_by_rows, columns - 5, is_rgb=not is_decoded_yolox)


def _are_scores(values: NDArray) -> bool:
    return bool(((values > -0.01) & (values < 1.01)).all())  # quantising leaves a little over


@lru_cache(64)
def _anchors(size: Size, strides: tuple[int, ...]) -> NDArray[np.float32]:
    """(A, 3): each anchor's column, row and stride."""
    grids = []
    for stride in strides:
        rows, columns = np.indices((size[1] // stride, size[0] // stride)).reshape(2, -1)
        grids.append(np.column_stack([columns, rows, np.full_like(rows, stride)]))
    return np.concatenate(grids).astype(np.float32)


def _by_rows(table: NDArray, size: Size, strides: tuple[int, ...] = ()) -> Answer:
    likely = np.flatnonzero(table[:, 4] >= WEAKEST)
    table = table[likely].astype(np.float32)
    centres, sides = table[:, :2], table[:, 2:4]
    if strides:
        anchors = _anchors(size, strides)[likely]
        centres = (centres + anchors[:, :2]) * anchors[:, 2:]
        sides = np.exp(np.minimum(sides, 12)) * anchors[:, 2:]
    return _answer(centres, sides, table[:, 5:] * table[:, 4:5])


def _by_columns(table: NDArray, _: Size) -> Answer:
    table = table[:, table[4:].max(axis=0) >= WEAKEST].T.astype(np.float32)
    return _answer(table[:, :2], table[:, 2:4], table[:, 4:])


def _end_to_end(table: NDArray, _: Size) -> Answer:
    table = table[table[:, 4] >= WEAKEST]
    return table[:, :4], np.minimum(table[:, 4], 1), table[:, 5]


def _answer(centres: Any, sides: Any, scores: Any) -> Answer:
    boxes = np.hstack([centres - sides / 2, centres + sides / 2])
    return boxes, np.minimum(scores.max(axis=1), 1), scores.argmax(axis=1)
