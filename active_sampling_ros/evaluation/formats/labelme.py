"""labelme's labels: a JSON file of shapes for each image."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.collector import Collector, around, from_centre
from active_sampling_ros.evaluation.formats.text import flag, number
from active_sampling_ros.evaluation.labels import Label
from active_sampling_ros.geometry.boxes import Box


def is_labelme(document: Any) -> bool:
    return isinstance(document, dict) and isinstance(document.get("shapes"), list)


def read_labelme(path: Path, document: dict[str, Any], root: Path, collector: Collector) -> None:
    """A shape gives the upright box around it. Outlines of one class and group are one object."""
    collector.begin(path)
    image = collector.image_beside(path, root, str(document.get("imagePath") or ""))
    width, height = (
        number(document.get(x) or 0, x, str(path)) for x in ("imageWidth", "imageHeight")
    )
    collector.state_size(image, width, height, str(path))
    objects: dict[object, tuple[Label, bool]] = {}
    for position, shape in enumerate(document["shapes"], 1):
        origin = f"{path}, shape {position}"
        if not isinstance(shape, dict):
            raise InputError(f"{origin}: not a shape, which has a 'label' and 'points'")
        with collector.reading(name := str(shape.get("label", ""))):
            kind, group = shape.get("shape_type") or "polygon", shape.get("group_id")
            box = _box(kind, shape.get("points"), origin)
            key = (name, str(group)) if kind == "polygon" and group is not None else position
            if key in objects:
                box = around([*box, *objects[key][0].box])
            ignore = flag(shape.get("difficult"), "difficult", origin)
            objects[key] = Label(name, box, ignore=ignore, origin=origin), kind == "point"
    for label, is_point in objects.values():
        with collector.reading(label.name):
            collector.add(image, label, is_point=is_point)


def _box(kind: str, points: Any, origin: str) -> Box:
    if not (
        isinstance(points, list)
        and points
        and all(isinstance(x, list) and len(x) == 2 for x in points)
    ):
        raise InputError(f"{origin}: 'points' must be a list of [x, y]")
    values = [number(value, "a coordinate", origin) for point in points for value in point]
    if kind == "circle" and len(points) == 2:  # its centre, and a point on its rim
        diameter = 2 * math.dist(values[:2], values[2:])
        return from_centre(values[0], values[1], diameter, diameter)
    return around(values)  # a rectangle may have been dragged from any corner
