"""Video files: as a player shows them, with damage, and onto a full disk."""

import resource
import struct
from contextlib import closing, contextmanager

import numpy as np
import pytest

from active_sampling_ros import InputError
from active_sampling_ros.media import open_source
from active_sampling_ros.media.outputs import write_image
from active_sampling_ros.media.video_writer import VideoWriter

PICTURE = np.kron([[0, 50, 100], [150, 200, 250]], np.ones((32, 32)))[..., None].repeat(3, 2)
PICTURE = PICTURE.astype(np.uint8)
NOISE = np.random.default_rng(0).integers(0, 256, (20, 64, 96, 3), np.uint8)


def write_video(path, frames):
    with closing(VideoWriter(path, 25)) as writer:
        for frame in frames:
            writer.write(frame)
    return path


def outcomes(path):
    """The numbers of the frames that are read, and the messages of the rest."""
    numbers, messages = [], []
    for picture in open_source(path):
        try:
            picture.read()
            numbers.append(picture.index)
        except InputError as error:
            messages.append(str(error))
    return numbers, messages


def assert_shows(path, expected):
    image = next(iter(open_source(path))).read()
    assert image.shape == expected.shape and np.abs(image - expected.astype(int)).mean() < 6


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ((0, 1, -1, 0), np.rot90(PICTURE, -1)),  # an upright phone's
        ((0, -1, 1, 0), np.rot90(PICTURE)),
        ((-1, 0, 0, -1), np.rot90(PICTURE, 2)),
        ((-1, 0, 0, 1), PICTURE[:, ::-1]),
        ((1, 0, 0, -1), PICTURE[::-1]),
        ((0, 1, 1, 0), PICTURE.swapaxes(0, 1)),
        ((2, 0, 0, 1), PICTURE.repeat(2, 1)),
    ],
    ids=range(7),
)
def test_an_mp4_is_turned_mirrored_and_stretched_by_its_matrix(tmp_path, matrix, expected):
    path = write_video(tmp_path / "a.mp4", [PICTURE])
    data = bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(data)
    assert_shows(path, expected)


@pytest.mark.parametrize(
    ("yaw", "roll", "expected"),
    [(0, 90, np.rot90(PICTURE)), (180, 0, PICTURE[:, ::-1])],
    ids=range(2),
)
def test_an_mkv_is_turned_and_mirrored_by_its_projection(tmp_path, yaw, roll, expected):
    def element(kind, *parts):
        body = b"".join(parts)
        return bytes.fromhex(kind) + struct.pack(">I", 1 << 28 | len(body)) + body

    pose = element("7673", struct.pack(">f", yaw)), element("7675", struct.pack(">d", roll))
    video = element("e0", element("b0", b"\x60"), element("ba", b"\x40"), element("7670", *pose))
    track = element(
        "ae", element("d7", b"\1"), element("83", b"\1"), element("86", b"V_MJPEG"), video
    )
    write_image(tmp_path / "a.jpg", PICTURE)
    block = element("a3", b"\x81\0\0\x80", (tmp_path / "a.jpg").read_bytes())
    cluster = element("1f43b675", element("e7", b"\0"), block)
    header = element("1a45dfa3", element("4282", b"matroska"))
    (tmp_path / "a.mkv").write_bytes(
        header + element("18538067", element("1654ae6b", track), cluster)
    )
    assert_shows(tmp_path / "a.mkv", expected)


@pytest.mark.parametrize("bad", [[], [0], [7], [7, 8, 9, 15], [18, 19]], ids=str)
def test_bad_frames_are_named_and_the_rest_are_read(tmp_path, bad):
    path = write_video(tmp_path / "a.avi", NOISE)
    data = bytearray(path.read_bytes())
    start = data.index(b"movi")
    for index in range(len(NOISE)):
        start = data.index(b"00dc", start) + 8
        (length,) = struct.unpack_from("<I", data, start - 4)
        if index in bad:
            data[start : start + length] = bytes(length)
    path.write_bytes(data)
    numbers, messages = outcomes(path)
    assert numbers == [index for index in range(len(NOISE)) if index not in bad]
    assert messages == [f"{path}, frame {index}: it cannot be decoded" for index in bad]


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_a_video_that_is_cut_short_says_so(tmp_path, name):
    path = write_video(tmp_path / name, NOISE)
    assert outcomes(path) == (list(range(20)), [])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    numbers, messages = outcomes(path)
    assert 2 < len(numbers) < 15 and "cut short" in messages[-1]


@contextmanager
def files_of_at_most(size):
    """Writing past it fails as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4", "a.png"])
def test_on_a_full_disk_the_old_file_survives(tmp_path, name):
    def write():
        write_image(path, NOISE[0]) if name == "a.png" else write_video(path, NOISE)

    path = tmp_path / name
    write()
    whole = path.stat().st_size
    path.write_text("old")
    for room in (whole // 2, whole - 5):
        with pytest.raises(InputError, match=f"{name}: File too large"), files_of_at_most(room):
            write()
        assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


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
