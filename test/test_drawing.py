"""Annotated pictures, and the pictures of why."""

from dataclasses import replace

import numpy as np
import pytest
from networks import network, rectangles

from active_sampling_ros import Pipeline
from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.drawing import POSITIVE, annotate
from active_sampling_ros.evaluation.labels import centres
from active_sampling_ros.explain import GAP, TITLE_HEIGHT, explain


@pytest.fixture(scope="module")
def street():
    image = list(read_clip())[20]
    image.flags.writeable = False
    pipeline = Pipeline()
    return pipeline, image, pipeline.detect(image)


def test_only_boxes_and_their_captions_are_drawn(street):
    _, image, found = street
    found = replace(
        found, boxes=np.array([[100.0, 200, 150, 320]]), labels=["piéton 人"], ids=np.array([7])
    )
    for original in (image, image[:, :, 0]):
        drawn = annotate(original, found)
        rows, columns = np.nonzero((drawn != np.atleast_3d(original)).any(2))
        assert (columns.min(), rows.max()) == pytest.approx((100, 320), abs=2)
        assert 170 < rows.min() < 195
        np.testing.assert_array_equal(drawn[205:315, 105:145, :1], image[205:315, 105:145, :1])
    assert (annotate(image, found) != annotate(image, found, ids=False)).any()


def test_captions_do_not_hide_a_crowd_of_small_objects(street):
    _, image, found = street
    corners = np.array([(x, y) for y in (100, 116, 132) for x in (100, 116, 132)])
    boxes = np.hstack([corners, corners + 14.0])
    crowd = replace(found, boxes=boxes, scores=np.ones(9), labels=["car"] * 9, ids=np.arange(9))
    changed = (annotate(image, crowd) != image).any(2)
    assert changed[90:97].any() and not any(changed[y + 7, x + 7] for x, y in corners)


def test_positive_windows_are_marked_at_their_centres(street):
    _, image, found = street
    trace = found.trace
    x, y = trace.space.centres(trace.windows[[trace.responses.argmax()]])[0].astype(int)
    assert tuple(annotate(image, found, windows=True)[y, x]) == POSITIVE


@pytest.mark.parametrize("panel", [(0, 1), (1, 0)], ids=["response", "posterior"])
def test_the_heat_maps_are_bright_on_the_best_box(street, panel):
    pipeline, image, found = street
    sheet = explain(pipeline, image, found)
    top, left = panel[0] * len(sheet) // 2 + TITLE_HEIGHT, panel[1] * (640 + GAP)
    heat = sheet[top : top + 480, left : left + 640, 1]  # green rises along the colour scale
    x, y = centres(found.boxes)[0].astype(int)
    assert heat[y - 10 : y + 10, x - 10 : x + 10].max() > np.percentile(heat, 97)


@pytest.mark.parametrize("shape", [(1, 1), (130, 66, 3), (100, 3000)])
def test_any_frame_can_be_explained(shape):
    pipeline, image = Pipeline(), np.zeros(shape, np.uint8)
    sheet = explain(pipeline, image, pipeline.detect(image))
    assert sheet.dtype == np.uint8 and sheet.shape[2] == 3 and max(sheet.shape) < 2000


def test_a_networks_pictures_show_each_label_and_where_it_looked(tmp_path):
    image = rectangles([("red", (30, 60, 130, 200)), ("blue", (180, 90, 260, 200))])
    pipeline = Pipeline(model=network(tmp_path / "best.onnx"), region=(0, 0, 0.5, 1))
    found = pipeline.detect(image)
    plain = annotate(image, found)
    looked = (annotate(image, found, windows=True) != plain).any(axis=2)
    assert looked[:, :320].mean() > 0.03 and not looked[:, 390:].any()
    assert (annotate(image, replace(found, labels=found.labels[::-1])) != plain).any()
    assert explain(pipeline, image, found).shape[1] > 3 * 640
