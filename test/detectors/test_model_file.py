import json
import os
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.detectors import model_file
from active_sampling_ros.detectors.channels import ChannelsDetector
from active_sampling_ros.detectors.channels.classifiers import pack_classifiers
from active_sampling_ros.detectors.discovery import load_detector
from active_sampling_ros.detectors.model_file import Model

STORED = ["hog", "channels", "hos"]


@pytest.fixture
def model():
    return load_detector("hog").model


def rewrite(model, path, change):
    """Save `model` with its header changed behind the checks' back."""
    model.save(path)
    arrays = dict(np.load(path))
    header = json.loads(arrays["header"].tobytes())
    change(header)
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})


def test_a_model_survives_saving(model, tmp_path):
    model = replace(model, label="piéton")
    model.save(tmp_path / "a.npz")
    loaded = Model.load(tmp_path / "a.npz")
    loaded.save(tmp_path / "b.npz")
    assert loaded == model and np.array_equal(loaded.arrays["weights"], model.arrays["weights"])
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_a_failed_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    (tmp_path / "a.npz").write_text("old")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space"):
        model.save(tmp_path / "a.npz")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "newer"),
        ({"format": "other"}, "not a model"),
        ({"detector": "channels"}, "stride of 4"),
        ({"tau": None}, "tau"),
        ({"geometry": {"window": [64, 64], "box": [0, 0, 9, 9]}}, "weights"),
    ],
)
def test_a_wrong_header_is_refused_with_its_cause(model, tmp_path, change, cause):
    rewrite(model, tmp_path / "a.npz", lambda header: header.update(change))
    with pytest.raises(InputError, match=f"a.npz.*{cause}"):
        Pipeline(model=tmp_path / "a.npz")


def test_files_that_are_not_plain_data_are_refused(tmp_path):
    np.savez(tmp_path / "pickle.npz", header=np.array([print], object))
    with zipfile.ZipFile(tmp_path / "huge.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("header.npy", bytes(model_file.MAX_BYTES + 1))
    for name, cause in [("pickle", "pickle"), ("huge", "limit"), ("absent", "no such file")]:
        with pytest.raises(InputError, match=f"npz.*{cause}"):
            Model.load(tmp_path / f"{name}.npz")


def test_damaged_bytes_are_refused_or_harmless(model, tmp_path):
    random, path = np.random.default_rng(0), tmp_path / "a.npz"
    model.save(path)
    whole = path.read_bytes()
    for trial in range(300):
        damaged = bytearray(whole[: random.integers(len(whole))] if trial % 5 == 0 else whole)
        for place in random.integers(-200, 200, 2) if len(damaged) > 200 else []:
            damaged[place] = random.integers(256)
        path.write_bytes(damaged)
        try:
            assert load_detector("hog", str(path)).model == model
        except InputError as error:
            assert "a.npz" in str(error)


@pytest.mark.parametrize("name", STORED)
def test_any_value_in_a_header_or_array_is_refused_or_runs(name, tmp_path, clip):
    random, path, model = np.random.default_rng(0), tmp_path / "a.npz", load_detector(name).model
    if name == "channels":  # one stage of three classifiers, since saving them all is slow
        classifiers = ChannelsDetector().classifiers[:3]
        stages = ({"questions": x.questions[:16], "leaves": x.leaves[:16]} for x in classifiers)
        short = [
            replace(x, floors=x.floors[:1], **y) for x, y in zip(classifiers, stages, strict=True)
        ]
        model = replace(model, arrays=pack_classifiers(short))
    values = [None, "x", [], {}, True, -1, 0, 1, 3, 0.3, 200, 10**9, 1e30, float("nan"), 10**400]

    def spoil(node):
        key = random.choice(list(node)) if isinstance(node, dict) else random.integers(len(node))
        if isinstance(node[key], (dict, list)) and node[key] and random.random() < 0.9:
            spoil(node[key])
        else:
            node[key] = values[random.integers(len(values))]

    outcomes = set()
    for trial in range(120):
        arrays = {key: array.copy() for key, array in model.arrays.items()}
        if arrays and trial % 3 == 0:
            array = arrays[random.choice(list(arrays))].reshape(-1)
            array[random.integers(len(array))] = np.array(random.choice([-1, 255, 30000])).astype(
                array.dtype
            )
        rewrite(replace(model, arrays=arrays), path, spoil if trial % 3 else len)
        try:
            found = Pipeline(name, model=path).detect(clip[20][100:260, 200:320])
            outcomes.add(bool(np.isfinite(found.boxes).all() and np.isfinite(found.scores).all()))
        except InputError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}
