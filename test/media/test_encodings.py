"""Each encoding's pixels against a known picture, and what malformed frames get instead."""

import struct
import tracemalloc
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from frames import BAYER, ENCODINGS, GREY, YUV, grey_of, raw_fields

from active_sampling_ros import InputError
from active_sampling_ros.media.encodings import (
    LAYOUTS,
    Scaler,
    check_compressed,
    decode_compressed,
    decode_raw,
)

# Three unlike ramps: a swap of two channels, or a shear, moves most pixels a long way.
_Y, _X = np.mgrid[:48, :64]
PICTURE = np.dstack([20 + 3 * _X, 230 - 4 * _Y, 60 + _X + 2 * _Y]).astype(np.uint8)


def raw(encoding="bgr8", picture=PICTURE, **options):
    return SimpleNamespace(**raw_fields(picture, encoding, **options))


def compressed(pixels=PICTURE, suffix=".png", description="png"):
    return SimpleNamespace(format=description, data=cv2.imencode(suffix, pixels)[1].tobytes())


def changed(message, **fields):
    return SimpleNamespace(**vars(message) | fields)


def assert_close(decoded, expected, tolerance):
    assert decoded.dtype == np.uint8
    assert decoded.shape == expected.shape
    assert np.abs(decoded.astype(int) - expected).max() <= tolerance


def assert_is_the_picture(decoded, encoding):
    expected = grey_of(PICTURE) if encoding in GREY else PICTURE
    assert_close(decoded, expected, 7 if encoding in YUV + BAYER else 0)


def test_every_supported_encoding_is_tested():
    assert {encoding.lower() for encoding in ENCODINGS} == set(LAYOUTS)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pixels_whatever_the_padding_byte_order_and_sensor(encoding):
    for padding in (0, 1, 7, 64):
        for big_endian in (False, True):
            for sensor_bits in (8, 10, 12, 14, 16):
                frame = raw(
                    encoding, padding=padding, big_endian=big_endian, sensor_bits=sensor_bits
                )
                assert_is_the_picture(decode_raw(frame), encoding)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_pixels_through_cv_bridge(encoding):
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    for options in ({}, {"padding": 5}, {"big_endian": True, "sensor_bits": 12}):
        assert_is_the_picture(decode_raw(raw(encoding, **options), bridge=bridge), encoding)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_spare_rows_after_the_picture_are_left_out(encoding):
    frame = raw(encoding, padding=2)
    for spare in (1, 5 * frame.step, 16 * frame.step):
        longer = changed(frame, data=frame.data.tobytes() + bytes(spare))
        assert_is_the_picture(decode_raw(longer), encoding)


@pytest.mark.parametrize("encoding", ["nv12", "nv21", "nv24"])
def test_planes_as_drivers_lay_them_out(encoding):
    aligned = raw(encoding, np.pad(PICTURE, ((0, 16), (0, 0), (0, 0))))
    assert_is_the_picture(decode_raw(changed(aligned, height=48)), encoding)
    frame = raw(encoding)
    assert_is_the_picture(decode_raw(changed(frame, step=len(frame.data) // 48)), encoding)


@pytest.mark.parametrize("encoding", ["yuv422", "rgb8", "mjpeg"])
def test_a_jpeg_under_a_raw_name_is_decoded(encoding):
    jpeg = compressed(suffix=".jpg").data
    stale = np.random.default_rng(0).bytes(48 * 128 - len(jpeg))  # usb_cam sends its whole buffer
    for data in (jpeg, jpeg + stale, jpeg + bytes(len(stale))):
        frame = changed(raw("yuv422"), encoding=encoding, data=data)
        assert_close(decode_raw(frame), PICTURE, 10)


def test_pixels_that_spell_a_jpegs_signature_stay_pixels():
    picture = PICTURE.copy()
    picture[0, :2] = [(0xFF, 0xD8, 0xFF), (0xE0, 0, 16)]
    assert_close(decode_raw(raw(picture=picture)), picture, 0)


def test_a_plain_frame_is_not_copied():
    frame = raw()
    assert np.shares_memory(decode_raw(frame), np.frombuffer(frame.data, np.uint8))


def test_black_stays_black():
    assert not Scaler()(np.zeros((2, 2), np.uint16)).any()


@pytest.fixture(scope="module")
def grey(clip):
    return grey_of(clip[20]).astype(np.uint16)


def spoilt(samples, value, rows, columns):
    samples = samples.copy()
    samples[:rows, :columns] = value
    return samples


@pytest.mark.parametrize(
    "sensed",
    [
        lambda grey: spoilt(4 * grey, 65535, 1, 1),
        lambda grey: spoilt(4 * grey, 60000, 10, 640),
        lambda grey: 51000 + 4 * grey,
        lambda grey: 8000 + grey,
        lambda grey: spoilt(30000 + 3 * grey, 0, 40, 640),
        lambda grey: spoilt(30000 + 3 * grey, 7, 5, 640),
    ],
    ids=["hot pixel", "lamp", "band", "narrow band", "blank border", "dead rows"],
)
def test_sixteen_bits_keep_their_contrast(grey, sensed):
    scaled, truth = Scaler()(sensed(grey))[40:].ravel(), grey[40:].ravel()
    assert np.corrcoef(scaled, truth)[0, 1] > 0.99
    assert scaled.std() > 0.24 * truth.std()


def test_a_band_of_a_few_degrees_is_stretched_but_mere_noise_is_not(grey):
    assert Scaler()(8000 + grey // 4).std() > 0.7 * grey.std()
    assert np.ptp(Scaler()(8000 + grey % 4)) <= 12


def test_a_flickering_maximum_and_a_black_frame_change_nothing(grey):
    scaler = Scaler()
    first = scaler(4 * grey)
    for brightest in (1023, 1024, 1023, 1100, 1024):
        scaler(0 * grey)
        np.testing.assert_array_equal(scaler(spoilt(4 * grey, brightest, 40, 640))[40:], first[40:])


@pytest.mark.parametrize(("offset", "gain"), [((0, 0), (3, 12)), ((20000, 23000), (4, 4))])
def test_a_drift_is_followed_without_a_jump(grey, offset, gain):
    scaler, small = Scaler(), grey[::4, ::4]
    drift = zip(np.linspace(*offset, 300), np.geomspace(*gain, 300), strict=True)
    scaled = np.array([scaler((a + b * small).astype(np.uint16)) for a, b in drift])
    assert np.abs(np.diff(scaled.mean(axis=(1, 2)))).max() < 15
    assert scaled.std(axis=(1, 2)).min() > 0.4 * small.std()


def test_another_scene_is_scaled_at_once(grey):
    scaler = Scaler()
    for samples in (257 * grey, 4 * grey, 51000 + 4 * grey, grey, 16 * grey):
        np.testing.assert_array_equal(scaler(samples), Scaler()(samples))


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (changed(raw(), width=0), "empty"),
        (changed(raw(), height=0, data=b""), "empty"),
        (changed(raw(), data=b""), "needs 9216 bytes of data, but has 0"),
        (changed(raw(), height=49), "needs 9408 bytes"),
        (changed(raw(), encoding="mono8", step=64), "needs 3072 bytes of data, but has 9216"),
        (changed(raw(), data=compressed(suffix=".jpg").data[:-99]), "cut short"),
        (changed(raw(), step=191), "needs a step of 192"),
        (changed(raw("mono8"), encoding="bgr8"), "needs a step of 192"),
        (changed(raw("mono8"), encoding="nv12"), "needs 4608 bytes"),
        (changed(raw("yuyv"), width=63), "odd size"),
        (changed(raw(), encoding="32FC1"), "'32FC1' is not supported"),
        (changed(raw(), encoding=""), "'' is not supported"),
        (changed(raw(), width=8001, height=8000), "limit of 64 megapixels"),
        (changed(raw(), width=2**32 - 1, height=2**32 - 1), "limit of 64 megapixels"),
    ],
)
def test_a_malformed_frame_is_refused_with_its_cause(frame, cause):
    with pytest.raises(InputError, match=cause):
        decode_raw(frame)


@pytest.mark.parametrize(
    ("encoding", "suffix", "description"),
    [
        ("bgr8", ".jpg", "jpeg"),
        ("bgr8", ".jpg", ""),
        ("bgr8", ".jpg", "rgb8; jpeg compressed bgr8"),
        ("bgr8", ".jpg", "yuv422; jpeg compressed bgr8"),
        ("rgb8", ".jpg", "rgb8; jpeg compressed rgb8"),
        ("mono8", ".jpg", "mono16; jpeg compressed mono8"),
        ("bgra8", ".png", "png"),
        ("bgr16", ".png", "rgb16; png compressed bgr16"),
        ("mono16", ".png", "mono16; png compressed "),
        ("bayer_grbg8", ".png", "bayer_grbg8; png compressed "),
        ("rgb8", ".tiff", "rgb8; tiff compressed "),
    ],
)
def test_compressed_pixels(encoding, suffix, description):
    fields = raw_fields(PICTURE, encoding, sensor_bits=12)
    pixels = np.frombuffer(fields["data"], "<u2" if "16" in encoding else "u1").reshape(48, 64, -1)
    decoded = decode_compressed(compressed(pixels, suffix, description))
    assert_close(decoded, grey_of(PICTURE) if encoding in GREY else PICTURE, 10)


def claiming(suffix, side):
    """A small file whose header says that it is `side` pixels each way."""
    data = bytearray(compressed(suffix=suffix).data)
    if suffix == ".png":
        struct.pack_into(">II", data, 16, side, side)
    elif suffix == ".jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    else:
        (directory,) = struct.unpack_from("<I", data, 4)
        for entry in (0, 1):
            struct.pack_into("<H", data, directory + 2 + 12 * entry + 8, side)
    return changed(compressed(), data=bytes(data))


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (claiming(".png", 30000), "30000x30000 frame is past the limit"),
        (claiming(".tiff", 30000), "30000x30000 frame is past the limit"),
        (claiming(".jpg", 30000), "claims 30000x30000"),
        (claiming(".jpg", 7000), "claims 7000x7000"),
        (compressed(np.zeros((8000, 8001), np.uint8), ".jpg"), "limit of 64 megapixels"),
        (changed(compressed(), data=b""), "empty"),
        (changed(compressed(), data=b"no picture"), "not a JPEG, PNG or TIFF"),
        (changed(compressed(), data=compressed().data[:20]), "cut short"),
        (changed(compressed(), data=compressed(suffix=".jpg").data[:-99]), "cut short"),
        (changed(compressed(), data=compressed().data[:-40]), "cut short"),
        (compressed(description="16UC1; compressedDepth png"), "depth map"),
    ],
)
def test_a_malformed_compressed_frame_is_refused_before_it_is_decoded(frame, cause):
    with pytest.raises(InputError, match=cause):
        check_compressed(frame)


@pytest.mark.parametrize("kind", [b"IDAT", b"IEND"])
def test_a_png_chunk_that_claims_a_gigabyte_is_refused_before_it_is_decoded(kind):
    data = bytearray(compressed().data)
    data[data.index(kind) - 4] = 0x40
    with pytest.raises(InputError, match="length of a chunk"):
        check_compressed(changed(compressed(), data=data))


def test_a_thumbnail_does_not_hide_the_real_size():
    thumbnail = compressed(PICTURE[:8, :8], ".jpg").data
    huge = claiming(".jpg", 30000).data
    data = huge[:2] + b"\xff\xe1" + struct.pack(">H", len(thumbnail) + 2) + thumbnail + huge[2:]
    with pytest.raises(InputError, match="30000x30000"):
        check_compressed(changed(compressed(), data=data))


def test_floating_point_pixels_are_refused():
    with pytest.raises(InputError, match="float32"):
        decode_compressed(compressed(np.ones((8, 8), np.float32), ".tiff"))


def outcomes(decode, frames):
    """Whether each frame was decoded. Anything but a usable picture or InputError fails."""
    for frame in frames:
        try:
            picture = decode(frame)
        except InputError:
            yield False
        else:
            assert picture.dtype == np.uint8
            assert picture.size
            assert picture.shape[2:] in ((), (3,))
            yield True


def test_a_single_rgb_pixel():
    fields = {"width": 1, "height": 1, "step": 3, "is_bigendian": 0}
    frame = SimpleNamespace(encoding="rgb8", data=bytes([1, 2, 3]), **fields)
    assert decode_raw(frame).tolist() == [[[3, 2, 1]]]


def test_fuzzed_raw_frames():
    random = np.random.default_rng(1)

    def frame():
        encoding = str(random.choice([*ENCODINGS, "", "32FC1", "\0"]))
        layout = LAYOUTS.get(encoding.lower(), LAYOUTS["mono8"])
        width, height, padding = random.integers(0, 7, 3).tolist()
        step = width * layout.pixel_bytes + padding
        fields = {"width": width, "height": height, "step": step}
        data = random.bytes(int(step * height * (1 + layout.colour_plane)))
        if random.random() < 0.3:
            fields[random.choice(list(fields))] = int(2 ** random.uniform(0, 32)) - 1
        order = int(random.choice([0, 1, 255]))
        return SimpleNamespace(encoding=encoding, is_bigendian=order, data=data, **fields)

    decoded = list(outcomes(decode_raw, (frame() for _ in range(4000))))
    assert 1000 < sum(decoded) < 3000


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tiff"])
def test_fuzzed_compressed_frames(suffix):
    random = np.random.default_rng(2)
    good = np.frombuffer(compressed(PICTURE[:16, :16], suffix).data, np.uint8)

    def frame():
        data = good.copy()
        spots = random.integers(0, len(data), random.integers(0, 4))
        data[spots] = random.integers(0, 256, len(spots))
        end = random.integers(len(data)) if random.random() < 0.2 else None
        return SimpleNamespace(format=str(random.choice(ENCODINGS)), data=data[:end])

    tracemalloc.start()
    decoded = list(outcomes(decode_compressed, (frame() for _ in range(1000))))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 100 < sum(decoded) < 900
    assert peak < 200e6  # a colour picture at the limit
