"""Train the shipped `channels` model on INRIA Person, COCO and unlabelled photographs.

    python scripts/make_channels_people.py DATA PHOTOGRAPHS --network yolox-nano

DATA holds inria/train and coco/train, each with images/ and labels.csv. PHOTOGRAPHS is a folder of
JPEGs: for the shipped model, 1,907 of PASCAL VOC 2007. A network labels the people in those, and
the many whom INRIA leaves unlabelled. A run takes about 30 minutes of CPU time, and 6 GB.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors.channels import ChannelsDetector
from active_sampling_ros.detectors.model_file import SHIPPED
from active_sampling_ros.evaluation import LabelledSet, load_labels
from active_sampling_ros.evaluation.labels import Label, LabelledImage
from active_sampling_ros.geometry.boxes import ious
from active_sampling_ros.runtime.threads import limit_library_threads
from active_sampling_ros.training import train

CREDIT = (
    "Trained on the training set of INRIA Person (Dalal and Triggs, 2005), which is offered for"
    " research and states no licence, on 128 photographs of COCO's 2017 training set (Lin et al.,"
    " 2014), and on 1,907 of PASCAL VOC 2007 (Everingham et al., 2010). People in the last, and"
    " those whom INRIA leaves out, were model-labelled by YOLOX-nano (Ge et al., 2021)."
)
HELD_OUT = "*[13579]7.jpg"
POSSIBLE, SURE = 0.2, 0.6  # the network's scores: somebody in between is ignored
SAME = 0.5  # the IoU of two boxes of one person
SHORTEST = 84  # pixels. Somebody shorter is ignored, so this sets the smallest size searched.


def completed(image: LabelledImage, network: Pipeline) -> LabelledImage:
    """With the network's other people. A box that it finds too is averaged with its own."""
    found = network.detect(image.read())
    overlaps, labels = ious(image.boxes, found.boxes), []
    for box, overlap in zip(image.boxes, overlaps, strict=True):
        agreed = (box + found.boxes[overlap.argmax()]) / 2 if overlap.max(initial=0) > 0.6 else box
        labels.append(Label("person", tuple(agreed)))
    for row in np.flatnonzero((overlaps < SAME).all(axis=0)):
        labels.append(Label("person", tuple(found.boxes[row]), ignore=found.scores[row] < SURE))
    return replace(image, labels=tuple(labels))


def tall_enough(image: LabelledImage) -> LabelledImage:
    labels = (replace(x, ignore=x.ignore or x.box[3] - x.box[1] < SHORTEST) for x in image.labels)
    return replace(image, labels=tuple(labels))


def people_in(folder: Path) -> LabelledSet:
    return load_labels(folder / "images", folder / "labels.csv").select("person")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--network", default="yolox-nano", help="the `model` that labels")
    parser.add_argument("--out", default=SHIPPED / ChannelsDetector.shipped_model)
    arguments = parser.parse_args()
    limit_library_threads(1)

    network = Pipeline(
        model=arguments.network, targets=["person"], threshold=POSSIBLE, sampler="sliding"
    )
    photographs = map(LabelledImage, sorted(arguments.photographs.glob("*.jpg")))
    images = [
        completed(x, network) for x in (*people_in(arguments.data / "inria/train"), *photographs)
    ]
    # COCO's are nearly the only rooms, so they are repeated.
    images += [*people_in(arguments.data / "coco/train")] * 3
    options = {"verify": True, "all_labelled": True, "hold_out": HELD_OUT}
    train(
        LabelledSet(list(map(tall_enough, images))),
        "channels",
        arguments.out,
        credit=CREDIT,
        **options,
    )


if __name__ == "__main__":
    main()
