"""Noticing labels that do not belong where they are, which would pass for a bad detector."""

from __future__ import annotations

from active_sampling_ros.evaluation.labels import LabelledSet
from active_sampling_ros.evaluation.metrics import Accuracy
from active_sampling_ros.media.images import is_turned

CONFIDENT = 0.5
ALMOST_NONE = 0.2


def misfit(labelled: LabelledSet, accuracy: Accuracy) -> str | None:
    """What to tell the user, if the labels match almost none of the confident boxes."""
    recall, fppi = accuracy.at_threshold(CONFIDENT)
    right = round(recall * accuracy.objects)
    confident = right + round(fppi * accuracy.images)
    if not confident or right > ALMOST_NONE * min(confident, accuracy.objects):
        return None
    turned = next((x.path for x in labelled if x.labels and is_turned(x.path)), None)
    causes = [
        "they were drawn on a photo's unrotated frame"
        + (f" ({turned.name} is turned by its EXIF tag)" if turned else ""),
        "they are for images of another size, or in other units, such as percent",
        "a centre is given as a corner, a size as a second corner, or x as y",
        "they belong to other images or frames, or to another class",
        "the detector does not suit these images",
    ]
    return (
        f"Warning: the labels match only {right} of the {confident} confident boxes."
        " Likely causes:\n" + "\n".join(f"  - {cause}" for cause in causes)
    )
