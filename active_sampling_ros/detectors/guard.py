"""Holding a plugin to its contract, so that no bad answer reaches a kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from active_sampling_ros.detectors.contract import Detector, Frame
from active_sampling_ros.errors import DetectorError
from active_sampling_ros.geometry.images import Image
from active_sampling_ros.geometry.objects import Objects, checked_objects
from active_sampling_ros.geometry.windows import Responses, Trace, Windows, WindowSpace
from active_sampling_ros.runtime.jit import kernel
from active_sampling_ros.runtime.threads import Workers

LARGEST = 1e30


class GuardedFrame(Frame):
    """Opens a detector's frame, and turns all that can go wrong in it into DetectorError."""

    def __init__(
        self, detector: Detector, image: Image, space: WindowSpace, workers: Workers
    ) -> None:
        self._name, self._space = type(detector).__name__, space
        self._classes = len(detector.known_labels())
        self._frame: Frame = self._call("open", lambda: detector.open(image, space, workers))

    def score(self, windows: Windows) -> Responses:
        return self._one_each("score", windows, -LARGEST)

    def cost(self, windows: Windows) -> NDArray[np.float32]:
        return self._one_each("cost", windows, 0.0)

    def running_cost(self, windows: Windows) -> NDArray[np.float32]:
        return self._one_each("running_cost", windows, 0.0)

    def prior(self) -> Windows | None:
        def checked() -> Windows | None:
            windows = self._frame.prior()
            return None if windows is None else self._space.checked(windows).copy()

        return self._call("prior", checked)

    def own_boxes(self, trace: Trace) -> Objects | None:
        def checked() -> Objects | None:
            objects = self._frame.own_boxes(trace)
            return None if objects is None else checked_objects(objects, self._classes)

        return self._call("own_boxes", checked)

    def _one_each(self, method: str, windows: Windows, floor: float) -> NDArray[np.float32]:
        # Copies both ways: a plugin may change what it is given, or reuse what it returns.
        values = self._call(
            method, lambda: np.array(getattr(self._frame, method)(windows.copy()), np.float32)
        )
        if values.shape != (len(windows),):
            raise DetectorError(
                f"{self._name}: {method} gave shape {values.shape} for {len(windows)} windows"
            )
        if not _all_above(values, floor):
            raise DetectorError(
                f"{self._name}: {method} gave NaN, infinity or another value that is not between"
                f" {floor:g} and {LARGEST:g}"
            )
        return values

    def _call(self, method: str, call: Callable[[], Any]) -> Any:
        try:
            return call()
        except DetectorError as error:
            raise DetectorError(f"{self._name}: {error}") from error
        except Exception as error:
            raise DetectorError(f"{self._name}: {method} raised {error!r}") from error


@kernel
def _all_above(values: NDArray[np.float32], floor: float) -> bool:
    good = True
    for value in values:
        good &= floor < value < LARGEST
    return good
