"""From what the user points at to one set of labels: which files, in which formats."""

from __future__ import annotations

import os
import re
from pathlib import Path

from active_sampling_ros.errors import InputError
from active_sampling_ros.evaluation.formats import descriptions
from active_sampling_ros.evaluation.formats.coco import is_coco, read_coco
from active_sampling_ros.evaluation.formats.collector import Collector
from active_sampling_ros.evaluation.formats.cvat import read_cvat
from active_sampling_ros.evaluation.formats.finder import ImageFinder
from active_sampling_ros.evaluation.formats.labelme import is_labelme, read_labelme
from active_sampling_ros.evaluation.formats.mot import is_mot, read_mot
from active_sampling_ros.evaluation.formats.table import is_table, read_table
from active_sampling_ros.evaluation.formats.text import parse_json, parse_xml, read_text
from active_sampling_ros.evaluation.formats.voc import read_voc
from active_sampling_ros.evaluation.formats.yolo import is_yolo, read_yolo
from active_sampling_ros.evaluation.labels import LabelledSet, folded
from active_sampling_ros.media.images import IMAGE_SUFFIXES, list_files, list_images

LABEL_SUFFIXES = frozenset({".csv", ".tsv", ".json", ".txt", ".xml"})
# The folders of an export that hold lists of names, masks, and a detector's boxes.
OTHER_FOLDERS = frozenset(
    {"imagesets", "segmentationclass", "segmentationobject", "det", "__macosx"}
)
IMAGE_FOLDERS = frozenset({"images", "jpegimages", "img1", "obj_train_data", "obj_valid_data"})
LABEL_FOLDERS = ("labels", "annotations", "gt")  # which lie beside their images
_SPLIT = re.compile(r"(train|val|valid|validation|test)(20\d\d)?")


def load_labels(
    images: str | Path, labels: str | Path | None = None, *, classes: str | Path | None = None
) -> LabelledSet:
    """Read the labels of a folder of images. An image that they do not mention has no objects.

    `labels` is a file, a folder of them, an export's top folder or a data.yaml. `images` may be
    any of these that has its images with it, and then needs no `labels`. `classes` is the class
    list of YOLO or MOT; by default it is looked for beside the labels and up to two folders above.
    """
    images, labels = Path(images), Path(labels or images)
    class_list = Path(classes) if classes else None
    if images.suffix.lower() == ".zip" or labels.suffix.lower() == ".zip":
        raise InputError(f"{labels}: unpack the archive, and name its folder")
    if is_alone := images.is_file() and images.suffix.lower() in LABEL_SUFFIXES:
        if labels != images:
            raise InputError(f"{images}: not an image; name the images first, then the --labels")
        home = Path(os.path.abspath(images.parent))
        images = home.parent if folded(home.name) in LABEL_FOLDERS else images.parent
    if is_described := descriptions.is_description(images):
        images, chosen = descriptions.listed_images(images)
    else:
        chosen = _without_others(images, list_images(images))
    if descriptions.is_description(labels):
        description, labels = labels, descriptions.root_of(labels)
        if not class_list:
            class_list = description
            descriptions.agreed_classes([description, *descriptions.lists_in(labels)])
    if not labels.exists():
        raise InputError(f"{labels}: no such file or folder")

    collector = Collector(_finder(images, chosen, labels))
    if labels.is_dir():
        _read_folder(labels, collector, class_list)
    elif not _read_file(labels, labels.parent, collector, class_list, is_named=True):
        read_yolo([labels], labels.parent, collector, class_list)
    if is_alone:  # the other folders near it are not of its set
        folders = {image.parent for image in chosen if collector.covers(image)}
        chosen = [image for image in chosen if image.parent in folders]
    elif labels == images and not is_described:
        chosen = _in_image_folders(images, chosen, collector)
    return collector.finish(labels, _of_labelled_splits(images, chosen, collector))


def _in_image_folders(top: Path, images: list[Path], collector: Collector) -> list[Path]:
    """An export's other pictures are previews and plots, and would count as having no objects."""
    others = {x for x in images if IMAGE_FOLDERS.isdisjoint(_folders(top, x))}
    if not others or len(others) == len(images) or any(map(collector.covers, others)):
        return images
    collector.note(f"Leaving out {len(others)} unlabelled picture(s), such as {min(others)}.")
    return [image for image in images if image not in others]


def _of_labelled_splits(root: Path, images: list[Path], collector: Collector) -> list[Path]:
    """An export's test split often has no labels, and then every box in it would be false."""
    splits = [next(filter(_SPLIT.fullmatch, _folders(root, path)), "") for path in images]
    labelled = {x for x, path in zip(splits, images, strict=True) if collector.covers(path)}
    if not labelled - {""}:
        return images
    for split in sorted(set(splits) - labelled - {""}):
        collector.note(f"Leaving out {split}, which has no labels.")
    if len(names := sorted(labelled - {""})) > 1:
        collector.note(f"Using {' and '.join(names)} together; name one's images to use it alone.")
    else:
        collector.note(f"Using {names[0]}, the only labelled split that is there.")
    return [path for x, path in zip(splits, images, strict=True) if not x or x in labelled]


def _finder(images: Path, chosen: list[Path], labels: Path) -> ImageFinder:
    """The labels of a whole export also name the images of its other splits."""
    root = images if images.is_dir() else images.parent
    top, inner = Path(os.path.abspath(labels)), Path(os.path.abspath(root))
    if (
        labels.is_dir()
        and not inner.is_relative_to(top)
        and folded(top.name) in ("labels", "annotations")
    ):
        top = top.parent if inner.is_relative_to(top.parent / "images") else top
    if labels.is_dir() and inner.is_relative_to(top):
        return ImageFinder(root, chosen, top, list_files(top, IMAGE_SUFFIXES))
    return ImageFinder(root, chosen, inner, [])


def _read_folder(folder: Path, collector: Collector, class_list: Path | None) -> None:
    files = _without_others(folder, list_files(folder, LABEL_SUFFIXES))
    yolo = [file for file in files if not _read_file(file, folder, collector, class_list)]
    read_yolo(yolo, folder, collector, class_list)
    if not collector.sources:
        raise InputError(
            f"{folder}: no label files (CSV, COCO, YOLO, Pascal VOC, CVAT, labelme or MOT) in this"
            " folder; name them with --labels"
        )


def _read_file(
    path: Path, root: Path, collector: Collector, class_list: Path | None, is_named: bool = False
) -> bool:
    """Read a file by what it holds. False means YOLO, whose files are read together.

    Unless the file `is_named` by the user, one that holds no labels is passed over.
    """
    suffix = path.suffix.lower()
    if suffix == ".txt" and collector.finder.has_image_for(path):
        return False
    text = read_text(path).strip()
    if suffix == ".json" or (is_named and text[:1] == "{"):
        document = parse_json(text, path)
        if is_coco(document):
            read_coco(path, document, collector)
        elif is_labelme(document):
            read_labelme(path, document, root, collector)
        elif is_named:
            raise InputError(
                f"{path}: not COCO labels, which have 'images' and 'annotations', nor labelme's"
            )
    elif suffix == ".xml":
        if not text:
            return True
        tree = parse_xml(text, path)
        if tree.tag == "annotation":
            read_voc(path, tree, root, collector)
        elif tree.tag == "annotations":
            read_cvat(path, tree, collector)
        elif is_named:
            raise InputError(f"{path}: not Pascal VOC or CVAT labels, which start with <annotation")
    elif is_mot(path, text, is_named):
        read_mot(path, text, collector, class_list)
    elif suffix == ".txt" and not is_named and is_yolo(text):
        return False
    elif is_named or is_table(text):
        read_table(path, collector)
    return True


def _without_others(folder: Path, files: list[Path]) -> list[Path]:
    return [file for file in files if OTHER_FOLDERS.isdisjoint(_folders(folder, file))]


def _folders(top: Path, file: Path) -> list[str]:
    """Those between `top` and a file below it."""
    return [folded(part) for part in file.parts[len(top.parts) : -1]]
