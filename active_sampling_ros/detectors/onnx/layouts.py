"""What a network's input and output mean. For C classes, on a grid of A anchors:

    YOLOX        (A, 5 + C)    offsets and log sizes, or decoded; objectness; class scores
    YOLOv5       (3A, 5 + C)   centre and size in pixels; objectness; class scores
    YOLOv8, 11   (4 + C, A)    centre and size in pixels; class scores
    end-to-end   (N, 6)        corners in pixels; score; class

YOLOX takes BGR from 0 to 255. Ultralytics' networks, the other three, take RGB from 0 to 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.errors import InputError
from active_sampling_ros.geometry.boxes import box_at
from active_sampling_ros.geometry.fusion import WEAKEST
from active_sampling_ros.runtime.jit import inlined, kernel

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


def layout_of(
    output: NDArray, size: Size, metadata: dict[str, str], named: int, grows: bool
) -> Layout:
    """Tell the layout from the `output` for a blank picture. The metadata has `named` classes.

    `grows` says that the output is known to grow with the picture.
    """
    if (task := metadata.get("task", "detect")) != "detect":
        raise InputError(f"it was exported for the task {task!r}; only 'detect' is supported")
    layout = (
        _by_shape(output[0], size, named, grows) if output.ndim == 3 and len(output) == 1 else None
    )
    if layout is None:
        raise InputError(
            f"its output, of shape {output.shape} for {size[0]}x{size[1]} px, is in no known"
            " layout: YOLOX, YOLOv5, YOLOv8 or 11, or end-to-end (1, N, 6), with scores from 0 to 1"
        )
    if named and layout.classes not in (None, named):
        raise InputError(f"its output has {layout.classes} classes, but its metadata names {named}")
    return layout


def _by_shape(table: NDArray, size: Size, named: int, grows: bool) -> Layout | None:
    rows, columns = table.shape
    grids: dict[float, tuple[int, ...]] = {
        _anchor_count(size, strides): strides for strides in reversed(STRIDES)
    }
    on_grid = rows in grids or rows / 3 in grids
    # A count of boxes, such as 300, can equal that of one stride's anchors, but not of three.
    has_anchors = grows or any(len(grids.get(count, ())) > 2 for count in (rows, rows / 3))
    if (
        columns == 6
        and not has_anchors
        and _are_scores(table[:, 4])
        and not (table[:, 5] % 1).any()
    ):
        return Layout(_end_to_end, None)
    if rows > 4 and (columns in grids or rows == 4 + named) and _are_scores(table[4:]):
        return Layout(_by_columns, rows - 4)
    is_raw = rows in grids and np.median(np.abs(table[:, :2])) < LARGEST_OFFSET
    if rows in grids and columns == 4 + (named or 80) and not is_raw and _are_scores(table[:, 4:]):
        return Layout(lambda table, size: _by_columns(table.T, size), columns - 4)
    if columns < 6 or not (on_grid or columns == 5 + named) or not _are_scores(table[:, 4:]):
        return None
    if is_raw:
        return Layout(partial(_by_rows, strides=grids[rows]), columns - 5, is_rgb=False)
    is_decoded_yolox = grids.get(rows) == STRIDES[0] and not named
    return Layout(_by_rows, columns - 5, is_rgb=not is_decoded_yolox)


def _are_scores(values: NDArray) -> bool:
    return bool(((values > -0.01) & (values < 1.01)).all())  # quantising leaves a little over


def _anchor_count(size: Size, strides: tuple[int, ...]) -> int:
    return sum((size[0] // stride) * (size[1] // stride) for stride in strides)


def _by_rows(table: NDArray, size: Size, strides: tuple[int, ...] = ()) -> Answer:
    return _decode(np.ascontiguousarray(table, np.float32), True, size, np.array(strides, np.int64))


def _by_columns(table: NDArray, size: Size) -> Answer:
    likely = np.ascontiguousarray(table[:, table[4:].max(axis=0) >= WEAKEST].T, np.float32)
    return _decode(likely, False, size, np.empty(0, np.int64))


def _end_to_end(table: NDArray, _: Size) -> Answer:
    table = table[table[:, 4] >= WEAKEST]
    return table[:, :4], np.minimum(table[:, 4], 1), table[:, 5]


@inlined
def _anchor(row: int, size: Size, strides: Any) -> tuple[int, int, int]:
    """The column, row and stride of an anchor. They come stride by stride, and row by row."""
    for stride in strides:
        columns, rows = size[0] // stride, size[1] // stride
        if row < columns * rows:
            return row % columns, row // columns, stride
        row -= columns * rows
    return 0, 0, 0


@kernel
def _decode(table: NDArray, has_objectness: bool, size: Size, strides: Any) -> Answer:
    """Each likely row's box and best class. With `strides`, a row's box is YOLOX's raw one."""
    boxes, scores, classes = (
        np.empty((len(table), 4)),
        np.empty(len(table)),
        np.empty(len(table), np.int64),
    )
    count, first = 0, 4 + has_objectness
    for row in range(len(table)):
        objectness = table[row, 4] if has_objectness else 1.0
        if objectness < WEAKEST:
            continue
        classes[count] = best = table[row, first:].argmax()
        scores[count] = min(objectness * table[row, first + best], 1.0)
        x, y, width, height = box_at(table, row)
        if len(strides):
            column, line, stride = _anchor(row, size, strides)
            x, y = (x + column) * stride, (y + line) * stride
            width, height = math.exp(min(width, 12)) * stride, math.exp(min(height, 12)) * stride
        boxes[count, 0], boxes[count, 1] = x - width / 2, y - height / 2
        boxes[count, 2], boxes[count, 3] = x + width / 2, y + height / 2
        count += not scores[count] < WEAKEST  # NaN stays, to be reported
    return boxes[:count], scores[:count], classes[:count]
