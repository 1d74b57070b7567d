"""COCO labels: one JSON file of images, categories and annotations."""

from pathlib import Path
from typing import Any

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.collector import Collector, turned
from active_sampling_ros.evaluation.formats.text import flag, number
from active_sampling_ros.evaluation.labels import NO_TRACK, Label

Record = dict[str, Any]


def is_coco(document: Any) -> bool:
    return isinstance(document, dict) and {"images", "annotations"} <= set(document)


def read_coco(path: Path, document: Record, collector: Collector) -> None:
    """A `bbox` is xmin, ymin, width, height. A crowd is a region where nothing counts."""
    collector.begin(path, lists_images=True)  # one folder often serves train.json and val.json
    images = {}
    for key, record in _by_id(document, "images", path).items():
        origin = f"{path}, image {key}"
        images[key] = collector.image(str(_field(record, "file_name", origin)), origin)
        width, height = (
            number(record.get(side) or 0, side, origin) for side in ("width", "height")
        )
        collector.state_size(images[key], width, height, origin)
    if not images:
        raise InputError(f"{path}: it lists no images")
    names = {
        key: str(_field(record, "name", f"{path}, category {key}"))
        for key, record in _by_id(document, "categories", path).items()
    }

    for position, record in enumerate(_records(document, "annotations", path), 1):
        origin = f"{path}, annotation {record.get('id', position)}"
        image = _identifier(record, "image_id", origin)
        category = _identifier(record, "category_id", origin)
        if names and category not in names:
            raise InputError(f"{origin}: no category has the id {category}")
        with collector.reading(name := names.get(category, category)):
            if image not in images:
                raise InputError(f"{origin}: no image has the id {image}")
            collector.add(images[image], _label(name, record, origin))


def _label(name: str, record: Record, origin: str) -> Label:
    """CVAT keeps a box's rotation and its track among the `attributes`."""
    attributes = record.get("attributes")
    record = {**attributes, **record} if isinstance(attributes, dict) else record
    crowd = flag(record.get("iscrowd"), "iscrowd", origin)
    ignore = crowd or flag(record.get("ignore"), "ignore", origin)
    track = str(record.get("track_id"))
    box = turned(_box(record, origin), number(record.get("rotation") or 0, "rotation", origin))
    return Label(name, box, int(track) if track.isdecimal() else NO_TRACK, ignore, crowd, origin)


def _box(record: Record, origin: str) -> tuple[float, float, float, float]:
    values = _field(record, "bbox", origin)
    if not isinstance(values, list) or len(values) != 4:
        raise InputError(f"{origin}: bbox must be [xmin, ymin, width, height]")
    x, y, width, height = (number(value, "a value of bbox", origin) for value in values)
    if record.get("bbox_mode") in (0, "XYXY_ABS"):  # Detectron2's, for two corners
        return x, y, width, height
    return x, y, x + width, y + height


def _records(document: Record, section: str, path: Path) -> list[Record]:
    records = document.get(section) or []
    if not isinstance(records, list) or not all(isinstance(item, dict) for item in records):
        raise InputError(f"{path}: '{section}' must be a list of objects")
    return records


def _by_id(document: Record, section: str, path: Path) -> dict[str, Record]:
    records: dict[str, Record] = {}
    for record in _records(document, section, path):
        key = _identifier(record, "id", f"{path}, in '{section}'")
        if records.setdefault(key, record) != record:
            raise InputError(f"{path}: two {section} have the id {key}")
    return records


def _identifier(record: Record, name: str, origin: str) -> str:
    """Exporters write the same id as 7, 7.0 or "7"."""
    value = _field(record, name, origin)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _field(record: Record, name: str, origin: str) -> Any:
    if record.get(name) is None:
        raise InputError(f"{origin}: '{name}' is missing")
    return record[name]
