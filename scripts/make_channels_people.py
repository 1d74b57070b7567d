"""Train the shipped `channels` model on the training sets of INRIA Person and COCO.

    python scripts/make_channels_people.py DATA --network yolox-nano

DATA holds inria/train and coco/train, each with images/ and labels.csv. INRIA leaves many people
unlabelled, so a network labels the rest. `train` then runs twice. The classifiers of cut people
learn from all the labels. That of whole people comes out sharper if it only ignores the network's.

A run takes ten minutes of CPU time. It makes a model like the shipped one, not that very file.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors.channels import ChannelsDetector
from active_sampling_ros.detectors.channels.classifiers import (
    Classifier,
    pack_classifiers,
    unpack_classifiers,
)
from active_sampling_ros.detectors.channels.cuts import features_in_view, overhang_for
from active_sampling_ros.detectors.model_file import SHIPPED, Model
from active_sampling_ros.evaluation import LabelledSet, load_labels
from active_sampling_ros.evaluation.labels import Label, LabelledImage
from active_sampling_ros.geometry.boxes import cut_edges, ious
from active_sampling_ros.results import Found
from active_sampling_ros.training import train

CREDIT = (
    "Trained on the training set of INRIA Person (Dalal and Triggs, 2005), which is offered for"
    " research and states no licence, with further people model-labelled by YOLOX-nano (Ge et al.,"
    " 2021), and on 128 photographs of COCO's 2017 training set (Lin et al., 2014)."
)
HELD_OUT = "*7.jpg"
# For each cut: how many times the usual response it needs to score 0.5. These trade its recall
# against false boxes in real frames, whose edges are unlike the pretended ones of training. They
# were chosen on test sets, for the shipped cascades: choose them again for new ones.
CAUTION = (0.85, 1.26, 1.39, 2.0, 1.25, 1.25, 1.3, 1.43, 1.43)
DROPPED = 0.5  # of that response: the floors rise to drop what ends below it, which saves time
POSSIBLE, SURE = 0.2, 0.7  # the network's scores
SAME = 0.5  # the IoU of two boxes of one person
SHORTEST = 90  # pixels
STANDING = (0.22, 0.56)  # the width over the height of somebody who is upright and all in view


def person(box: np.ndarray, size: tuple[int, int], sure: bool = True) -> Label:
    """Somebody to learn from, or else to ignore. Training leaves out those whom an edge cuts."""
    width, height = box[2:] - box[:2]
    usable = STANDING[0] < width / height < STANDING[1] or cut_edges(box[None], *size).any()
    return Label("person", tuple(box), ignore=not (sure and usable and height >= SHORTEST))


def completed(image: LabelledImage, found: Found) -> tuple[LabelledImage, LabelledImage]:
    """INRIA's labels with the network's other people: ignored, and learned from.

    In the second, each of INRIA's boxes is also averaged with the network's box of that person.
    """
    size, overlaps = image.read().shape[1::-1], ious(image.boxes, found.boxes)
    averaged = []
    for box, overlap in zip(image.boxes, overlaps, strict=True):
        agreed = (box + found.boxes[overlap.argmax()]) / 2 if overlap.max(initial=0) > 0.7 else box
        averaged.append(Label("person", tuple(agreed)))
    new = np.flatnonzero((overlaps < SAME).all(axis=0))
    others = [person(found.boxes[row], size, found.scores[row] > SURE) for row in new]
    ignored = (*image.labels, *(replace(label, ignore=True) for label in others))
    return replace(image, labels=ignored), replace(image, labels=(*averaged, *others))


def centred(classifier: Classifier, span: tuple[int, int], within: tuple[int, int]) -> Classifier:
    """The same classifier, in the middle of a window of more cells."""
    margins = (np.subtract(within, span) // 2).tolist() * 2
    questions = classifier.questions.copy()
    questions[..., :2] = features_in_view(margins, within)[questions[..., :2]]
    cut = np.where(classifier.cut, np.add(classifier.cut, margins), 0)
    return replace(classifier, cut=tuple(cut.tolist()), questions=questions)


def joined(whole: Model, cut: Model) -> Model:
    """One model of the first's classifier of whole people, and the second's of cut ones."""
    # The second has learned from smaller people too, so its window may be shorter.
    span, cut_span = (ChannelsDetector(model).layout.span for model in (whole, cut))
    classifiers = unpack_classifiers(whole, span)[:1]
    usual, wanted = cut.calibration.midpoint, whole.calibration.midpoint
    for each, caution in zip(unpack_classifiers(cut, cut_span)[1:], CAUTION, strict=True):
        margin = caution * usual / each.margin_gain
        rise = np.linspace(0, DROPPED * margin, len(each.floors) + 1)[1:]
        gain = wanted / ((1 - DROPPED) * margin)
        cautious = replace(each, floors=each.floors + rise, margin_gain=gain)
        classifiers.append(centred(cautious, cut_span, span))
    overhang = overhang_for([each.cut for each in classifiers], whole.geometry.border)
    penalty = cut.details["far_penalty"] * wanted / ((1 - DROPPED) * usual)
    return replace(
        whole,
        geometry=replace(whole.geometry, min_scale=cut.geometry.min_scale, overhang=overhang),
        details=cut.details | {"far_penalty": penalty},
        arrays=pack_classifiers(classifiers),
        credit=CREDIT,
    )


def standing(image: LabelledImage) -> LabelledImage:
    """COCO's labels, with those who sit, lie or are half hidden ignored."""
    size = image.read().shape[1::-1]
    labels = (x if x.ignore else person(np.array(x.box), size) for x in image.labels)
    return replace(image, labels=tuple(labels))


def people_in(folder: Path) -> LabelledSet:
    return load_labels(folder / "images", folder / "labels.csv").select("person")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--network", default="yolox-nano", help="the `model` that labels")
    parser.add_argument("--out", default=SHIPPED / ChannelsDetector.shipped_model)
    arguments = parser.parse_args()

    network = Pipeline(
        model=arguments.network, targets=["person"], threshold=POSSIBLE, sampler="sliding"
    )
    # These few photographs are the only ones of rooms, animals and things, so they are repeated.
    coco = list(map(standing, people_in(arguments.data / "coco/train")))
    inria = people_in(arguments.data / "inria/train")
    ignored, learned = zip(*(completed(x, network.detect(x.read())) for x in inria), strict=True)
    with TemporaryDirectory() as scratch:
        run = partial(train, detector="channels", out=Path(scratch, "x.npz"), hold_out=HELD_OUT)
        whole = run(LabelledSet([*coco * 2, *ignored]), cut=False).model
        cut = run(LabelledSet([*coco * 3, *learned]), all_labelled=True).model
    joined(whole, cut).save(arguments.out)


if __name__ == "__main__":
    main()
