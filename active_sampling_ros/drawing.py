"""Drawing a result over its image, with OpenCV alone."""

import unicodedata

import cv2
import numpy as np

from active_sampling_ros.geometry.boxes import areas, shared_areas
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.views import BlockSpace
from active_sampling_ros.geometry.windows import Trace
from active_sampling_ros.results import Found

Colour = tuple[int, int, int]  # blue, green, red
Plate = tuple[int, int, int, int]  # what a caption covers: xmin, ymin, xmax, ymax

FONT = cv2.FONT_HERSHEY_SIMPLEX
BLACK = (0, 0, 0)
SAMPLED = (60, 60, 255)
POSITIVE = (60, 255, 60)
HIDDEN = 0.25  # a box or a caption is hidden once this share of it is covered
# All light, so that black text reads on each.
IDENTITY_COLOURS = (
    (80, 220, 80),
    (0, 200, 255),
    (255, 200, 80),
    (230, 140, 255),
    (100, 255, 255),
    (255, 255, 140),
    (110, 150, 255),
    (255, 170, 180),
)


def annotate(image: Image, found: Found, *, windows: bool = False, ids: bool = True) -> Image:
    """A BGR copy of `image` with each box, its label, its score and, with `ids`, its identity.

    With `windows`, a light dot marks the centre of each scored window: green if its response was
    above 0, and red if not. A network's blocks are outlined. In a crowd, a caption that would hide
    an object or a better caption is left out.
    """
    canvas = as_bgr(image)
    if windows:
        draw_windows(canvas, found.trace)
    colours = [IDENTITY_COLOURS[i % len(IDENTITY_COLOURS) if ids else 0] for i in found.ids]
    thickness = max(round(2 * _magnification(canvas)), 1)
    for box, colour in zip(found.boxes, colours, strict=True):
        draw_box(canvas, box, colour, thickness)
    shown, captions = found.boxes, []
    for row, (xmin, ymin, xmax, ymax) in enumerate(found.boxes):
        text = f"{found.scores[row]:.2f}" + (f" #{found.ids[row]}" if ids else "")
        # Many small objects would vanish under their captions.
        size = float(np.clip(max(xmax - xmin, ymax - ymin) / 240, 0.3, 0.45 * thickness / 2 + 0.05))
        text = f"{found.labels[row]} {text}"
        plate = _plate(canvas, text, (xmin, ymin), size)
        if not _hides(plate, np.delete(shown, row, axis=0)):
            captions.append((text, (xmin, ymin), colours[row], size))
            shown = np.vstack([shown, plate])
    for caption in reversed(captions):  # the best is written last, so that nothing covers it
        draw_caption(canvas, *caption)
    return canvas


def draw_windows(canvas: Image, trace: Trace, zoom: float = 1.0, opacity: float = 0.45) -> None:
    """Show where a search looked, on a canvas that is `zoom` times the frame's size."""
    space = trace.space
    if isinstance(space, BlockSpace):
        lines = canvas.copy()
        for box in space.boxes(trace.windows) * zoom:
            draw_box(lines, box, SAMPLED, max(round(_magnification(canvas)), 1))
        canvas[:] = cv2.addWeighted(lines, opacity, canvas, 1 - opacity, 0)
        return
    centres = space.centres(trace.windows) * zoom
    draw_dots(canvas, centres, SAMPLED, opacity)
    draw_dots(canvas, centres[trace.responses > 0], POSITIVE)


def as_bgr(image: np.ndarray) -> Image:
    """A copy of a BGR or grey image that can be drawn on in colour."""
    return np.array(image, order="C") if image.shape[2:] == (3,) else np.dstack([image] * 3)


def draw_box(canvas: Image, box: np.ndarray, colour: Colour, thickness: int = 1) -> None:
    xmin, ymin, xmax, ymax = (round(float(edge)) for edge in box)
    cv2.rectangle(canvas, (xmin, ymin), (xmax - 1, ymax - 1), colour, thickness)


def draw_dots(canvas: Image, points: np.ndarray, colour: Colour, opacity: float = 1.0) -> None:
    """Mark (N, 2) points x, y. Those outside the canvas are left out."""
    height, width = canvas.shape[:2]
    x, y = points[((points >= 0) & (points < (width, height))).all(1)].astype(np.intp).T
    mask = np.zeros((height, width), np.uint8)
    mask[y, x] = 1
    side = max(round(2 * _magnification(canvas)), 1)
    marked = np.flatnonzero(cv2.dilate(mask, np.ones((side, side), np.uint8)).view(bool))
    rows, columns = np.divmod(marked, width)
    canvas[rows, columns] = (1 - opacity) * canvas[rows, columns] + opacity * np.array(colour)


def draw_caption(
    canvas: Image, text: str, corner: tuple[float, float], colour: Colour, size: float = 0.5
) -> None:
    """Write on a plate whose bottom left is at `corner`, moved inside the canvas if need be."""
    left, top, right, bottom = _plate(canvas, text, corner, size)
    canvas[top:bottom, left:right] = colour
    text, weight = _in_ascii(text), _weight(size)
    baseline = bottom - cv2.getTextSize(text, FONT, size, weight)[1]
    cv2.putText(canvas, text, (left + 2, baseline), FONT, size, BLACK, weight, cv2.LINE_AA)


def _plate(canvas: Image, text: str, corner: tuple[float, float], size: float) -> Plate:
    (text_width, text_height), descent = cv2.getTextSize(_in_ascii(text), FONT, size, _weight(size))
    width, height = text_width + 4, text_height + descent + 2
    left = max(min(round(corner[0]), canvas.shape[1] - width), 0)
    top = max(round(corner[1]) - height, 0)
    return left, top, left + width, top + height


def _hides(plate: Plate, boxes: np.ndarray) -> bool:
    return bool((shared_areas(plate, boxes) > HIDDEN * areas(boxes)).any())


def _weight(size: float) -> int:
    return max(round(1.5 * size), 1)


def _magnification(canvas: Image) -> float:
    """Lines and dots grow with the picture, which a viewer will shrink."""
    return max(max(canvas.shape[:2]) / 900, 0.8)


def _in_ascii(text: str) -> str:
    """OpenCV 4's font has no other letters. An accented one keeps its base."""
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return "".join(c if " " <= c <= "~" else "?" for c in letters)
