"""A base class for detectors that give their own boxes and classes, as networks do."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from active_sampling_ros.detectors.contract import Detector, Frame
from active_sampling_ros.errors import DetectorError, require_number, require_numbers
from active_sampling_ros.geometry.boxes import box_at
from active_sampling_ros.geometry.fusion import Trust, distinct, fuse
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.objects import Objects, checked_objects
from active_sampling_ros.geometry.views import (
    BLOCK,
    BLOCKS,
    RUN_COST,
    BlockSpace,
    Extents,
    RunLimits,
    View,
    visibility,
)
from active_sampling_ros.geometry.windows import Responses, Trace, Windows, WindowSpace
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.ranking import top_k
from active_sampling_ros.runtime.threads import Workers

PADDING = 114  # the grey that YOLOs are trained with
EDGE_GAP = 0.03  # of its side: the box of an object that the frame cuts may stop this far short
MOST_BOXES = 4000  # the strongest of a run, which bounds the time that suppression takes
BETWEEN_VIEWS = Trust(score=0.5, box=0.5, miss=1.0)


class BoxDetector(Detector):
    """A detector that is handed a picture, and finds all the objects in it.

    The search chooses the pictures, removes duplicates, and puts the boxes into the frame.
    """

    geometry = BLOCKS
    labels: Sequence[str] = ()  # the names of its classes; empty means just `label`
    input_size: tuple[int, int] | None = None  # the only width and height that it takes, if so
    least_blocks = 1  # of 32x32 pixels, in a picture

    @abstractmethod
    def predict(self, picture: Image) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        """(N, 4) boxes in the picture's pixels, N probabilities, and N indices into `labels`.

        `picture` is uint8 BGR, and its sides are multiples of 32.
        """

    def use_threads(self, count: int) -> None:
        """Hear of the `threads` setting, before each frame."""

    def known_labels(self) -> tuple[str, ...]:
        return tuple(self.labels) or (self.label,)

    def run_limits(self) -> RunLimits:
        if self.input_size is None:
            require_number("least_blocks", self.least_blocks, 1, 4096, whole=True)
            return RunLimits(None, self.least_blocks)
        require_numbers("input_size", self.input_size, 2, BLOCK, 4096, whole=True)
        if any(side % BLOCK for side in self.input_size):
            raise DetectorError(f"input_size must be in steps of {BLOCK}, not {self.input_size}")
        columns, rows = (int(side) // BLOCK for side in self.input_size)
        return RunLimits((columns, rows), columns * rows)

    def open(self, image: Image, space: WindowSpace, workers: Workers) -> Frame:
        assert isinstance(space, BlockSpace)
        self.use_threads(workers.count)
        return _ViewFrame(self, image, space)


class _ViewFrame(Frame):
    """Runs the network once for each call of `score`, whose windows are the blocks of one view."""

    def __init__(self, detector: BoxDetector, image: Image, space: BlockSpace) -> None:
        self._detector, self._image, self._space = detector, image, space
        self._objects, self._clarity = Objects.none(), np.empty(0)

    def score(self, windows: Windows) -> Responses:
        """A block's response is the best score among the boxes whose centres it holds."""
        view, space = View.of(windows), self._space
        picture, placing = self._picture(view)
        answer = checked_objects(
            self._detector.predict(picture), len(self._detector.known_labels())
        )
        if len(answer.scores) > MOST_BOXES:
            answer = answer.take(top_k(answer.scores, MOST_BOXES))
        extents, responses = space.extents([view]), np.zeros((view.rows, view.columns), np.float32)
        rows = distinct(answer)
        frame = (float(space.width), float(space.height), *map(float, space.heights))
        *fields, clarity = _in_frame(tuple(answer), rows, placing, frame, extents, responses)
        seen = Objects(*fields)
        if len(self._clarity):
            seen, known, _, clarity = fuse(
                self._objects, self._clarity, seen, extents, BETWEEN_VIEWS
            )
            clarity = np.maximum(clarity, np.where(known < 0, 0, self._clarity[known]))
        self._objects, self._clarity = seen, clarity
        return responses.ravel()

    def running_cost(self, windows: Windows) -> NDArray[np.float32]:
        return np.arange(1, len(windows) + 1, dtype=np.float32) + RUN_COST

    def own_boxes(self, trace: Trace) -> Objects:
        return self._objects

    def _picture(self, view: View) -> tuple[Image, Any]:
        """A view's pixels, and the offsets and factors that put their boxes into the frame."""
        space, scale = self._space, self._space.scale(view.level)
        _, _, right, bottom = space.bounds(view.level)
        width = min(view.columns * BLOCK, right - view.x)
        height = min(view.rows * BLOCK, bottom - view.y)
        left = min(int(view.x * scale), space.width - 1)
        top = min(int(view.y * scale), space.height - 1)
        part: Any = self._image[
            top : max(round((view.y + height) * scale), top + 1),
            left : max(round((view.x + width) * scale), left + 1),
        ]
        scales = (part.shape[1] / width, part.shape[0] / height)
        part = cv2.resize(part, (width, height))  # bilinear, as YOLOs are trained, and far cheaper
        if part.ndim == 2:
            part = cv2.cvtColor(part, cv2.COLOR_GRAY2BGR)
        below, beside = view.rows * BLOCK - height, view.columns * BLOCK - width
        part = cv2.copyMakeBorder(
            part, 0, below, 0, beside, cv2.BORDER_CONSTANT, value=(PADDING,) * 3
        )
        return part, ((float(left), float(top)), scales)


class _Frame(NamedTuple):
    width: float
    height: float
    lowest: float  # height of an object
    highest: float


@kernel
def _in_frame(
    fields: Any, rows: Any, placing: Any, limits: Any, extents: Extents, responses: Responses
) -> Any:
    """Some `rows` of a view's objects in the frame's pixels, less those that a seam may cut.

    It also fills in the blocks' `responses`, and returns each object's clarity last.
    """
    (found, scores, classes), frame, (origin, scales) = fields, _Frame(*limits), placing
    boxes, (down, across) = np.empty((len(rows), 4)), responses.shape
    for index, row in enumerate(rows):
        left, top, right, bottom = box_at(found, row)
        x = int(min(max((left + right) / (2 * BLOCK), 0.0), across - 1.0))
        y = int(min(max((top + bottom) / (2 * BLOCK), 0.0), down - 1.0))
        responses[y, x] = max(responses[y, x], scores[row])
        for axis, side in enumerate((frame.width, frame.height)):
            low = origin[axis] + found[row, axis] * scales[axis]
            high = origin[axis] + found[row, axis + 2] * scales[axis]
            gap = EDGE_GAP * (high - low)
            boxes[index, axis] = min(low, side) if low > gap else 0.0
            boxes[index, axis + 2] = max(high, 0.0) if high < side - gap else side
    clarity, count = visibility(boxes, extents, 0.0), 0
    kept_scores, kept_classes = np.empty(len(rows)), np.empty(len(rows), np.int64)
    for index, row in enumerate(rows):
        left, top, right, bottom = box_at(boxes, index)
        if (
            clarity[index] >= 0
            and right - left >= 1
            and max(frame.lowest, 1.0) <= bottom - top <= frame.highest
        ):
            boxes[count, 0], boxes[count, 1], boxes[count, 2], boxes[count, 3] = (
                left,
                top,
                right,
                bottom,
            )
            kept_scores[count], kept_classes[count] = scores[row], classes[row]
            clarity[count], count = clarity[index], count + 1
    return boxes[:count], kept_scores[:count], kept_classes[:count], clarity[:count]
