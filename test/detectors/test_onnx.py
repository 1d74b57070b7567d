"""Reading ONNX files: their layouts, sizes and names, and what can be wrong with them."""

import hashlib
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import onnx
import onnxruntime
import pytest
from networks import LAYOUTS, Builder, assert_finds, network, rectangles, save
from onnx import helper

from active_sampling_ros import InputError, Pipeline
from active_sampling_ros.detectors.onnx import download
from active_sampling_ros.detectors.onnx.graph import Graph

OBJECTS = [("red", (60, 100, 160, 300)), ("blue", (400, 200, 580, 290))]
SCENE = rectangles(OBJECTS)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("size", "rigid"), [(None, False), ((320, 320), False), ((320, 320), True)]
)
def test_each_layout_is_read_and_freed_where_its_graph_allows(
    tmp_path, caplog, layout, size, rigid
):
    model = network(tmp_path / "best.onnx", layout, size, rigid=rigid)
    for sampler in ("active", "sliding"):
        pipeline = Pipeline(model=model, sampler=sampler)
        assert_finds(pipeline.detect(SCENE), OBJECTS)
    assert pipeline.settings.detector == "onnx"
    assert pipeline.detector.input_size == (size if rigid else None)
    assert caplog.text.count("dynamic=True") == rigid


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_class_is_not_mistaken_for_another_layout(tmp_path, layout):
    model = network(tmp_path / "one.ONNX", layout, names=["red"], classes=1)
    assert_finds(Pipeline("hog", model=model).detect(SCENE), OBJECTS[:1])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_frame_of_any_size_or_grey_is_searched(tmp_path, layout):
    pipeline = Pipeline(model=network(tmp_path / "best.onnx", layout), track=True)
    for shape in [(1, 1), (3, 900), (700, 5, 3), (33, 31), (200, 300)]:
        for _ in range(3):
            found = pipeline.detect(np.zeros(shape, np.uint8))
            assert not found.labels and found.windows <= found.budget


@pytest.mark.parametrize("name", ["best.txt", "Best.names", "classes.txt", "labels.txt"])
def test_names_come_from_a_file_beside_the_model(tmp_path, name):
    (tmp_path / name).write_bytes("\ufeffrød \r\n\r\nblå\r\n\r\n".encode())
    model = network(tmp_path / "best.onnx", names=None)
    assert Pipeline(model=model).detector.known_labels() == ("rød", "blå")
    (tmp_path / name).write_text("one\ntwo\nthree")
    with pytest.raises(InputError, match=f"has 2 classes, but .*{name} names 3"):
        Pipeline(model=model)
    assert Pipeline(model=network(model)).detector.known_labels() == ("red", "blue")


def test_nameless_classes_are_cocos_if_there_are_80_and_else_numbered(tmp_path, caplog):
    coco = Pipeline(model=network(tmp_path / "a.onnx", "yolox", names=None, classes=80))
    assert sorted(coco.detect(SCENE).labels) == ["bicycle", "person"]
    assert coco.detector.known_labels()[79] == "toothbrush"
    assert Pipeline(model=network(tmp_path / "b.onnx", names=None)).detector.labels == ["0", "1"]
    assert "b.txt" in caplog.text


def classifier(path, input_shape=(1, 3, 224, 224)):
    op = Builder()
    save(path, op, op("Flatten", op("GlobalAveragePool", "images")), input_shape)


def with_metadata(path, **metadata):
    model = onnx.load(network(path))
    helper.set_model_props(model, metadata)
    onnx.save(model, path)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(b"<html>Not found</html>"), "damaged"),
        (lambda path: path.write_bytes(network(path).read_bytes()[:900]), "damaged"),
        (classifier, r"shape \(1, 3\).* no known layout"),
        (partial(classifier, input_shape=(1, 224, 224, 3)), r"must be \(1, 3, height, width\)"),
        (partial(network, names=["a", "b", "c"]), "2 classes, but its metadata names 3"),
        (partial(network, names=["a", "\x1b[2J"]), "printable"),
        (partial(with_metadata, task="obb"), "'obb'"),
        (partial(with_metadata, names="__import__('os').getpid()"), "not a list"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, write, cause):
    write(tmp_path / "best.onnx")
    with pytest.raises(InputError, match=f"best.onnx: .*{cause}"):
        Pipeline(model=tmp_path / "best.onnx")


def test_a_missing_runtime_or_model_is_named(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="needs a model"):
        Pipeline("onnx")
    (tmp_path / "best.pt").write_bytes(b"PK")
    with pytest.raises(InputError, match="yolo export"):
        Pipeline(model=tmp_path / "best.pt")
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"needs onnxruntime.*'networks' extra"):
        Pipeline(model=network(tmp_path / "best.onnx"))


def test_threads_reach_the_runtime_and_change_no_result(tmp_path):
    pipeline = Pipeline(model=network(tmp_path / "best.onnx"))
    alone = pipeline.detect(SCENE)
    pipeline.update(threads=2)
    assert np.array_equal(pipeline.detect(SCENE).boxes, alone.boxes)
    assert pipeline.detector._graph._session.get_session_options().intra_op_num_threads == 2


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves yolox-nano's place on loopback. Yields the served file, the cache and the requests."""
    served, requests = network(tmp_path / "yolox_nano.onnx", "yolox"), []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        address, data = f"http://127.0.0.1:{http.server_port}/{served.name}", served.read_bytes()
        local = download.Download(address, len(data), hashlib.sha256(data).hexdigest())
        monkeypatch.setitem(download.DOWNLOADS, "yolox-nano", local)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served, tmp_path / "cache" / "active_sampling_ros", requests
        http.shutdown()


def test_a_named_network_is_downloaded_once_and_only_when_asked_for(server):
    served, cache, requests = server
    Pipeline(), Pipeline(model=served)
    assert not requests
    for _ in range(2):
        assert_finds(Pipeline(model="yolox-nano").detect(SCENE), OBJECTS)
    assert len(requests) == 1 and list(cache.iterdir()) == [cache / served.name]
    (cache / served.name).write_bytes(b"the user's own")
    with pytest.raises(InputError, match="hash differs"):
        Pipeline(model="yolox-nano")
    assert (cache / served.name).read_bytes() == b"the user's own"


@pytest.mark.parametrize("fault", ["cut short", "altered", "absent"])
def test_a_failed_download_leaves_nothing_and_says_where_the_file_goes(server, fault):
    served, cache, _ = server
    data = served.read_bytes()
    served.write_bytes(data[:-9] if fault == "cut short" else data[::-1])
    if fault == "absent":
        served.unlink()
    with pytest.raises(InputError, match=f"Fetch http://127.0.0.1.* put it at {cache}/yolox_nano"):
        Pipeline(model="yolox-nano")
    assert not list(cache.glob("*"))


@pytest.mark.parametrize("step", [2, 1], ids=["focus", "other slices"])
def test_folding_the_focus_stem_changes_no_answer(tmp_path, step):
    op, random = Builder(), np.random.default_rng(0)
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)] if step == 2 else [(0, 0)] * 4
    dealt = [op("Slice", "images", corner, [2**40] * 2, [2, 3], [step] * 2) for corner in corners]
    shape = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [1, 1], "dilations": [1, 1]}
    weights = random.normal(size=(5, 12, 3, 3)), random.normal(size=5)
    path = save(
        tmp_path / "stem.onnx",
        op,
        op("Conv", op("Concat", *dealt, axis=1), *weights, group=1, **shape),
    )
    picture = random.integers(0, 256, (32, 64, 3), np.uint8)
    planes = picture.transpose(2, 0, 1)[None].astype(np.float32)
    (plain,) = onnxruntime.InferenceSession(path).run(None, {"images": planes})
    graph = Graph(path)
    assert graph.run(picture, is_rgb=False) == pytest.approx(plain, abs=0.01)
    assert (b"Slice0" in graph._bytes) == (step == 1)
