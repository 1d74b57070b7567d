"""`channels` on people whom the frame's edge cuts."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from cropping import cropped, is_found_cut

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.detectors import Geometry
from active_sampling_ros.detectors.channels import ChannelsDetector
from active_sampling_ros.geometry.boxes import areas, ious, shared_areas
from active_sampling_ros.geometry.windows import WindowSpace
from active_sampling_ros.runtime.threads import Workers

ZOOM = 3
SCALE = 8  # a power of two, at which a mirror image has mirrored pixels on its level


@pytest.fixture(scope="module")
def detector():
    return ChannelsDetector()


@pytest.fixture(scope="module")
def portraits(clip):
    """Enlarged pictures of one person each, and that person's box as `hog` gives it."""
    shots = []
    for image in clip[16:24:3]:
        for box in Pipeline("hog", sampler="sliding", threshold=0).detect(image).boxes[:3]:
            corner = np.maximum(box[:2] - (60, 40), 0).astype(int)
            part = image[corner[1] : int(box[3]) + 40, corner[0] : int(box[2]) + 60]
            part = cv2.resize(part, None, fx=ZOOM, fy=ZOOM, interpolation=cv2.INTER_CUBIC)
            shots.append((part, ZOOM * (box - np.tile(corner, 2))))
    return shots


@pytest.mark.parametrize(
    "shares",
    [
        (0, 0, 0, 0.1),
        (0, 0, 0, 0.3),
        (0, 0, 0, 0.5),
        (0, 0.2, 0, 0),
        (0.35, 0, 0, 0),
        (0, 0, 0.35, 0),
    ],
)
def test_a_cut_person_gets_one_box_of_the_visible_part(detector, portraits, shares):
    pipeline, hits = Pipeline(detector), []
    for image, visible in (cropped(*portrait, shares) for portrait in portraits):
        found = pipeline.detect(image)
        hits.append(is_found_cut(found, visible))
        assert (
            np.count_nonzero(shared_areas(found.boxes, visible)[:, 0] > 0.7 * areas(found.boxes))
            < 2
        )
    assert np.mean(hits) > 0.6


def test_somebody_who_walks_up_keeps_one_identity(detector, portraits):
    image, box = portraits[0]
    pipeline, identities, truncated = Pipeline(detector, track=True), [], []
    chest = np.array([(box[0] + box[2]) / 2, 0.7 * box[1] + 0.3 * box[3]])
    for height in np.geomspace(200, 760, 40):
        zoom = height / (box[3] - box[1])
        warp = np.column_stack([zoom * np.eye(2), (200, 210) - zoom * chest])
        found = pipeline.detect(
            cv2.warpAffine(image, warp, (400, 480), borderMode=cv2.BORDER_REPLICATE)
        )
        visible = (zoom * box + np.tile(warp[:, 2], 2)).clip(0, (400, 480) * 2)
        is_them = ious(found.boxes, visible)[:, 0] >= 0.5
        identities += found.ids[is_them].tolist()
        truncated += found.truncated[is_them].tolist()
    assert len(identities) >= 36 and len(set(identities)) == 1
    assert not any(truncated[:10]) and all(truncated[-10:])


def test_a_mirror_image_gets_the_mirrored_responses_at_the_sides(detector, portraits):
    image, _ = cropped(*portraits[0], (0.4, 0, 0, 0))
    image = image[: len(image) // 32 * 32, : image.shape[1] // 32 * 32]
    space = WindowSpace(
        detector.geometry, *image.shape[1::-1], *[SCALE * detector.geometry.box_height] * 2
    )
    windows = space.lattice()
    windows = windows[windows[:, 1] < -detector.geometry.border]
    mirrored = windows.copy()
    mirrored[:, 1] = space.levels[0]["width"] - detector.geometry.window[0] - windows[:, 1]
    left, right = (
        detector.open(np.ascontiguousarray(pixels), space, Workers()).score(each)
        for pixels, each in [(image, windows), (image[:, ::-1], mirrored)]
    )
    assert left.max() > 1 and np.corrcoef(left, right)[0, 1] > 0.98


def test_no_response_rests_on_cells_that_were_never_computed(detector, clip):
    image = np.ascontiguousarray(clip[20][150:330, 200:400])
    space, responses = WindowSpace(detector.geometry, 200, 180), []
    windows = space.lattice()
    between = windows[::7] + np.int32([0, 1, 3])
    windows = np.vstack([windows, between[[space.holds(x[None]) for x in between]]])
    for rubbish in (0, 255):
        frame = detector.open(image, space, Workers())
        frame.features[:] = rubbish
        responses.append(frame.score(windows))
    np.testing.assert_array_equal(*responses)


def test_an_overhang_adds_windows_only_past_the_frames_own_edges():
    plain = Geometry((32, 64), (4, 8, 28, 56), stride=4, border=8, max_scale=2)
    reaching = replace(plain, overhang=(4, 8, 12, 16))
    region = (0.0, 0.25, 0.75, 1.0)
    before, after = (WindowSpace(x, 320, 240, region=region).levels for x in (plain, reaching))
    for name, more in [("left", -4), ("top", 0), ("columns", 1), ("rows", 4)]:
        np.testing.assert_array_equal(after[name], before[name] + more)
    # A window may use one overhang of the two, but must otherwise fit.
    assert [WindowSpace(reaching, 100, height).size > 0 for height in (31, 32)] == [False, True]
    with pytest.raises(InputError, match="whole strides"):
        replace(plain, overhang=(0, 0, 0, 6))
