"""`detect --save-labels`, read back by this package and by others."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from active_sampling_ros import Pipeline
from active_sampling_ros.detectors.channels import ChannelsDetector
from active_sampling_ros.evaluation import load_labels

VIDEO = "clip.mp4 --skip 20 --frames 3"


def detect(tool, line):
    return json.loads(tool(f"detect {line} --json").out)


def assert_same(labelled, frames):
    assert len(labelled) == len(frames) and labelled.classes == ["person"]
    for image, frame in zip(labelled, frames, strict=True):
        assert image.read().shape == (frame["height"], frame["width"], 3)
        boxes = np.reshape([each["box"] for each in frame["detections"]], (-1, 4))
        np.testing.assert_allclose(image.boxes, boxes, atol=0.02)


@pytest.mark.parametrize("source", ["frames", VIDEO])
@pytest.mark.parametrize("format", ["coco", "yolo", "mot", "csv"])
def test_a_saved_folder_is_a_whole_set(tool, source, format):
    shutil.copy("frames/3.png", "frames/3.jpg")
    Path("frames/4.ppm").write_bytes(b"P6 200 200 255 " + bytes(120000))
    frames = detect(tool, f"{source} --save-labels set --format {format}")
    labelled = load_labels("set")
    assert_same(labelled, frames)


@pytest.mark.parametrize("name", ["boxes.json", "boxes.csv", "boxes.txt"])
def test_a_saved_file_goes_with_the_images_that_were_searched(tool, name):
    frames = detect(tool, f"frames --save-labels out/{name}")
    assert_same(load_labels("frames", f"out/{name}"), frames)


def test_yolo_labels_go_beside_a_sets_own_images(tool):
    shutil.copytree("frames", "set/images")
    frames = detect(tool, "set/images --save-labels set --format yolo")
    assert Path("set/labels/0.txt").exists() and len(list(Path("set/images").iterdir())) == 4
    assert_same(load_labels("set/data.yaml"), frames)


def test_pycocotools_reads_coco(tool):
    from pycocotools.coco import COCO

    frames = detect(tool, f"{VIDEO} --save-labels walk.json")
    coco = COCO("walk.json")
    for key, frame in zip(coco.getImgIds(), frames, strict=True):
        assert Path("walk_frames", coco.imgs[key]["file_name"]).is_file()
        corners = [each["bbox"][:2] for each in coco.imgToAnns[key]]
        assert corners == [each["box"][:2] for each in frame["detections"]] != []


@pytest.mark.filterwarnings("ignore:Operation with tuple")  # of motmetrics, by pandas
def test_motmetrics_reads_mot(tool):
    import motmetrics

    frames = detect(tool, f"{VIDEO} --save-labels walk.txt")
    table = motmetrics.io.loadtxt("walk.txt", fmt="mot16")
    expected = [
        (x["frame"] + 1, d["id"] + 1, *d["box"][:2]) for x in frames for d in x["detections"]
    ]
    np.testing.assert_allclose(table[["X", "Y"]].reset_index(), expected, atol=0.01)


def test_names_stay_text_in_a_spreadsheet_and_in_yaml(tool, monkeypatch):
    name = '=HYPERLINK("x"): no'
    monkeypatch.setattr(ChannelsDetector, "known_labels", lambda _: (name,))
    Path("frames/0.png").rename("frames/@0.png")
    tool("detect frames --save-labels out.csv")
    tool("detect frames --save-labels set --format yolo")
    with open("out.csv") as file:
        assert list(csv.reader(file))[-1][:2] == ["'@0.png", f"'{name}"]
    assert load_labels("frames", "out.csv").classes == load_labels("set").classes == [name]


def test_a_run_that_fails_replaces_nothing(tool, monkeypatch):
    line = f"detect {VIDEO} --save-labels set --format coco --out found.mp4 --force"
    tool(line)
    before = {path: path.is_dir() or path.read_bytes() for path in Path().rglob("*")}
    results = iter([Pipeline().detect(np.zeros((480, 640), np.uint8))])
    monkeypatch.setattr(Pipeline, "detect", lambda *_, **__: next(results))
    with pytest.raises(RuntimeError):
        tool(line)
    assert {path: path.is_dir() or path.read_bytes() for path in Path().rglob("*")} == before


def test_an_interrupt_inside_a_kernel_is_no_failure(tool, monkeypatch):
    line = f"detect {VIDEO} --save-labels walk.csv --force"
    tool(line)
    results = [Pipeline().detect(np.zeros((480, 640), np.uint8))]

    def interrupted_as_in_numba(*_, **__):
        if results:
            return results.pop()
        raise SystemError("returned a result with an exception set") from KeyboardInterrupt()

    monkeypatch.setattr(Pipeline, "detect", interrupted_as_in_numba)
    tool(line, code=130)
    assert Path("walk.csv").read_text().splitlines()[1:] == ["clip_000020.jpg,,,,,,,"]
