"""The commands with a network of two classes, which finds red and blue rectangles."""

import json
from pathlib import Path

import pytest
from networks import network, rectangles

from active_sampling_ros import Pipeline
from active_sampling_ros.evaluation import load_labels
from active_sampling_ros.media.outputs import write_image

OBJECTS = [("red", (0, 20, 60, 100)), ("blue", (80, 30, 140, 90))]


@pytest.fixture(autouse=True)
def scene(tool):
    """Its labels also have a blue object that is not there, and a class that the network lacks."""
    network("net.onnx")
    write_image(Path("scene/a.png"), rectangles(OBJECTS, (160, 128)))
    labels = [*OBJECTS, ("blue", (90, 100, 120, 125)), ("sheep", (5, 5, 20, 20))]
    rows = (f"a.png,{name},{','.join(map(str, box))}" for name, box in labels)
    Path("scene/labels.csv").write_text("\n".join(["image,label,xmin,ymin,xmax,ymax", *rows]))


def test_evaluate_scores_each_class_and_their_mean(tool):
    line = "evaluate scene --model net.onnx"
    both = json.loads(tool(f"{line} --json").out)
    assert {each["label"]: each["ap"] for each in both["classes"]} == {"blue": 0.5, "red": 1}
    assert (both["ap"], both["objects"]) == (0.75, 3)
    printed = tool(line)
    assert printed.out.splitlines()[3].split()[::3] == ["mean", "0.750"] and "sheep" in printed.err
    for choice in ("--label red", "--targets red"):
        one = json.loads(tool(f"{line} {choice} --json").out)
        assert (one["label"], one["ap"], one["fppi_at_threshold"]) == ("red", 1, 0)
        assert set(one) == set(both) - {"classes"}


def test_detect_names_each_box_and_saves_its_class(tool):
    (frame,) = json.loads(tool("detect scene --model net.onnx --json --save-labels l.json").out)
    cut = {each["label"]: each["truncated"] for each in frame["detections"]}
    assert cut == {"red": True, "blue": False}
    assert load_labels("scene", "l.json").classes == ["blue", "red"]


def test_compare_uses_the_samplers_that_a_network_has(tool):
    result = json.loads(tool("compare scene --model net.onnx --budgets 1/2 --json").out)
    assert {run["sampler"] for run in result["runs"]} == {"active", "sliding"}
    assert (result["objects"], result["runs"][0]["ap"]) == (2, 1)
    assert "use active or sliding" in tool("compare scene --model net.onnx --samplers mspw", 1).err


def test_a_network_is_not_broken_and_has_no_pattern(tool):
    assert "what --model finds" in tool("detectors").out
    assert "no response pattern" in tool("fit-pattern scene --model net.onnx", 1).err


@pytest.mark.parametrize("command", ["detect", "compare --samplers active --budgets 2"])
def test_a_videos_times_reach_the_search(tool, monkeypatch, command):
    times, detect = set(), Pipeline.detect

    def noting(pipeline, image, *, time=None, **more):
        times.add(time)
        return detect(pipeline, image, time=time, **more)

    monkeypatch.setattr(Pipeline, "detect", noting)
    name, *flags = command.split()
    tool(f"{name} clip.mp4 {' '.join(flags)} --skip 20 --every 5 --frames 2")
    assert {2.0, 2.5} <= times
