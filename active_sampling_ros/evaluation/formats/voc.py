"""Pascal VOC labels: an XML file for each image."""

from pathlib import Path
from xml.etree.ElementTree import Element

from active_sampling_ros.evaluation.formats.collector import Collector, around, turned
from active_sampling_ros.evaluation.formats.text import flag, number
from active_sampling_ros.evaluation.labels import Label
from active_sampling_ros.geometry.boxes import Box


def read_voc(path: Path, annotation: Element, root: Path, collector: Collector) -> None:
    """A `difficult` object is ignored, as in the VOC challenge."""
    collector.begin(path)
    image = collector.image_beside(path, root, annotation.findtext("filename", ""))
    width, height = (
        number(annotation.findtext(f"size/{side}") or 0, side, str(path))
        for side in ("width", "height")
    )
    collector.state_size(image, width, height, str(path))

    for position, element in enumerate(annotation.findall("object"), 1):
        origin = f"{path}, object {position}"
        with collector.reading(name := element.findtext("name", "")):
            if not flag(element.findtext("deleted"), "deleted", origin):
                ignore = flag(element.findtext("difficult"), "difficult", origin)
                collector.add(
                    image, Label(name, _box(element, origin), ignore=ignore, origin=origin)
                )


def _box(element: Element, origin: str) -> Box:
    if element.find("bndbox") is None and (corners := element.findall("polygon/pt")):
        # LabelMe's XML, which CVAT exports too.
        return around([number(pt.findtext(axis), axis, origin) for pt in corners for axis in "xy"])
    xmin, ymin, xmax, ymax = (
        number(element.findtext(f"bndbox/{side}"), side, origin)
        for side in ("xmin", "ymin", "xmax", "ymax")
    )
    degrees = element.findtext("attributes/attribute[name='rotation']/value") or 0  # CVAT's
    return turned((xmin, ymin, xmax, ymax), number(degrees, "rotation", origin))
