"""The example plugin as a user installs it, and the commands for plugins."""

import json
import re
import sys
from pathlib import Path

import cv2
import pytest
from example_plugin import EXAMPLE, assert_finds_the_balls, install, lawn

from active_sampling_ros import Pipeline
from active_sampling_ros.cli.main import main
from active_sampling_ros.demo.clip import read_clip
from active_sampling_ros.detectors import ResponsePattern
from active_sampling_ros.detectors.discovery import installed
from active_sampling_ros.detectors.model_file import Model


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example")
    install(folder)
    return folder / "site"


@pytest.fixture(autouse=True)
def in_a_folder_with_the_example(site, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("lawn.png", lawn())
    installed.cache_clear()
    yield
    installed.cache_clear()
    sys.modules.pop("faulty", None)


@pytest.fixture
def tool(capsys):
    def run(line, code=0):
        returned, captured = main(line.split()), capsys.readouterr()
        assert returned == code, captured.err
        return captured

    return run


@pytest.mark.parametrize("sampler", ["active", "paper", "mspw", "sliding"])
def test_it_runs_under_every_sampler(sampler):
    budget = {"paper": 0.5, "mspw": 0.5}.get(sampler, 0)
    found = Pipeline("ball", sampler=sampler, budget=budget).detect(lawn())
    assert_finds_the_balls(found.boxes)
    assert set(found.labels) == {"ball"}
    if sampler == "active":
        assert found.windows < found.trace.space.size / 4


def test_what_it_prints_stays_out_of_the_results(tool, monkeypatch):
    plugin = type(Pipeline("ball").detector)
    classify = plugin.classify
    monkeypatch.setattr(plugin, "classify", lambda *given: print("thinking") or classify(*given))
    output = tool("detect lawn.png --detector ball --json")
    assert json.loads(output.out)[0]["detections"] and "thinking" in output.err


def test_the_manual_shows_its_code():
    manual = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text()
    assert (EXAMPLE / "ball_detector.py").read_text() in manual


def test_it_is_listed_beside_the_built_in_ones(tool):
    assert re.search(r"ball +ball.detector +ball +32x32", tool("detectors").out)
    listed = {each["name"]: each for each in json.loads(tool("detectors --json").out)}
    assert listed["channels"]["trainable"] and listed["hog"]["has_pattern"]
    assert not listed["ball"]["trainable"] and not listed["ball"]["has_pattern"]


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("import a_missing_library", "a_missing_library"),
        ("class Faulty(:", "SyntaxError"),
        ("raise SystemExit('no accelerator')", "no accelerator"),
        ("import sys\nclass Faulty(CropDetector): classify = __init__ = sys.exit", "SystemExit"),
        ("Faulty = 3", "not a subclass"),
        ("class Faulty(CropDetector): pass", "classify"),
        ("class Faulty(CropDetector): classify = len", "geometry"),
    ],
)
def test_a_broken_plugin_is_named_with_its_error(tool, tmp_path, monkeypatch, source, error):
    package = tmp_path / "faulty-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[active_sampling_ros.detectors]\nodd = faulty:Faulty"
    )
    Path("faulty.py").write_text(f"from active_sampling_ros.detectors import *\n{source}\n")
    monkeypatch.syspath_prepend(tmp_path)
    listing = tool("detectors", code=1)
    assert "ball" in listing.out and re.search(r"odd +faulty +\(broken\)", listing.out)
    assert "odd is broken" in listing.err and error in listing.err


def test_the_fitted_pattern_is_a_line_that_works(tool):
    line = tool("fit-pattern lawn.png --detector ball").out
    namespace = {"ResponsePattern": ResponsePattern}
    exec(line, namespace)
    detector = Pipeline("ball").detector
    detector.pattern = namespace["pattern"]
    assert all(2 < width < 12 for width in detector.pattern.widths[:2])
    assert_finds_the_balls(Pipeline(detector).detect(lawn()).boxes)


def test_a_fitted_pattern_is_saved_in_a_copy_of_the_model(tool):
    cv2.imwrite("people.png", read_clip()[20])
    fitted = json.loads(tool("fit-pattern people.png --detector channels --out m.npz --json").out)
    assert Model.load("m.npz").pattern == ResponsePattern(**fitted)
    assert Pipeline("channels").detector.pattern != ResponsePattern(**fitted)


def test_fitting_says_what_is_wrong(tool):
    cv2.imwrite("black.png", lawn() * 0)
    for arguments, message in {
        "black.png --detector ball": "images that show the object",
        "nowhere --detector ball": "no such file",
        "lawn.png --detector ball --out m.npz": "no model file",
        "lawn.png --detector hog --out black.png": "will not replace",
    }.items():
        assert message in tool(f"fit-pattern {arguments}", code=1).err
