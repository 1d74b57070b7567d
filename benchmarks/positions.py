"""How far off the positions are, from each source."""

import cv2
import numpy as np
from common import FRAME_RATES, labelled, section
from reframing import CUTS, FOCAL_LENGTH, STATURE, cropped, portraits

from active_sampling_ros import Pipeline
from active_sampling_ros.evaluation.matching import match, matching_rule
from active_sampling_ros.geometry.boxes import ious
from active_sampling_ros.geometry.camera import Lens, Mount
from active_sampling_ros.geometry.locating import locate

ROOM, ROOM_METRES = (617.25, 617.55, 317.39, 245.98), (2.38, 2.15)  # the men, from left to right
PETS, PETS_MOUNT = (1185.0, 1194.6, 324.2, 282.6), Mount(7.07, 16.48, 3.09)
KITTI_FRAME = (1242, 375)


def matrix(fx, fy, cx, cy):
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])


def room(folder, pipeline):
    right, pictures = [], sorted((folder / "images").iterdir())
    for picture in pictures:
        depth = cv2.imread(str(folder / "depth" / f"{picture.stem}.png"), cv2.IMREAD_UNCHANGED)
        found = pipeline.detect(cv2.imread(str(picture)), camera_matrix=matrix(*ROOM), depth=depth)
        z = found.positions[found.positions[:, 0].argsort(), 2]
        right.append(len(z) == 2 and np.allclose(z, ROOM_METRES, rtol=0, atol=0.15))
    return f"both men within 0.15 m in {sum(right)} of {len(right)} frames"


def pets(folder, pipeline):
    """The truth is half a person above where a label's bottom edge meets the ground."""
    labels, errors, down = labelled(folder), [], PETS_MOUNT.down
    rule, camera = matching_rule(labels), matrix(*PETS)
    for number, item in enumerate(labels):
        time = number / FRAME_RATES["video/pets"]
        found = pipeline.detect(item.read(), time=time, camera_matrix=camera)
        rows = match(found.boxes, found.scores, item, rule)
        for position, box in zip(
            found.positions[rows >= 0], item.boxes[rows[rows >= 0]], strict=True
        ):
            ray = np.linalg.solve(camera, [(box[0] + box[2]) / 2, box[3], 1])
            truth = ray * PETS_MOUNT.height / (ray @ down) - down * STATURE / 2
            errors.append(np.linalg.norm(position - truth) / np.linalg.norm(truth))
    return f"median error {np.median(errors):.1%}"


def kitti(path):
    table, errors = np.genfromtxt(path, delimiter=",", names=True), []
    for row in table[(table["truncated"] == 0) & (table["occluded"] == 0) & (table["z"] <= 30)]:
        box = np.array([[row[edge] for edge in ("xmin", "ymin", "xmax", "ymax")]])
        lens = Lens.of(matrix(row["f"], row["f"], row["cx"], row["cy"]), None)
        z = locate(box, ["person"], KITTI_FRAME, lens, Mount()).positions[0, 2]
        errors.append(abs(z / row["z"] - 1))
    return f"median error {np.median(errors):.1%}, {np.mean(np.less(errors, 0.15)):.0%} within 15%"


def cut_people(shots, pipeline):
    ratios = []
    for image, box in (cropped(shot, shares) for shot in shots for shares in CUTS.values()):
        size = np.array(image.shape[1::-1])
        found = pipeline.detect(image, camera_matrix=matrix(FOCAL_LENGTH, FOCAL_LENGTH, *size / 2))
        overlaps = ious(box.clip(0, np.tile(size, 2)), found.boxes)[0]
        if overlaps.max(initial=0) >= 0.5:
            truth = FOCAL_LENGTH * STATURE / (box[3] - box[1])
            ratios.append(found.positions[overlaps.argmax(), 2] / truth)
    share, median = np.mean(np.less_equal(ratios, 1.3)), np.median(ratios)
    return f"{share:.0%} at most 30% too far, median {median - 1:+.0%}"


@section("Positions")
def positions(inputs):
    """Errors are shares of the range. KITTI's people are the whole, unhidden ones within 30 m, and
    the size rule's constants were chosen on them and on `inria/train`. Cut people are every second
    one of `inria/test`, in all six crops, and taken as 1.7 m tall.
    """
    data, network = inputs.data, {"model": inputs.network, "targets": ["person"]}
    yield "Set", "Source", "Boxes", "Result"
    yield "room", "depth", "`channels`", room(data / "room", Pipeline(track=True))
    yield "room", "depth", "YOLOX-nano", room(data / "room", Pipeline(track=True, **network))
    names = ("camera_height_m", "camera_pitch_deg", "camera_roll_deg")
    mounted = dict(zip(names, PETS_MOUNT, strict=True), track=True)
    for name, settings in (("`channels`", {"min_height": 50}), ("YOLOX-nano", network)):
        yield (
            "video/pets",
            "ground",
            name,
            pets(data / "video/pets", Pipeline(**mounted, **settings)),
        )
    yield "KITTI", "size", "labels", kitti(data / "kitti_pedestrians.csv")
    shots = list(portraits(labelled(data / "inria/test")))[::2]
    for name, settings in (("`channels`", {}), ("YOLOX-nano", network)):
        yield "cut people", "size", name, cut_people(shots, Pipeline(**settings))
