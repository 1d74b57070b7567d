"""The `active-sampling` commands, on frames of the shipped clip."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from active_sampling_ros import Pipeline
from active_sampling_ros.cli.main import COMMANDS
from active_sampling_ros.cli.train import suitable_detector
from active_sampling_ros.evaluation.labels import Label, LabelledImage, LabelledSet
from active_sampling_ros.media import open_source
from active_sampling_ros.media.images import read_image
from active_sampling_ros.settings import DECLARATIONS

EXTRAS = ("matplotlib", "tqdm", "rosbags", "yaml", "charset_normalizer", "rclpy", "cv_bridge")


def without_extras(*arguments):
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({EXTRAS}));"
        f"sys.path.insert(0, {str(Path(__file__).parents[2])!r});"
        "from active_sampling_ros.cli.main import main; sys.exit(main())"
    )
    return subprocess.run(
        [sys.executable, "-c", program, *arguments], capture_output=True, text=True, timeout=600
    )


def test_every_command_has_help_and_every_setting_a_flag(tool):
    for name in COMMANDS:
        assert f"active-sampling {name}" in tool(f"{name} --help").out
    text = tool("detect --help").out
    assert all(f"--{setting.name.replace('_', '-')}" in text for setting in DECLARATIONS)


def test_detect_prints_what_the_pipeline_finds(tool):
    found = Pipeline(budget=0.25, region=(0, 0, 1, 0.9)).detect(read_image("frames/0.png"))
    line = "detect frames/0.png --budget 1/4 --region 0 0 1 0.9"
    (frame,) = json.loads(tool(f"{line} --json").out)
    assert len(found.boxes) and frame["windows"] == found.windows
    np.testing.assert_allclose([d["box"] for d in frame["detections"]], found.boxes, atol=0.01)
    _, *rows = (row.split() for row in tool(line).out.splitlines())
    assert [row[1:3] for row in rows] == [["person", f"{value:.3f}"] for value in found.scores]


def test_a_camera_matrix_adds_positions(tool):
    matrix = [[600, 0, 320], [0, 610, 240], [0, 0, 1]]
    found = Pipeline().detect(read_image("frames/0.png"), camera_matrix=matrix)
    (frame,) = json.loads(tool("detect frames/0.png --camera-matrix 600 610 320 240 --json").out)
    positions = [each["position"] for each in frame["detections"]]
    np.testing.assert_allclose(positions, found.positions, atol=0.001)


def test_a_plain_install_detects_and_draws_and_names_a_missing_extra(tool):
    result = without_extras("detect", "frames/0.png", "--out", "out.jpg", "--why", "why", "--json")
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)[0]["detections"]
    assert read_image("out.jpg").shape == (480, 640, 3)
    assert read_image("why/0.why.png").shape[1] > 3 * 640
    Path("run.mcap").touch()
    result = without_extras("detect", "run.mcap")
    assert (result.returncode, result.stdout) == (1, "")
    # Installing the library by its own name could replace a robot's NumPy.
    assert result.stderr.count("pip install") == 1 and "pip install '.[bags]'" in result.stderr


def test_track_is_on_for_video_and_off_for_stills_unless_asked(tool):
    def searched(line):
        return json.loads(tool(f"detect {line} --json").out)

    video = "clip.mp4 --skip 20 --frames 4"
    assert searched(video) == searched(f"{video} --track") != searched(f"{video} --no-track")
    assert searched("frames") == searched("frames --no-track") != searched("frames --track")
    one_by_one = " ".join(f"frames/{index}.png" for index in range(4))
    assert searched(f"{one_by_one} --track --fps 5") == searched("frames --track --fps 5")
    assert [frame["frame"] for frame in searched(video)] == [20, 21, 22, 23]
    assert [frame["frame"] for frame in searched(f"{video} --every 9")] == [20, 29, 38, 47]
    assert searched(f"clip.mp4 {video}") == 2 * searched(video)


def test_a_repeated_option_is_never_dropped_in_silence(tool):
    result = tool("detect frames/0.png --threshold 0.5 --threshold 1")
    assert "only the last counts" in result.err and "0 boxes" in result.err


def test_a_bad_file_is_named_and_the_others_are_searched(tool):
    Path("frames/1.png").write_text("Not a picture")
    result = tool("detect frames --json", code=1)
    assert "frames/1.png: not an image" in result.err
    assert len(json.loads(result.out)) == 3


def test_outputs_replace_neither_inputs_nor_each_other(tool):
    Path("other").mkdir()
    shutil.copy("frames/1.png", "other/0.png")
    Path("other/0.detections.png").symlink_to(Path("frames/0.png").resolve())
    Path("link.png").symlink_to("frames/0.png")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    assert "is an input" in tool("detect frames/0.png --out link.png --force", code=1).err
    assert "is an input" in tool("detect clip.mp4 --out ./clip.mp4 --force", code=1).err
    assert "--force" in tool("detect --out frames/0.png frames/1.png", code=1).err
    assert "cannot hold several" in tool("detect frames --out one.png", code=1).err
    tool("detect frames/0.png other/0.png clip.mp4 clip.mp4 --frames 2 --out other")
    for _ in range(2):
        assert "in 4 frames" in tool("detect frames --out frames").err

    assert all(path.read_bytes() == data for path, data in before.items())
    assert (read_image("other/0-2.detections.png") != read_image("other/0-3.detections.png")).any()
    assert [open_source(f"other/{name}.detections.mp4").count for name in ("clip", "clip-2")] == [
        2,
        2,
    ]


def test_a_folder_of_frames_becomes_one_video(tool):
    tool("detect frames --track --windows --out new/walk.avi")
    assert [picture.read().shape for picture in open_source("new/walk.avi")] == [(480, 640, 3)] * 4


def test_evaluate_scores_the_full_scan_against_its_own_boxes(tool):
    line = "evaluate frames --labels labels.csv --sampler sliding"
    figures = json.loads(tool(f"{line} --json").out)
    objects = len(Path("labels.csv").read_text().splitlines()) - 1
    expected = (objects - 1) / objects
    assert (figures["images"], figures["objects"], figures["share_of_full_scan"]) == (4, objects, 1)
    assert [figures[name] for name in ("dr", "ap", "mr")] == pytest.approx(
        [expected, expected, 1 - expected]
    )
    traces = [Pipeline(sampler="sliding").detect(p.read()).trace for p in open_source("frames")]
    assert figures["positive_windows"] == np.mean([(t.responses > 0).sum() for t in traces])
    table = tool(f"{line} --radius 3 --threshold 1")
    assert "points, within 3 px" in table.err
    assert table.out.splitlines()[0].endswith(f"{expected:.3f}")


def test_labels_that_match_no_confident_box_are_called_out(tool):
    assert "Warning" not in tool("evaluate frames --labels labels.csv").err
    Path("moved.csv").write_text("image,xmin,ymin,xmax,ymax\n0.png,5,5,50,120\n")
    assert "unrotated frame" in tool("evaluate frames --labels moved.csv").err
    assert "unrotated frame" in tool("compare frames --labels moved.csv --budgets 2", 1).err


@pytest.mark.parametrize(
    ("box", "rotate", "expected"),
    [
        ((9, 9, 50, 99), False, "channels"),
        ((9, 9, 50, 99), True, "hos"),
        ((9, 9, 30, 30), False, "hos"),
        ((9, 9, 9, 9), False, "hos"),
    ],
)
def test_trains_default_detector_suits_the_labels(box, rotate, expected):
    labelled = LabelledSet([LabelledImage(Path(), (Label("thing", box),))]).select()
    assert suitable_detector(labelled, rotate)[0] == expected


@pytest.mark.parametrize("truth", ["frames --labels labels.csv", "clip.mp4 --skip 20 --frames 4"])
def test_compare_recommends_a_budget_that_is_enough(tool, truth):
    line = f"compare {truth} --samplers active sliding --budgets 2 1/3"
    result = json.loads(tool(f"{line} --json").out)
    full, *runs = result["runs"]
    assert full["share_of_full_scan"] == 1 and full["enough"]
    assert len(runs) == 5 and not any(run["enough"] for run in runs if run["budget"] == 2)
    assert result["recommended"]["enough"] or result["keep_default"]
    table, *plots = result["files"]
    with open(table) as file:
        assert [float(row["dr"]) for row in csv.DictReader(file)] == [
            r["dr"] for r in result["runs"]
        ]
    assert len(plots) == 3 and all(read_image(plot).std() > 10 for plot in plots)


def test_compare_falls_back_on_the_full_scan_and_keeps_earlier_results(tool):
    Path("comparison").mkdir()
    result = tool("compare frames --samplers sliding --budgets 2 --frames 1")
    assert result.out.splitlines()[-1] == "Recommended: --sampler sliding --budget 1"
    assert not list(Path("comparison").iterdir()) and Path("comparison-2/comparison.csv").exists()


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("detect nothing.jpg", 1, "nothing.jpg: no such file"),
        ("detect frames --budget -3", 2, "budget must be from 0"),
        ("detect frames --budget 1/0", 2, "not a number"),
        ("detect frames --threads 1.5", 2, "whole number"),
        ("detect frames --detector yolo", 1, "no detector 'yolo'"),
        ("detect frames --detector hog --detector hos", 2, "given twice, as hog and hos"),
        ("detect --targets person frames", 2, "--targets took frames for a name"),
        ("detect frames --format coco", 1, "give that too"),
        ("detect frames --save-labels set", 1, "add --format"),
        ("detect frames --save-labels labels.csv", 1, "add --force"),
        ("detect clip.mp4 --save-labels clip.mp4 --format csv --force", 1, "is an input"),
        ("detect clip.mp4 frames --save-labels gt.txt", 1, "of one sequence"),
        ("detect frames --out labels.csv", 1, "it is a file"),
        ("detect frames --out boxes.json", 1, "redirect the output of --json"),
        ("compare labels.csv", 1, "no frames to compare on"),
        ("detect clip.mp4 --skip 999", 1, "no frames are left"),
        ("evaluate frames --labels labels.csv --label car", 1, "--label: person"),
        ("evaluate frames --labels labels.csv --iou 2", 1, "iou must be"),
        ("compare clip.mp4 --labels labels.csv", 1, "labels go with a folder"),
        ("compare frames --labels labels.csv --skip 9", 1, "no frames are left"),
        ("compare frames --frames 1 --budgets 2 --threshold 1", 1, "reports nothing"),
    ],
)
def test_a_mistake_gets_a_message_and_an_exit_code(tool, line, code, message):
    assert message in tool(line, code).err
