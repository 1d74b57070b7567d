import csv
import shutil

import pytest

from active_sampling_ros import Pipeline
from active_sampling_ros.cli.main import main
from active_sampling_ros.demo.clip import CLIP, read_clip
from active_sampling_ros.media.outputs import write_image


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    """Four frames, labelled with what a full scan finds and with one person who is not there."""
    folder, scanner = tmp_path_factory.mktemp("originals"), Pipeline(sampler="sliding")
    rows = [("image", "label", "xmin", "ymin", "xmax", "ymax"), ("0.png", "person", 0, 0, 9, 22)]
    for index, image in enumerate(list(read_clip())[20:24]):
        write_image(folder / f"frames/{index}.png", image)
        rows += [(f"{index}.png", "person", *box) for box in scanner.detect(image).boxes]
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


@pytest.fixture
def tool(originals, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with frames/, labels.csv and clip.mp4."""
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    shutil.copy(CLIP, tmp_path / "clip.mp4")
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        try:
            returned = main(line.split())
        except SystemExit as stop:
            returned = stop.code
        captured = capsys.readouterr()
        assert returned == code, captured.err
        return captured

    return run
