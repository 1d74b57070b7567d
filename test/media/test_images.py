"""Images and their folders, read from real files."""

import struct

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from active_sampling_ros import InputError
from active_sampling_ros.media import open_source
from active_sampling_ros.media.images import list_images, read_image
from active_sampling_ros.media.outputs import write_image

COLOUR = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
GREY = COLOUR[:, :, 0].copy()
PNG = cv2.imencode(".png", COLOUR)[1].tobytes()


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (COLOUR, COLOUR),
        (GREY, GREY),
        (np.dstack([COLOUR, np.full_like(GREY, 255)]), COLOUR),
    ],
    ids=["colour", "grey", "alpha"],
)
@pytest.mark.parametrize("name", ["straße 写真.PNG", "scan.tif"])
def test_images_come_as_eight_bit_bgr_or_grey(tmp_path, name, saved, expected):
    write_image(tmp_path / name, saved)
    np.testing.assert_array_equal(read_image(tmp_path / name), expected)


def test_a_photograph_is_turned_upright_by_its_exif_tag(tmp_path):
    jpeg = cv2.imencode(".jpg", COLOUR)[1].tobytes()
    exif = b"Exif\0\0II*\0" + struct.pack("<IHHHIII", 8, 1, 0x112, 3, 1, 6, 0)
    tagged = jpeg[:2] + b"\xff\xe1" + struct.pack(">H", len(exif) + 2) + exif + jpeg[2:]
    (tmp_path / "plain.jpg").write_bytes(jpeg)
    (tmp_path / "tagged.jpg").write_bytes(tagged)
    upright = np.rot90(read_image(tmp_path / "plain.jpg"), -1)
    np.testing.assert_array_equal(read_image(tmp_path / "tagged.jpg"), upright)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"Not a picture", "not an image"),
        (cv2.imencode(".jpg", COLOUR)[1].tobytes()[:-300], "cut short"),
        (PNG[:-300], "cut short"),
        (cv2.imencode(".tif", GREY.astype(np.float32))[1].tobytes(), "float32"),
        (PNG[:16] + struct.pack(">II", 30000, 30000) + PNG[24:], "past the limit"),
    ],
    ids=range(6),
)
def test_an_unreadable_image_is_named_with_its_cause(tmp_path, data, cause):
    (tmp_path / "bad.jpg").write_bytes(data)
    with pytest.raises(InputError, match=rf"bad\.jpg.*{cause}"):
        read_image(tmp_path / "bad.jpg")


def test_a_folder_lists_its_images_in_natural_order(tmp_path):
    wanted = ["f2.JPG", "f10.jpg", "more/f1.png"]
    (tmp_path / "more").mkdir()
    for name in [*wanted, "._f2.JPG", "notes.txt", "f2.detections.jpg"]:
        (tmp_path / name).touch()
    assert list_images(tmp_path) == [tmp_path / name for name in wanted]


def test_linked_folders_are_listed_once(tmp_path):
    for name in ("set/day/1.jpg", "disk/night/2.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    links = {"set/a": "day", "set/night": "../disk/night", "set/up": "..", "disk/night/loop": "."}
    for link, target in links.items():
        (tmp_path / link).symlink_to(target)
    folder = tmp_path / "set"
    assert list_images(folder) == [folder / "day/1.jpg", folder / "night/2.jpg"]


@pytest.mark.parametrize("suffix", [".webp", ".bmp", ".ppm", ".jp2", ".tif"])
def test_every_format_is_refused_from_its_header(tmp_path, suffix, monkeypatch):
    path = tmp_path / f"picture{suffix}"
    write_image(path, np.tile(COLOUR, (3, 3, 1)))
    assert read_image(path).shape == (72, 96, 3)
    monkeypatch.setattr("active_sampling_ros.geometry.images.MAX_PIXELS", 1000)
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(InputError, match="96x72 frame is past the limit"):
        read_image(path)


def test_a_small_webp_that_claims_256_megapixels(tmp_path):
    body = b"\x2f" + struct.pack("<I", 15999 | 15999 << 14) + bytes(10001)
    chunk = b"WEBPVP8L" + struct.pack("<I", len(body)) + body
    (tmp_path / "a.webp").write_bytes(b"RIFF" + struct.pack("<I", len(chunk)) + chunk)
    with pytest.raises(InputError, match="past the limit of 64 megapixels"):
        read_image(tmp_path / "a.webp")


def test_a_png_with_megabytes_of_notes_is_read(tmp_path):
    notes = PngImagePlugin.PngInfo()
    notes.add_text("history", "edited " * 300_000, zip=True)
    Image.fromarray(GREY).save(tmp_path / "a.png", pnginfo=notes)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), GREY)


def test_sixteen_bits_are_scaled_alike_in_a_sequence_and_afresh_in_stills(tmp_path):
    for index in range(2):
        write_image(tmp_path / f"{index}.png", 8000 + 20 * index + 2 * GREY.astype(np.uint16))
    first, second = (picture.read() for picture in open_source(tmp_path))
    assert np.corrcoef(first.ravel(), GREY.ravel())[0, 1] > 0.99 and first.std() > 40
    np.testing.assert_array_equal(first, second)
    pictures = list(open_source(tmp_path, fps=4))
    assert [picture.clock for picture in pictures] == [0, 0.25]
    first, second = (picture.read() for picture in pictures)
    assert second.mean() - first.mean() > 5
