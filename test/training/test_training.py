"""`active-sampling train` from end to end, with `hos` as the detector."""

import signal
import subprocess
import sys

import cv2
import numpy as np
import pytest

from active_sampling_ros import Pipeline
from active_sampling_ros.cli.main import main
from active_sampling_ros.detectors.model_file import Model
from active_sampling_ros.evaluation import load_labels
from active_sampling_ros.evaluation.labels import Label, LabelledImage
from active_sampling_ros.geometry import windows
from active_sampling_ros.training import Options, finishing
from active_sampling_ros.training.hos import pieces
from active_sampling_ros.training.hos.boosting import Booster
from active_sampling_ros.training.hos.sizes import Sizes
from active_sampling_ros.training.preparation import split

QUICK = ["--detector", "hos", "--effort", "0.02", "--threads", "1"]


def scene(seed, size=24):
    """Rings to find, among discs and squares of their size. Returns the image and their centres."""
    random = np.random.default_rng(seed)
    image = random.normal(110, 6, (6 * size, 8 * size)).astype(np.uint8)
    cells = random.permutation([(x, y) for x in range(4) for y in range(3)])
    places = ((cells * 2 + 1 + random.uniform(-0.3, 0.3, (12, 2))) * size).astype(int)
    for number, (x, y) in enumerate(places[:8].tolist()):
        half = size // 2
        if number < 6:
            cv2.circle(image, (x, y), half, 220, -1)
        else:
            cv2.rectangle(image, (x - half, y - half), (x + half, y + half), 220, -1)
        if number < 4:
            cv2.circle(image, (x, y), size // 4, 40, -1)
    return image, places[:4] + 0.5


def write_set(folder, images=8, size=24, points=False):
    (folder / "images").mkdir(parents=True)
    rows = ["image,label," + ("x,y" if points else "xmin,ymin,xmax,ymax")]
    for number in range(images):
        image, places = scene(number, size)
        cv2.imwrite(str(folder / "images" / f"{number}.png"), image)
        for place in places:
            values = place if points else [*(place - size / 2), *(place + size / 2)]
            rows.append(",".join([f"{number}.png", "ring", *map(str, values)]))
    (folder / "labels.csv").write_text("\n".join(rows) + "\n")
    return ["train", str(folder / "images"), "--labels", str(folder / "labels.csv"), *QUICK]


def assert_finds_rings(model, size, **settings):
    image, places = scene(99, size)
    found = Pipeline("hos", model=model, threshold=0, **settings).detect(image)
    centres = (found.boxes[:4, :2] + found.boxes[:4, 2:]) / 2
    assert np.linalg.norm(centres - places[:, None], axis=-1).min(1).max() < size / 4
    return found


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rings")
    command = [*write_set(folder), "--rounds", "20", "--rotate", "--effort", "0.1"]
    assert main([*command, "--out", str(folder / "rings.npz")]) == 0
    return command, folder / "rings.npz"


@pytest.mark.parametrize("sampler", ["active", "sliding"])
def test_a_model_finds_new_objects_with_calibrated_scores(trained, sampler):
    found = assert_finds_rings(trained[1], 24, sampler=sampler)
    assert found.labels[0] == "ring"
    assert np.count_nonzero(found.scores > 0.5) == 4
    assert found.boxes[0, 2:] - found.boxes[0, :2] == pytest.approx([24, 24], abs=0.5)


@pytest.mark.parametrize(
    ("size", "settings"), [(17, {}), (33, {}), (70, {"min_height": 40, "max_height": 100})]
)
def test_a_model_tolerates_and_searches_other_sizes(trained, size, settings):
    assert_finds_rings(trained[1], size, **settings)


def test_the_same_seed_gives_the_same_file_on_any_threads(trained, tmp_path, capsys):
    command, first = trained
    assert main([*command, "--threads", "3", "--out", str(tmp_path / "again.npz")]) == 0
    assert (tmp_path / "again.npz").read_bytes() == first.read_bytes()
    output = capsys.readouterr()
    assert "loss=" in output.err
    assert output.out.splitlines()[-1].startswith("Validation AP 1.000")


def test_a_useless_model_replaces_no_other(trained, tmp_path, capsys):
    command, out = write_set(tmp_path), tmp_path / "rings.npz"
    cv2.imwrite(str(tmp_path / "images" / "0.png"), np.zeros((144, 192), np.uint8))
    out.write_bytes(trained[1].read_bytes())
    assert main([*command, "--rounds", "2", "--hold-out", "0.png", "--out", str(out)]) == 1
    assert "found nothing" in capsys.readouterr().err
    assert out.read_bytes() == trained[1].read_bytes()


def test_points_get_their_size_from_validation(tmp_path):
    command = write_set(tmp_path, images=5, size=20, points=True)
    assert main([*command, "--rounds", "12", "--out", str(tmp_path / "rings.npz")]) == 0
    found = assert_finds_rings(tmp_path / "rings.npz", 20)
    assert 14 < found.boxes[0, 3] - found.boxes[0, 1] < 40


def test_boxes_of_many_sizes_get_levels_to_match():
    alike, spread = (next(Sizes(40, *ends).plans(16)).geometry for ends in [(32, 50), (19, 120)])
    assert [alike.min_scale, alike.max_scale] == pytest.approx([2.5 / 1.35, 2.5 * 1.35])
    assert 1 <= 19 / (spread.min_scale * spread.box_height) < 1.35
    assert 1 <= spread.max_scale * spread.box_height / 120 < 1.35


def test_ctrl_c_keeps_the_best_model_so_far(tmp_path):
    command = [*write_set(tmp_path), "--rounds", "4000", "--out", str(tmp_path / "rings.npz")]
    program = [sys.executable, "-m", "active_sampling_ros.cli", *command]
    with subprocess.Popen(program, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        shown = b""
        while b"Round" not in shown and (more := process.stderr.read1()):
            shown += more
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, shown
    assert b"stopped early" in output and b"Validation AP" in output
    assert 1 <= len(Model.load(tmp_path / "rings.npz").details["hypotheses"]) < 4000


def test_ctrl_c_after_the_last_round_loses_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(finishing, "fit_pattern", lambda *_: signal.raise_signal(signal.SIGINT))
    assert main([*write_set(tmp_path), "--rounds", "8", "--out", str(tmp_path / "rings.npz")]) == 0
    assert "Ctrl-C again abandons it" in capsys.readouterr().err
    assert Model.load(tmp_path / "rings.npz").label == "ring"


def test_ctrl_c_before_any_model_leaves_the_old_file(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(Booster, "boost", lambda _: signal.raise_signal(signal.SIGINT))
    command, out = write_set(tmp_path), tmp_path / "rings.npz"
    out.write_bytes(trained[1].read_bytes())
    assert main([*command, "--out", str(out)]) == 130
    assert out.read_bytes() == trained[1].read_bytes()


def test_a_users_own_arrays_are_not_replaced(tmp_path, capsys):
    np.savez(tmp_path / "data.npz", readings=[1, 2])
    assert main([*write_set(tmp_path), "--out", str(tmp_path / "data.npz")]) == 1
    assert "is not a model" in capsys.readouterr().err
    assert np.load(tmp_path / "data.npz")["readings"].tolist() == [1, 2]


@pytest.mark.parametrize("detector", ["hog", "channels"])
def test_an_image_too_large_to_search_is_named_before_training(tmp_path, capsys, detector):
    command = write_set(tmp_path, size=10)
    cv2.imwrite(str(tmp_path / "images/7.png"), np.zeros((3000, 3000), np.uint8))
    out = str(tmp_path / "rings.npz")
    assert main([*command, "--detector", detector, "--hold-out", "7.png", "--out", out]) == 1
    errors = capsys.readouterr().err
    assert "7.png: at 3000x3000 it is too large" in errors and "Cutting" not in errors


@pytest.mark.parametrize("side", [400, 600])
def test_large_photographs_of_tiny_objects_are_learned(tmp_path, monkeypatch, capsys, side):
    monkeypatch.setattr(windows, "MAX_WINDOWS", 320_000)  # a tenth of the sides, for speed
    monkeypatch.setattr(pieces, "PIECE_SIDE", 256)
    command, out = write_set(tmp_path, size=12), tmp_path / "rings.npz"
    large = cv2.copyMakeBorder(scene(7, 12)[0], 0, side, 0, side, cv2.BORDER_CONSTANT, value=110)
    cv2.imwrite(str(tmp_path / "images/7.png"), large)
    assert main([*command, "--hold-out", "[67].png", "--rounds", "12", "--out", str(out)]) == 0
    assert_finds_rings(out, 12)
    if side == 400:  # it enlarges less, so that a pipeline accepts such photographs whole
        assert windows.WindowSpace(Model.load(out).geometry, *large.shape[::-1]).size
    assert ("only in pieces" in capsys.readouterr().err) == (side == 600)


def test_a_piece_has_its_own_labels_and_ignores_those_that_it_cuts(tmp_path):
    image = scene(0)[0]
    cv2.imwrite(str(tmp_path / "a.png"), image)
    boxes = [(60, 30, 70, 40), (45, 30, 55, 40), (10, 30, 20, 40)]
    whole = LabelledImage(tmp_path / "a.png", tuple(Label("ring", box) for box in boxes))
    piece = pieces.Piece.of(whole, (50, 20, 100, 90))
    assert np.array_equal(piece.read(), image[20:90, 50:100])
    assert piece.boxes.tolist() == [[10, 10, 20, 20], [-5, 10, 5, 20]]
    assert piece.ignore.tolist() == [False, True]


def add_class(folder):
    with open(folder / "labels.csv", "a") as file:
        file.write("0.png,disc,1,1,9,9\n")


@pytest.mark.parametrize(
    ("spoil", "flags", "complaint"),
    [
        (None, ["--label", "cat"], "no label is 'cat'"),
        (add_class, [], "several classes; choose one with --label: disc, ring"),
        (add_class, ["--label", "disc"], "too few labels: 1 in 1 image"),
        (lambda folder: (folder / "images/3.png").write_text("no"), [], "3.png: not an image"),
        (None, ["--out", "missing/model.npz"], "cannot write missing/model.npz"),
        (None, ["--out", "images"], "it is a folder"),
        (None, ["--out", "models/"], "it is a folder"),
        (None, ["--out", "~no one/model.npz"], "cannot write ~no one"),
        (None, ["--hold-out", "."], "no image with labels matches"),
        (None, ["--out", "labels.csv"], "will not replace labels.csv"),
        (None, ["--hold-out", "site9/*"], "no image with labels matches"),
        (None, ["--hold-out", "*.png"], "too few labels: 0 are left"),
        (None, ["--option", "loss=hinge"], "loss must be one of smooth, kink"),
        (None, ["--option", "out=1"], "hos has no option 'out'"),
        (None, ["--detector", "yolo"], "there is no detector 'yolo'"),
    ],
)
def test_faults_are_reported_before_training(
    tmp_path, monkeypatch, capsys, spoil, flags, complaint
):
    command = write_set(tmp_path)
    if spoil:
        spoil(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert main([*command, "--out", "model.npz", *flags]) == 1
    errors = capsys.readouterr().err
    assert complaint in errors and "Cutting tiles" not in errors
    assert sorted(path.name for path in tmp_path.iterdir()) == ["images", "labels.csv"]


@pytest.mark.parametrize("images", [4, 9, 30])
@pytest.mark.parametrize("share", [0.01, 0.2, 0.5])
def test_images_are_held_out_in_a_few_runs(tmp_path, images, share):
    write_set(tmp_path, images, size=8)
    labelled = load_labels(tmp_path / "images", tmp_path / "labels.csv")
    parts = split(labelled, Options(validation_share=share))
    kept, held = ([int(image.path.stem) for image in part] for part in parts)
    assert sorted(kept + held) == list(range(images))
    assert len(held) == max(round(share * images), 1)
    assert np.count_nonzero(np.diff(held) > 1) < 3
