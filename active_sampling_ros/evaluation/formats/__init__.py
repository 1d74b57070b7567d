"""Label files: CSV, YOLO, COCO and Pascal VOC."""

from pathlib import Path

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats.coco import read_coco
from active_sampling_ros.evaluation.formats.collector import Collector
from active_sampling_ros.evaluation.formats.table import read_table
from active_sampling_ros.evaluation.formats.voc import read_voc
from active_sampling_ros.evaluation.formats.yolo import is_label_file, read_yolo
from active_sampling_ros.evaluation.labels import LabelledSet
from active_sampling_ros.media.images import list_files


def load_labels(
    images: str | Path, labels: str | Path | None = None, *, classes: str | Path | None = None
) -> LabelledSet:
    """Read the labels of a folder of images. An image that they do not mention has no objects.

    `labels` is a CSV or COCO file, or a folder of YOLO or Pascal VOC files. `classes` is YOLO's
    class list; by default it is looked for beside the labels and up to two folders above.
    """
    collector, labels = Collector(Path(images)), labels or images
    files = _label_files(Path(labels), collector)
    root = Path(labels) if Path(labels).is_dir() else Path(labels).parent
    kind = files[0].suffix.lower()
    if kind == ".json":
        read_coco(files[0], collector)
    elif kind == ".xml":
        for file in files:
            read_voc(file, root, collector)
    elif kind == ".txt" and (Path(labels).is_dir() or collector.has_image_for(files[0])):
        read_yolo(files, root, collector, Path(classes) if classes else None)
    else:
        read_table(files[0], collector)
    return collector.finish(Path(labels))


def _label_files(path: Path, collector: Collector) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{path}: no such file or folder")
    voc = list_files(path, frozenset({".xml"}))
    yolo = [
        file for file in list_files(path, frozenset({".txt"})) if is_label_file(file, collector)
    ]
    if voc and yolo:
        raise InputError(
            f"{path}: holds both Pascal VOC ({voc[0].name}) and YOLO ({yolo[0].name}) files; "
            "give a folder with one kind"
        )
    if voc or yolo:
        return voc or yolo
    whole_sets = list_files(path, frozenset({".csv", ".tsv", ".json"}))
    if len(whole_sets) > 1:
        names = ", ".join(str(file) for file in whole_sets[:5])
        raise InputError(f"{path}: holds several label files; name one of {names}")
    if not whole_sets:
        raise InputError(f"{path}: no label files (.csv, .json, .txt or .xml) in this folder")
    return whole_sets
