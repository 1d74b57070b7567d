"""Images, videos and bags, read from real files."""

import struct
from contextlib import closing

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from active_sampling_ros import InputError
from active_sampling_ros.media import open_source
from active_sampling_ros.media.images import list_images, read_image
from active_sampling_ros.media.outputs import write_image
from active_sampling_ros.media.video_writer import VideoWriter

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


@pytest.mark.parametrize("name", ["12:30 vidéo.mp4", "clip.avi", "clip.mkv"])
def test_a_video_keeps_every_frame_even_if_their_size_changes(tmp_path, name):
    writer = VideoWriter(tmp_path / name, 25)
    for level, shape in [(50, (47, 63, 3)), (120, (96, 128, 3)), (200, (47, 63, 3))]:
        writer.write(np.full(shape, level, np.uint8))
    writer.close()
    video = open_source(tmp_path / name)
    assert (video.is_sequence, video.count, video.fps) == (True, 3, 25)
    assert [np.median(picture.read()) for picture in video] == pytest.approx([50, 120, 200], abs=6)


def test_a_damaged_video_is_refused(tmp_path):
    (tmp_path / "clip.mp4").write_bytes(b"Not a video" * 100)
    with pytest.raises(InputError, match=r"clip\.mp4: not a video"):
        open_source(tmp_path / "clip.mp4")


def test_a_video_path_that_would_crash_opencv_is_refused(tmp_path):
    path = tmp_path / "caf\udce9.mp4"  # Latin-1, as in an archive from Windows
    path.touch()
    for start in (open_source, lambda path: VideoWriter(path, 25)):
        with pytest.raises(InputError, match="must be valid UTF-8"):
            start(path)


def test_a_frame_that_no_video_can_hold_is_named_by_its_size(tmp_path):
    writer = VideoWriter(tmp_path / "wide.mp4", 25)
    with pytest.raises(InputError, match="cannot write a 20000x2 video"), closing(writer):
        writer.write(np.zeros((2, 20000, 3), np.uint8))


def write_bag(path, storage):
    """Three frames on a raw and on a compressed topic. The second raw one lacks some bytes.

    A last raw message is cut short.
    """
    store = get_typestore(Stores.ROS2_JAZZY)
    raw, packed = (store.types[f"sensor_msgs/msg/{kind}"] for kind in ("Image", "CompressedImage"))
    rgb, png = COLOUR[:, :, ::-1].ravel(), cv2.imencode(".png", COLOUR)[1].ravel()
    with Writer(path, version=9, storage_plugin=storage) as writer:
        topics = [
            writer.add_connection(topic, kind.__msgtype__, typestore=store)
            for topic, kind in [("/image_raw", raw), ("/image_raw/compressed", packed)]
        ]
        for index in range(3):
            stamp = store.types["builtin_interfaces/msg/Time"](100 + index, 500_000_000)
            header = store.types["std_msgs/msg/Header"](stamp, "camera")
            data = rgb[:-9] if index == 1 else rgb
            messages = [raw(header, 24, 32, "rgb8", 0, 96, data), packed(header, "png", png)]
            for topic, message in zip(topics, messages, strict=True):
                writer.write(topic, index * 10**8, store.serialize_cdr(message, topic.msgtype))
        writer.write(
            topics[0], 2 * 10**8 + 1, store.serialize_cdr(messages[0], raw.__msgtype__)[:60]
        )
    return path


@pytest.mark.parametrize("storage", [StoragePlugin.SQLITE3, StoragePlugin.MCAP])
def test_a_bag_gives_its_frames_and_outlives_a_bad_one(tmp_path, storage):
    bag = write_bag(tmp_path / "bag", storage)
    (file,) = (path for path in bag.iterdir() if path.name != "metadata.yaml")
    for path in (bag, file):
        first, bad, last, cut = open_source(path, "image_raw")
        assert (first.time, last.index) == (100.5, 2)
        np.testing.assert_array_equal(last.read(), COLOUR)
        with pytest.raises(InputError, match=r"frame 1: .*bytes"):
            bad.read()
        with pytest.raises(InputError, match="frame 3: the message is damaged"):
            cut.read()
    compressed = open_source(bag, "/image_raw/compressed")
    assert (compressed.count, compressed.fps) == (3, pytest.approx(10))
    np.testing.assert_array_equal([picture.read() for picture in compressed], [COLOUR] * 3)

    for topic in (None, "/camera"):
        with pytest.raises(InputError, match="--topic: /image_raw, /image_raw/compressed"):
            open_source(bag, topic)
    file.write_bytes(file.read_bytes()[:700])
    with pytest.raises(InputError, match="cannot read this bag"):
        list(open_source(bag, "/image_raw"))
