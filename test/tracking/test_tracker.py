"""The tracker by itself, given boxes whose truth is known."""

import itertools

import cv2
import numpy as np
import pytest

from active_sampling_ros.geometry.boxes import cut_edges
from active_sampling_ros.geometry.images import checked_image
from active_sampling_ros.geometry.objects import Objects
from active_sampling_ros.geometry.windows import Geometry, WindowSpace
from active_sampling_ros.tracking import Tracker
from active_sampling_ros.tracking.association import LEAST_BID, auction

GEOMETRY = Geometry((32, 64), (6, 8, 26, 56), stride=4, border=8)
WALL = np.full((480, 640, 3), 120, np.uint8)
RED, BLUE = (30, 30, 200), (200, 60, 30)


class Camera:
    def __init__(self, rate=10, size=(640, 480)):
        self.tracker, self.space, self.interval = Tracker(), WindowSpace(GEOMETRY, *size), 1 / rate

    def see(self, boxes, scores=0.9, classes=0, image=WALL):
        """The objects and identities of the next frame."""
        image, boxes = checked_image(image), np.reshape(boxes, (-1, 4)).astype(float)
        self.carryover = self.tracker.advance(image, self.space, self.interval)
        rest = (np.broadcast_to(x, len(boxes)) for x in (scores, classes))
        return self.tracker.identify(image, Objects(boxes, *rest))


def person(x, y=240, height=150):
    return np.array([x - 0.2 * height, y - height / 2, x + 0.2 * height, y + height / 2])


def painted(boxes, colours, background=WALL):
    image = background.copy()
    for box, colour in zip(np.array(boxes, int), colours, strict=True):
        cv2.rectangle(image, box[:2], box[2:], colour, -1)
    return image


@pytest.mark.parametrize("seed", range(20))
def test_the_auction_finds_the_best_assignment(seed):
    random = np.random.default_rng(seed)
    gains = random.uniform(-5, 10, random.integers(1, 6, 2)).round(seed % 2).clip(0)
    bidders, items = np.array(gains.nonzero())
    starts = np.searchsorted(bidders, np.arange(len(gains) + 1))
    owners = auction(starts, items, gains[bidders, items], gains.shape[1])
    sold = np.flatnonzero(owners >= 0)
    square = np.pad(gains, [(0, 5 - side) for side in gains.shape])
    best = max(square[range(5), order].sum() for order in itertools.permutations(range(5)))
    assert len(set(owners[sold])) == len(sold)
    assert gains[owners[sold], sold].sum() >= best - 5 * LEAST_BID


def test_classes_never_share_an_identity():
    camera = Camera()
    first = camera.see([person(100), person(110)], classes=[0, 7])[1]
    assert camera.see([person(100), person(110)], classes=[7, 0])[1].tolist() == [*first[::-1]]
    assert camera.see(person(100), classes=3)[1][0] not in first


def test_a_double_box_does_not_take_an_identity_over():
    camera, identities = Camera(30), set()
    for frame in range(30):
        boxes = [person(300 + 20 * (frame >= 22)), person(320)][: 1 + (20 <= frame < 22)]
        identities.add(camera.see(boxes, [0.9, 0.3][: len(boxes)])[1][0])
    assert len(identities) == 1


@pytest.mark.parametrize(("colour", "is_kept"), [(RED, True), (BLUE, False)])
def test_whoever_steps_out_after_a_second_must_look_the_same(colour, is_kept):
    camera, box = Camera(), person(300)
    (identity,) = [camera.see(box, image=painted([box], [RED]))[1] for _ in range(10)][-1]
    for _ in range(10):
        camera.see([])
    assert (camera.see(box, image=painted([box], [colour]))[1][0] == identity) == is_kept


def test_somebody_who_fills_the_frame_is_no_cut(clip):
    camera, identities = Camera(), set()
    coats = np.random.default_rng(0).integers(60, 180, (3, 12, 16, 1), np.uint8)
    for coat, left in zip(coats, (190, 110, 0), strict=True):
        image = clip[0].copy()
        image[:, left:] = coat.repeat(40, 0).repeat(40, 1)[:, left:]
        identities.add(*camera.see((left, 0, 640, 480), image=image)[1])
    assert len(identities) == 1


def test_two_who_meet_and_turn_back_are_told_apart_by_their_colours():
    camera, identities = Camera(), set()
    for gap in (*range(80, 0, -8), *range(0, 80, 8)):
        boxes = [person(320 + gap), person(320 - gap)]
        ids = camera.see(boxes[: 1 + (gap > 24)], image=painted(boxes[::-1], [BLUE, RED]))[1]
        identities |= set(enumerate(ids))
    assert len(identities) == 2


@pytest.mark.parametrize("rate", [5, 30])
def test_somebody_who_walks_up_until_cut_all_round_and_back_keeps_one_identity(rate):
    camera, identities = Camera(rate), set()
    approach = np.arange(6, 0.5, -1.2 / rate)
    for metres in (*approach, *[approach[-1]] * 5 * rate, *approach[::-1]):
        box = person(320 + 200 / metres, 240 + 90 / metres, 1000 / metres).clip(0, (640, 480) * 2)
        objects, ids = camera.see(box)
        identities.add(*ids)
        assert np.abs(objects.boxes - box).max() <= 0.051 * (box[3] - box[1])
        assert (cut_edges(objects.boxes, 640, 480) >= cut_edges(box[None], 640, 480)).all()
    assert len(identities) == 1


@pytest.mark.parametrize("step", [(14, 0), (0, 14), (-10, -10)])
def test_a_ball_that_moves_a_third_of_its_size_a_frame_keeps_its_identity(step):
    camera, start = Camera(), np.array([300, 200, 340, 240])
    bounce = (*range(10), *range(10, 0, -1))
    assert len({camera.see(start + np.tile(step, 2) * turn)[1][0] for turn in bounce}) == 1


def test_a_walker_who_is_hidden_for_a_second_is_expected_further_on():
    camera, identities = Camera(30), set()
    for frame in range(60):
        is_hidden = 20 <= frame < 50
        objects, ids = camera.see([] if is_hidden else person(100 + 4 * frame))
        assert len(objects.boxes) == (not is_hidden)
        identities.update(ids)
    assert len(identities) == 1


def test_speeds_go_by_the_clock_when_frames_come_unevenly():
    """After the long gap, each walker is where the one ahead was last seen."""
    camera, identities, times = Camera(), set(), [0, 0.1, 0.15, 0.4, 0.45, 0.5, 0.85, 1.85, 1.9]
    for time, camera.interval in zip(times, np.diff([-1, *times]), strict=True):
        identities.add(tuple(camera.see([person(x + 120 * time) for x in (50, 170, 290)])[1]))
    assert len(identities) == 1


def test_boxes_do_not_jitter_between_levels():
    camera, heights = Camera(30), np.random.default_rng(0).choice([144, 156], 60)
    boxes = np.vstack([camera.see(person(300, height=height))[0].boxes for height in heights])
    assert np.abs(np.diff(boxes[10:, 3] - boxes[10:, 1])).max() < 2


def test_a_score_draws_on_the_past_but_never_exceeds_the_best_of_it():
    camera = Camera(30)
    given = [0.4] * 30 + [0.9, 0.3, 0.02] + [0.3] * 90
    scores = [camera.see(person(300), score)[0].scores[0] for score in given]
    assert scores[:31] == given[:31]
    assert scores[31] > 0.8 and scores[32] < 0.1 and scores[-1] < 0.35


def test_a_settled_object_is_expected_in_two_windows_and_a_lost_one_in_nine():
    camera, counts = Camera(30), []
    for frame in range(45):
        camera.see(person(300) if frame < 20 else [])
        counts.append(camera.carryover and len(np.unique(camera.carryover.expected, axis=0)))
    assert counts[19] == 2 and counts[-1] == 9


def test_a_flat_or_dark_video_is_no_cut():
    camera = Camera()
    for image in np.random.default_rng(0).integers(5, 8, (2, 480, 640), np.uint8):
        camera.see([], image=image)
    assert camera.carryover.shift == (0, 0)


def test_a_crowd_keeps_its_identities():
    camera, random = Camera(), np.random.default_rng(0)
    corners = np.mgrid[10:630:12, 10:470:12].reshape(2, -1).T
    boxes = np.hstack([corners, corners + 8])
    first, order = camera.see(boxes)[1], random.permutation(len(boxes))
    assert np.array_equal(camera.see(boxes[order] + 1)[1], first[order])


@pytest.mark.parametrize("shift", [(0, 0), (3, -2), (46, 0), (-100, 20), (0, -40)])
@pytest.mark.parametrize("exposure", [1, 1.1, 0.85])
def test_the_cameras_motion_is_measured_and_taken_out_of_the_change(clip, shift, exposure):
    camera, (x, y) = Camera(size=(480, 360)), shift
    camera.see([], image=clip[0][60:420, 50:530])
    moved = cv2.convertScaleAbs(clip[0][60 - y : 420 - y, 50 - x : 530 - x], alpha=exposure)
    camera.see([], image=painted([(210, 150, 270, 210)], [(0, 0, 0)], moved))
    assert camera.carryover.shift == pytest.approx(shift, abs=1.5)
    difference = camera.carryover.difference
    assert np.median(difference[21:27, 29:35]) > 60 and np.median(difference) < 5
    assert camera.carryover.change.mean() == pytest.approx(1)


@pytest.mark.parametrize("shape", [(1, 1), (2, 700, 3), (50, 3)])
def test_odd_frames_and_boxes_are_harmless(shape):
    camera = Camera(size=shape[1::-1])
    boxes = [(0, 0, 0, 0), (-900, -900, -800, -800), (-1e6, -1e6, 1e6, 1e6), (5, 5, 5, 9)]
    for image in np.random.default_rng(0).integers(0, 256, (4, *shape), np.uint8):
        objects, ids = camera.see(boxes, [1, 0.5, 0.5, 0], image=image)
        assert np.isfinite(objects.boxes).all() and len(set(ids)) == 4
