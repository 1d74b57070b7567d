"""Bags: whole, with other topics, and as a crash leaves them."""

import shutil
import sqlite3
from contextlib import closing

import cv2
import numpy as np
import pytest
import zstandard
from mcap.writer import CompressionType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from active_sampling_ros import InputError
from active_sampling_ros.media import open_source

STORE = get_typestore(Stores.ROS2_JAZZY)
RAW, PACKED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
COLOUR = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
PNG = cv2.imencode(".png", COLOUR)[1].ravel()


def frame(second, kind=PACKED, data=None):
    stamp = STORE.types["builtin_interfaces/msg/Time"](second, 0)
    header = STORE.types["std_msgs/msg/Header"](stamp, "camera")
    fields = ("png", PNG) if kind == PACKED else (48, 64, "rgb8", 0, 192, data)
    return bytes(STORE.serialize_cdr(STORE.types[kind](header, *fields), kind))


def write_bag(path, storage=StoragePlugin.SQLITE3, stamps=range(1, 13), mode=None):
    writer = Writer(path, version=9, storage_plugin=storage)
    if mode:
        writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        topic = writer.add_connection("/camera", PACKED, typestore=STORE)
        for index, second in enumerate(stamps):
            writer.write(topic, index * 10**8, frame(second))
    return next(file for file in path.iterdir() if file.name != "metadata.yaml")


def write_mcap(path, seconds, compression=CompressionType.ZSTD):
    """A chunk for each frame, and another topic whose definition nobody could parse."""
    with path.open("wb") as file:
        writer = McapWriter(file, chunk_size=1000, compression=compression)
        writer.start()
        odd = writer.register_channel(
            "/lamp", "json", writer.register_schema("a/srv/B", "x", b"\xff")
        )
        camera = writer.register_channel("/camera", "cdr", writer.register_schema(PACKED, "", b""))
        for second in seconds:
            writer.add_message(odd, second, b"{}", second)
            writer.add_message(camera, second, frame(second), second)
        writer.finish()
    return path


def outcomes(path):
    """The stamps of the frames that are read, and what was lost. The bag must stay as it was."""
    files = list(path.iterdir()) if path.is_dir() else [path]
    before = [file.read_bytes() for file in files]
    stamps, losses = [], []
    for picture in open_source(path):
        try:
            np.testing.assert_array_equal(picture.read(), COLOUR)
            stamps.append(picture.time)
        except InputError as error:
            losses.append(str(error))
    assert [file.read_bytes() for file in files] == before
    assert not path.is_dir() or list(path.iterdir()) == files
    return stamps, "\n".join(losses)


ALL = list(range(1, 13))


@pytest.mark.parametrize("storage", [StoragePlugin.SQLITE3, StoragePlugin.MCAP])
def test_a_bag_gives_the_chosen_topic_and_outlives_a_bad_frame(tmp_path, storage):
    rgb = COLOUR[:, :, ::-1].ravel()
    with Writer(bag := tmp_path / "bag", version=9, storage_plugin=storage) as writer:
        raw = writer.add_connection("/image_raw", RAW, typestore=STORE)
        packed = writer.add_connection("/image_raw/compressed", PACKED, typestore=STORE)
        for index, data in enumerate([rgb, rgb[:-9], rgb]):
            writer.write(raw, index * 10**8, frame(100 + index, RAW, data))
            writer.write(packed, index * 10**8, frame(100 + index))
        writer.write(raw, 2 * 10**8 + 1, frame(103, RAW, rgb)[:60])
    first, bad, last, cut = open_source(bag, "image_raw")
    assert (first.time, last.index) == (100, 2)
    np.testing.assert_array_equal(last.read(), COLOUR)
    with pytest.raises(InputError, match=r"frame 1: .*bytes"):
        bad.read()
    with pytest.raises(InputError, match="frame 3: the message is damaged"):
        cut.read()
    compressed = open_source(bag, "/image_raw/compressed")
    assert (compressed.count, compressed.fps) == (3, pytest.approx(10))
    for topic in (None, "/camera"):
        with pytest.raises(InputError, match="--topic: /image_raw, /image_raw/compressed"):
            open_source(bag, topic)


@pytest.mark.parametrize("mode", [None, CompressionMode.FILE, CompressionMode.MESSAGE])
def test_a_bag_needs_no_metadata(tmp_path, mode):
    name = write_bag(tmp_path / "bag", mode=mode).name
    bag = (tmp_path / "bag").rename(tmp_path / "what? 100% #1")
    file = bag / name
    assert outcomes(bag) == outcomes(file) == outcomes(bag / "metadata.yaml") == (ALL, "")
    (bag / "metadata.yaml").write_bytes(bytes(99))
    assert outcomes(bag) == (ALL, "")
    (bag / "metadata.yaml").unlink()
    assert outcomes(bag) == (ALL, "")


def test_stale_metadata_and_a_stray_picture_hide_no_frames(tmp_path):
    bag = tmp_path / "run"
    write_bag(bag, StoragePlugin.MCAP, ALL[:6])
    write_mcap(bag / "run_1.mcap", ALL[6:])
    (bag / "screenshot.png").write_bytes(PNG)
    assert outcomes(bag) == (ALL, "")
    (bag / "metadata.yaml").unlink()
    assert outcomes(bag) == (ALL, "")


def test_the_clock_advances_where_the_stamps_do_not(tmp_path):
    write_bag(tmp_path / "bag", stamps=[0, 0, 50, 52, 7, 8])
    clocks = [picture.clock for picture in open_source(tmp_path / "bag")]
    assert clocks == pytest.approx([0, 0.1, 0.2, 2.2, 2.3, 3.3])


def test_parts_come_in_order_and_a_missing_or_empty_one_is_named(tmp_path):
    for second in ALL:
        write_mcap(tmp_path / f"run_{second - 1}.mcap", [second])
    assert outcomes(tmp_path) == (ALL, "")
    (tmp_path / "run_4.mcap").unlink()
    (tmp_path / "run_11.mcap").write_bytes(b"")
    stamps, losses = outcomes(tmp_path)
    assert stamps == [1, 2, 3, 4, 6, 7, 8, 9, 10, 11]
    assert "part number 4 is missing" in losses and "run_11.mcap: it is empty" in losses
    write_mcap(tmp_path / "other.mcap", [1])
    with pytest.raises(InputError, match="several recordings"):
        open_source(tmp_path)


@pytest.mark.parametrize("compression", list(CompressionType))
def test_a_damaged_mcap_gives_its_whole_chunks(tmp_path, compression):
    path = write_mcap(tmp_path / "a.mcap", ALL, compression)
    data = path.read_bytes()
    middle = len(data) * 11 // 24  # in the sixth frame
    holed = data[:middle] + bytes(9000) + data[middle + 9000 :]
    for damaged, expected, cause in [
        (data[:middle], ALL[:5], "cut short"),
        (data[:middle] + bytes(len(data)), ALL[:5], "the rest is lost"),
        (holed, ALL[:5] + ALL[7:], "2 of its 12 frames are lost"),
        (holed[:-99], ALL[:5] + ALL[7:], "up to the next whole chunk"),
    ]:
        path.write_bytes(damaged)
        stamps, losses = outcomes(path)
        assert stamps == expected and cause in losses


@pytest.mark.parametrize("with_index", [True, False])
def test_a_killed_recorders_log_is_read_and_left_alone(tmp_path, with_index):
    file = write_bag(tmp_path / "live", stamps=ALL[:4])
    with closing(sqlite3.connect(file, isolation_level=None)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        rows = [(second * 10**8, frame(second)) for second in ALL[4:]]
        recorder.executemany("INSERT INTO messages VALUES (NULL, 1, ?, ?)", rows)
        lost = shutil.ignore_patterns("*.yaml", *[] if with_index else ["*-shm"])
        shutil.copytree(tmp_path / "live", tmp_path / "killed", ignore=lost)
    assert outcomes(tmp_path / "killed") == (ALL, "")
    log = tmp_path / "killed" / f"{file.name}-wal"
    log.write_bytes(log.read_bytes()[:-100])
    stamps, losses = outcomes(tmp_path / "killed")
    assert stamps == ALL[:-1] and "-wal file is cut short" in losses
    size = log.stat().st_size + 100
    log.write_bytes(log.read_bytes()[: size // 2].ljust(size, b"\0"))
    stamps, losses = outcomes(tmp_path / "killed")
    assert stamps[:6] == ALL[:6] and "-wal file is blank" in losses


def test_a_database_whose_tables_were_all_in_its_lost_log(tmp_path):
    with closing(sqlite3.connect(tmp_path / "live.db3")) as recorder:
        recorder.executescript("PRAGMA journal_mode = WAL; CREATE TABLE topics (id)")
        shutil.copy(tmp_path / "live.db3", tmp_path / "copy.db3")
    with pytest.raises(InputError, match="its -wal file is missing"):
        open_source(tmp_path / "copy.db3")


def test_a_damaged_database_gives_the_rows_that_survive(tmp_path):
    file = write_bag(tmp_path / "bag", stamps=range(1, 41))
    data = file.read_bytes()
    middle = len(data) // 8192 * 4096
    for end in (middle, middle + 1000):  # between pages, and within one
        file.write_bytes(data[:end])
        stamps, losses = outcomes(file.parent)
        assert stamps[:15] == list(range(1, 16)) and "cut short" in losses and "of its 40" in losses
    file.write_bytes(data[:middle] + bytes(6 * 4096) + data[middle + 6 * 4096 :])
    stamps, losses = outcomes(file)
    assert 30 < len(stamps) < 40 and stamps[-1] == 40 and "damaged" in losses


def test_a_compressed_part_that_is_cut_short(tmp_path):
    packed = zstandard.compress(write_mcap(tmp_path / "a.mcap", range(1, 41)).read_bytes())
    (tmp_path / "a.mcap.zstd").write_bytes(packed[:-20])
    stamps, losses = outcomes(tmp_path / "a.mcap.zstd")
    assert stamps[:20] == list(range(1, 21)) and "cut short" in losses


def test_a_ros_1_bag(tmp_path):
    with rosbag1.Writer(tmp_path / "a.bag") as writer:
        topic = writer.add_connection(
            "/camera", PACKED, typestore=get_typestore(Stores.ROS1_NOETIC)
        )
        writer.write(topic, 1, STORE.cdr_to_ros1(frame(5), PACKED))
    assert outcomes(tmp_path / "a.bag") == ([5], "")


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.mcap", b"", "it is empty"),
        ("a.mcap", b"<html>Not found</html>", "not an MCAP file"),
        ("a.mcap", b"\x89MCAP0\r\n\x01", "cut short"),
        ("a.db3", b"<html>Not found</html>", "not an SQLite file"),
        ("metadata.yaml", b"rosbag2_bagfile_information: {}", "files are missing"),
    ],
)
def test_an_unreadable_bag_is_named_with_its_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=cause):
        open_source(tmp_path)
