"""Why a search found what it did: figures 2 to 5 of the sampling paper, for one frame."""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np

from active_sampling_ros import drawing
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.pattern import ResponsePattern
from active_sampling_ros.geometry.views import BlockSpace
from active_sampling_ros.geometry.windows import Trace, Windows, WindowSpace
from active_sampling_ros.pipeline import Pipeline
from active_sampling_ros.results import Found
from active_sampling_ros.samplers.active.posterior import peak_probability

PANEL_SIDE = 640
TITLE_HEIGHT = 28
SCALE_HEIGHT = 26
GAP = 6
WHITE = (255, 255, 255)
FAINTEST_PROBABILITY = 1e-6


def explain(pipeline: Pipeline, image: Image, found: Found) -> Image:
    """Panels about `found`, the pipeline's result for `image`. It costs a full scan."""
    trace, detector = found.trace, pipeline.detector
    sheet = _Sheet(image, trace.space)
    sheet.add(f"Found: {len(found.boxes)}", sheet.detections(found, pipeline.settings.track))
    if not trace.space.size:
        return sheet.assembled()

    everything = _full_scan(pipeline, image)
    if isinstance(trace.space, BlockSpace):
        sheet.add(f"Blocks seen: {found.windows} of {trace.space.size}", sheet.sampled(trace))
        sheet.add(
            f"A full scan finds: {len(everything.boxes)}", sheet.detections(everything, False)
        )
        return sheet.assembled()

    scan = everything.trace
    pattern = detector.pattern or ResponsePattern.guessed(
        detector.geometry, detector.tau, scan.responses
    )
    low = min(pattern.background, float(np.median(scan.responses)))
    high = max(float(scan.responses.max()), detector.tau, low + pattern.deviation)
    heat = sheet.heat(scan.windows, scan.responses, low, high)
    sheet.add("Response of a full scan, the best of all sizes", heat, (f"{low:.2g}", f"{high:.2g}"))
    kind = "Fitted" if detector.pattern else "Assumed"
    sheet.add(f"{kind} pattern around a peak", sheet.pattern(pattern), ("background", "peak"))

    seen = len(trace.windows)
    posterior = peak_probability(
        trace.space, pattern, detector.tau, trace.windows, trace.responses, scan.windows
    )
    orders = np.log10(np.maximum(posterior, FAINTEST_PROBABILITY))
    heat = sheet.heat(scan.windows, orders, np.log10(FAINTEST_PROBABILITY), 0.0)
    sheet.add(f"Posterior of a peak after {seen} windows", heat, (f"{FAINTEST_PROBABILITY:g}", "1"))
    sheet.add(f"Sampled windows: {seen} of {trace.space.size}", sheet.sampled(trace))
    positive = trace.windows[trace.responses > detector.tau]
    sheet.add(f"Windows above tau: {len(positive)}", sheet.outlined(positive))
    return sheet.assembled()


def _full_scan(pipeline: Pipeline, image: Image) -> Found:
    settings = pipeline.settings
    kept = ("min_height", "max_height", "region", "targets", "threshold", "threads")
    scanner = Pipeline(
        pipeline.detector, sampler="sliding", **{x: getattr(settings, x) for x in kept}
    )
    return scanner.detect(image)


class _Sheet:
    """Panels of one size, each a view of the same frame."""

    def __init__(self, image: Image, space: WindowSpace) -> None:
        self._space = space
        self._scale = PANEL_SIDE / max(space.width, space.height)
        self._size = tuple(
            max(round(side * self._scale), 1) for side in (space.width, space.height)
        )
        smooth = cv2.INTER_AREA if self._scale < 1 else cv2.INTER_LINEAR
        self._image = drawing.as_bgr(cv2.resize(image, self._size, interpolation=smooth))
        self._dimmed = drawing.as_bgr(cv2.cvtColor(self._image, cv2.COLOR_BGR2GRAY) // 2)
        # Room for a title and for the pattern, however narrow the frame is.
        self._cell = (max(self._size[0], 460), max(self._size[1], 240))
        self._panels: list[Image] = []

    def add(self, title: str, view: Image, scale: tuple[str, str] | None = None) -> None:
        """Add a panel, with the two ends of its colour `scale` if it has one."""
        width, height = self._cell
        panel = np.full((TITLE_HEIGHT + height + SCALE_HEIGHT, width + GAP, 3), WHITE, np.uint8)
        panel[TITLE_HEIGHT : TITLE_HEIGHT + view.shape[0], : view.shape[1]] = view
        drawing.draw_caption(panel, title, (0, TITLE_HEIGHT - 2), WHITE, 0.55)
        if scale:
            panel[-20:-8, 100:300] = _coloured(np.linspace(0, 1, 200)[None])
            for text, left in zip(scale, (90 - 8 * len(scale[0]), 304), strict=True):
                drawing.draw_caption(panel, text, (left, len(panel) - 4), WHITE, 0.45)
        self._panels.append(panel)

    def assembled(self) -> Image:
        rows = [self._panels[start : start + 3] for start in range(0, len(self._panels), 3)]
        return np.vstack([np.hstack(row) for row in rows])

    def detections(self, found: Found, ids: bool) -> Image:
        return drawing.annotate(
            self._image, replace(found, boxes=found.boxes * self._scale), ids=ids
        )

    def sampled(self, trace: Trace) -> Image:
        canvas = self._dimmed.copy()
        drawing.draw_windows(canvas, trace, self._scale, opacity=1.0)
        return canvas

    def outlined(self, windows: Windows) -> Image:
        canvas = self._dimmed.copy()
        for box in self._space.boxes(windows) * self._scale:
            drawing.draw_box(canvas, box, drawing.POSITIVE)
        return canvas

    def heat(self, lattice: Windows, values: np.ndarray, low: float, high: float) -> Image:
        """At each place, the highest value among the lattice windows centred there."""
        shares = ((values - low) / (high - low)).clip(0, 1)
        best = np.full(self._size[::-1], -1, np.float32)
        for number, level in enumerate(self._space.levels):
            here = lattice[:, 0] == number
            columns, rows = (
                (lattice[here, 1:] - (level["left"], level["top"])) // level["stride"]
            ).T
            grid = np.zeros((level["rows"], level["columns"]), np.float32)
            grid[rows, columns] = shares[here]
            np.maximum(best, self._stretched(grid, number), out=best)
        blended = cv2.addWeighted(_coloured(best), 0.85, self._dimmed, 0.4, 0)
        return np.where(best[..., None] < 0, self._dimmed, blended)

    def pattern(self, pattern: ResponsePattern) -> Image:
        """Two slices through a peak: across and down the image, and across it and the levels."""
        width, height = self._cell
        side = min((width - GAP) // 2, height - TITLE_HEIGHT)
        reach = round(3 * max(pattern.widths[:2]))
        levels = max(round(3 * pattern.widths[2]), 1)
        across, down = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
        slices = {
            f"x and y, to {reach} px": pattern.fade(across * reach, down * reach, 0),
            f"x and size, to {levels} levels": pattern.fade(across * reach, 0, down * levels),
        }
        canvas = np.full((height, width, 3), WHITE, np.uint8)
        for left, (caption, fade) in zip((0, side + GAP), slices.items(), strict=True):
            canvas[:side, left : left + side] = _coloured(fade)
            drawing.draw_caption(canvas, caption, (left, side + TITLE_HEIGHT - 4), WHITE)
        return canvas

    def _stretched(self, grid: np.ndarray, number: int) -> np.ndarray:
        """One level's lattice at the panel's size, with -1 where no window is centred."""
        level = self._space.levels[number]
        first = np.array([[number, level["left"], level["top"]]])
        x, y = self._space.centres(first)[0] * self._scale
        x_step, y_step = (level["stride"] * level[s] * self._scale for s in ("x_scale", "y_scale"))
        if (cells := int(np.ceil(1 / min(x_step, y_step)))) > 1:
            # Several windows fall on one pixel, and a peak must not be the one left out.
            grid = cv2.dilate(grid, np.ones((cells, cells), np.uint8))
        to_panel = np.array([[x_step, 0, x], [0, y_step, y]])
        return cv2.warpAffine(
            grid, to_panel, self._size, flags=cv2.INTER_NEAREST, borderValue=(-1,)
        )


def _coloured(shares: np.ndarray) -> Image:
    return cv2.applyColorMap((255 * shares.clip(0, 1)).astype(np.uint8), cv2.COLORMAP_INFERNO)
