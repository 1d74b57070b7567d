"""The demo without ROS. test/ros has the one with it."""

import re
import subprocess
import sys

import cv2
import pytest

from active_sampling_ros.demo.clip import CLIP, read_clip

DEMO = [sys.executable, "-m", "active_sampling_ros.demo.without_ros"]


def test_the_clip_is_whole_and_small():
    assert [frame.shape for frame in read_clip()] == [(480, 640, 3)] * 80
    assert CLIP.stat().st_size < 10**6


def test_it_finds_people_and_says_that_there_is_no_ros(tmp_path):
    printed = subprocess.check_output([*DEMO, "--frames", "6"], cwd=tmp_path, text=True)
    assert "without ROS" in printed
    assert len(re.findall(r"frame +\d: person", printed)) == 6
    assert cv2.imread(str(tmp_path / "demo_detections.png")).shape[1] > 3 * 640


@pytest.mark.parametrize(("out", "cause"), [("a.txt", ".png"), ("absent/a.png", "no folder")])
def test_a_picture_that_cannot_be_written_is_refused_first(tmp_path, out, cause):
    ran = subprocess.run([*DEMO, "--out", out], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert cause in ran.stderr
