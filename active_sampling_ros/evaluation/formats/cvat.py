"""CVAT's own XML, for images and for video."""

from __future__ import annotations

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.collector import Collector, around, from_centre, turned
from active_sampling_ros.evaluation.formats.mot import Frames
from active_sampling_ros.evaluation.formats.text import flag, number
from active_sampling_ros.evaluation.labels import NO_TRACK, Label
from active_sampling_ros.geometry.boxes import Box


def read_cvat(path: Path, tree: Element, collector: Collector) -> None:
    """A shape gives the upright box around it, and each of a `points` is a point."""
    collector.begin(path, lists_images=True)
    for element in tree.findall("image"):
        origin = f"{path}, image {element.get('id')}"
        image = collector.image(element.get("name", ""), origin)
        width, height = (number(element.get(x, 0), x, origin) for x in ("width", "height"))
        collector.state_size(image, width, height, origin)
        for shape in element:
            with collector.reading(name := shape.get("label", "")):
                _add(shape, name, NO_TRACK, image, origin, collector)

    if not (tracks := tree.findall("track")):
        return
    first = number(tree.findtext(".//start_frame") or 0, "start_frame", str(path))
    frames = Frames(path, collector, int(first))
    width, height = (
        number(tree.findtext(f".//original_size/{side}") or 0, side, str(path))
        for side in ("width", "height")
    )
    for track in tracks:
        identity = int(number(track.get("id"), "a track's id", str(path)))
        for shape in track:
            origin = f"{path}, track {identity}, frame {shape.get('frame')}"
            with collector.reading(name := track.get("label", "")):
                if not flag(shape.get("outside"), "outside", origin):
                    image = frames.image(number(shape.get("frame"), "frame", origin) + 1, origin)
                    collector.state_size(image, width, height, str(path))
                    _add(shape, name, identity, image, origin, collector)


def _add(
    shape: Element, name: str, track: int, image: Path, origin: str, collector: Collector
) -> None:
    attributes = {each.get("name", "").lower(): each.text for each in shape.findall("attribute")}
    crowd = flag(attributes.get("iscrowd") or attributes.get("is_crowd"), "iscrowd", origin)
    ignore = crowd or any(
        flag(attributes.get(x), x, origin) for x in ("ignore", "ignored", "difficult")
    )
    for box in _boxes(shape, origin):
        label = Label(name, box, track, ignore, crowd, origin)
        collector.add(image, label, is_point=shape.tag == "points")


def _boxes(shape: Element, origin: str) -> list[Box]:
    def values(*names: str) -> list[float]:
        return [number(shape.get(name), name, origin) for name in names]

    degrees = number(shape.get("rotation", 0), "rotation", origin)
    if shape.tag == "box":
        xmin, ymin, xmax, ymax = values("xtl", "ytl", "xbr", "ybr")
        return [turned((xmin, ymin, xmax, ymax), degrees)]
    if shape.tag == "ellipse":
        x, y, across, down = values("cx", "cy", "rx", "ry")
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        width, height = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
        return [from_centre(x, y, 2 * width, 2 * height)]
    if shape.tag == "mask":
        x, y, width, height = values("left", "top", "width", "height")
        return [(x, y, x + width, y + height)]
    if shape.tag in ("polygon", "polyline", "points"):
        texts = shape.get("points", "").replace(";", ",").split(",")
        points = [number(text, "a coordinate", origin) for text in texts]
        if len(points) % 2:
            raise InputError(f"{origin}: a point of the {shape.tag} lacks its y")
        if shape.tag == "points":
            return [around(points[first : first + 2]) for first in range(0, len(points), 2)]
        return [around(points)]
    if shape.tag == "tag":  # of the whole image
        return []
    raise InputError(f"{origin}: a {shape.tag} is not read; export boxes, outlines or points")
